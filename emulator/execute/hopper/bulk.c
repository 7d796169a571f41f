// cp.async.bulk, plain or by a tensor map. The bytes move at once, and only the checks and the
// timing model know that they are in flight.
#include "emulator/execute/hopper/bulk.h"

#include "emulator/execute/handlers.h"
#include "emulator/machine/checks.h"

enum { CHUNK = 16, MOST_PLAIN_BYTES = 1 << 20 };

static bool refuse(Warp *warp, const Instruction *at, uint64_t lane, const char *reason) {
    fault(warp, at, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a bulk copy %s", reason);
    return false;
}

static bool read_map(Warp *warp, const Instruction *at, uint64_t lane, const Operand *coordinates,
                     BulkCopy *copy) {
    TensorMap *map = &copy->map;
    Place place;
    if (!locate_address(warp, at, lane, read_lane(warp, at->operands[1], lane),
                        (Request){.bytes = sizeof(CUtensorMap), .alignment = 64}, &place))
        return false;
    if (place.space == SPACE_GLOBAL || place.space == SPACE_PARAM)
        memcpy(map, place.host, sizeof *map);
    if (map->magic != TENSOR_MAP_MAGIC)
        return refuse(warp, at, lane, "has no tensor map from the driver at its address");
    if (map->rank != at->count || map->is_im2col != !!(at->flags & FLAG_IM2COL))
        return refuse(warp, at, lane, "has another rank or mode than its tensor map");
    for (int axis = 0; axis < map->rank; axis++)
        copy->corner[axis] = (int32_t)read_lane(warp, coordinates[axis], lane);
    for (int axis = 1; map->is_im2col && !at->bulk.stores && axis < map->rank - 1; axis++)
        copy->offsets[axis] = (uint16_t)read_lane(warp, coordinates[map->rank + axis - 1], lane);
    copy->row_bytes = map->box[0] * (int)map->strides[0];
    for (int axis = 1; axis < (map->is_im2col ? 2 : map->rank); axis++)
        copy->rows *= map->box[axis];
    if (copy->shared_address % 128 || copy->corner[0] * (int64_t)map->strides[0] % CHUNK)
        return refuse(warp, at, lane,
                      "by tensor map must align to 128 bytes in shared memory, and 16 in global");
    return true;
}

bool bulk_copy_of(Warp *warp, const Instruction *at, uint64_t lane, BulkCopy *out_copy) {
    *out_copy =
        (BulkCopy){.shared_address = (uint32_t)read_lane(warp, at->operands[0], lane), .rows = 1};
    const Operand *rest = at->operands + 2;
    if (!at->bulk.stores &&
        !mbarrier_locate(warp, at, lane, read_lane(warp, *rest++, lane), &out_copy->mbarrier))
        return false;
    if (at->flags & FLAG_BY_TENSOR_MAP)
        return read_map(warp, at, lane, rest, out_copy);
    uint64_t bytes = read_lane(warp, *rest, lane);
    if (bytes % CHUNK || bytes > MOST_PLAIN_BYTES)
        return refuse(warp, at, lane, "moves a multiple of 16 bytes that fits shared memory");
    out_copy->row_bytes = (int)bytes;
    out_copy->map = (TensorMap){read_lane(warp, at->operands[1], lane), .strides = {1},
                                .last = {MOST_PLAIN_BYTES}, .rank = 1};
    return true;
}

// For im2col, the window's first tap walks the bounding box row by row, and then image by image.
static int64_t coordinate(const BulkCopy *copy, int axis, int64_t *rest) {
    const TensorMap *map = &copy->map;
    int64_t step = map->steps[axis], walked = *rest;
    if (!map->is_im2col) {
        *rest /= map->box[axis];
        return copy->corner[axis] + walked % map->box[axis] * step;
    }
    if (axis == map->rank - 1)
        return copy->corner[axis] + walked;
    int64_t lower = map->lower[axis - 1], upper = (int64_t)map->last[axis] + map->upper[axis - 1];
    int64_t in_first_row = max_i64(0, (upper - copy->corner[axis] + step) / step);
    int64_t in_a_row = (upper - lower) / step + 1, later = walked - in_first_row;
    *rest = later < 0 ? 0 : 1 + later / in_a_row;
    return copy->offsets[axis] +
           (later < 0 ? copy->corner[axis] + walked * step : lower + later % in_a_row * step);
}

BulkRow bulk_row(const BulkCopy *copy, int row) {
    const TensorMap *map = &copy->map;
    int64_t size = (int64_t)map->strides[0], start = copy->corner[0] * size, rest = row;
    int64_t first = min_i64(max_i64(-start, 0), copy->row_bytes);
    int64_t end =
        max_i64(first, min_i64(((int64_t)map->last[0] + 1) * size - start, copy->row_bytes));
    uint64_t address = map->address + (uint64_t)(start + first);
    for (int axis = 1; axis < map->rank; axis++) {
        int64_t index = coordinate(copy, axis, &rest);
        if (index < 0 || index > map->last[axis])
            return (BulkRow){0};
        address += (uint64_t)index * map->strides[axis];
    }
    return (BulkRow){address, (int)first, (int)end};
}

// `bytes` of the chunk lie in the tensor. A load fills the others with zeros.
static bool move_chunk(Warp *warp, const Instruction *at, uint64_t lane, const BulkCopy *copy,
                       uint32_t shared_address, uint64_t global_address, int bytes) {
    bool stores = at->bulk.stores;
    Place shared, global;
    if (!locate_address(warp, at, lane, shared_address,
                        (Request){0, SPACE_SHARED, CHUNK, CHUNK, !stores}, &shared) ||
        (bytes && !locate_address(warp, at, lane, global_address,
                                  (Request){0, SPACE_GLOBAL, bytes, CHUNK, stores}, &global)))
        return false;
    if (stores) {
        if (!bytes)
            return true;
        if (warp->is_checked && !(check_bulk_read(&shared) && check_write(&global, shared.host)))
            return false;
        place_write(&global, shared.host);
        return true;
    }
    if (warp->is_checked &&
        !((!bytes || check_read(&global)) &&
          check_bulk_write(&shared, &copy->mbarrier, mbarrier_at(&copy->mbarrier)->parity)))
        return false;
    memset(shared.host, 0, CHUNK);
    if (bytes)
        place_read(&global, shared.host);
    return true;
}

static bool move(Warp *warp, const Instruction *at, uint64_t lane, const BulkCopy *copy) {
    uint32_t next = copy->shared_address;
    for (int i = 0; i < copy->rows; i++) {
        BulkRow row = bulk_row(copy, i);
        for (int done = 0; done < copy->row_bytes; done += CHUNK, next += CHUNK) {
            int bytes = done < row.first ? 0 : (int)max_i64(0, min_i64(row.end - done, CHUNK));
            if (!move_chunk(warp, at, lane, copy, swizzle(next, copy->map.swizzle_bytes),
                            row.address + (uint64_t)(done - row.first), bytes))
                return false;
        }
    }
    return at->bulk.stores ||
           mbarrier_update(&copy->mbarrier, 0, -(int64_t)copy->rows * copy->row_bytes);
}

HANDLER(run_bulk_copy) {
    FOR_LANES (lane, mask) {
        BulkCopy copy;
        if (!bulk_copy_of(warp, at, lane, &copy) || !move(warp, at, lane, &copy))
            return &path_ends;
    }
    return warp_suspend(warp, at, mask, at + 1, PATH_READY);
}

HANDLER(run_bulk_commit) {
    if (warp->is_checked)
        checks_bulk_commit(warp, mask);
    return at + 1;
}

HANDLER(run_bulk_wait) {
    if (warp->is_checked)
        checks_bulk_awaited(warp, mask,
                            (uint32_t)read_lane(warp, at->operands[0], first_lane(mask)));
    return at + 1;
}
