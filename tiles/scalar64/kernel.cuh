// Every kind of step on float64 and int64, an element at a time. A lane is a double, or an
// integer's bits in a double's place. Such tensors are few and small, so this is short rather than
// fast.
#pragma once

#include "tiles/parts/vectors/combine.cuh"
#include "tiles/parts/vectors/indices.cuh"
#include "tiles/parts/vectors/taps.cuh"

DEVICE bool is_64_bit(const DeviceAccess &access) {
    return storage_of(access) >= STORAGE_I64;
}

DEVICE double load_lane(const DeviceAccess &access, Address from) {
    if (is_64_bit(access))
        return pack_integer<double>(load_8(from));
    const float lane = load_element(access, from);
    return holds_integers(access) ? pack_integer<double>(unpack_integer(lane)) : lane;
}

DEVICE double load_double(Address from) {
    return __longlong_as_double(load_8(from));
}

template <class Kernel> DEVICE void store_lane(const Job &job, Address to, double lane) {
    const DeviceAccess &output = job.step.output;
    if (is_64_bit(output))
        return store_8(to, unpack_integer(lane));
    const float narrow =
        holds_integers(output) ? pack_integer<float>(unpack_integer(lane)) : float(lane);
    with_storage(output, [&](int storage) { store_as(output, storage, to, narrow); });
    if (holds_halves(output))
        check_overflow<Kernel>(job, splat(narrow));
}

// The smallest key belongs to the smallest element, and a NaN has the largest.
DEVICE Bits order_key(const DeviceAccess &access, double lane) {
    constexpr Bits SIGN = 1ull << 63;
    if (holds_integers(access))
        return unpack_integer(lane) ^ (is_stored_as(access, STORAGE_U64) ? 0 : SIGN);
    const Bits bits = unpack_integer(lane + 0.0); // -0 becomes 0
    return lane != lane ? ~0ull : bits & SIGN ? ~bits : bits ^ SIGN;
}

DEVICE double combine_lanes(const DeviceAccess &access, int combiner, double a, double b) {
    const bool on_integers = holds_integers(access);
    const Bits left = unpack_integer(a), right = unpack_integer(b);
    switch (combiner) {
    case COMBINE_REPLACE: return b;
    case COMBINE_MAX: return order_key(access, a) > order_key(access, b) ? a : b;
    case COMBINE_MIN:
        return !on_integers                                  ? min_or_nan(a, b)
               : order_key(access, a) < order_key(access, b) ? a
                                                             : b;
    case COMBINE_PRODUCT: return on_integers ? pack_integer<double>(left * right) : a * b;
    default: return on_integers ? pack_integer<double>(left + right) : a + b;
    }
}

// Folds term(0) ... term(count - 1), which `width` neighbouring threads share. The first gets it.
template <class Term, class Fold>
DEVICE double fold_terms(int count, int width, Term term, Fold fold) {
    const int own = threadIdx.x & (width - 1);
    double total = 0;
#pragma unroll 1
    for (int i = own; i < count; i += width)
        total = i == own ? term(i) : fold(total, term(i));
#pragma unroll 1
    for (int distance = width / 2; distance; distance /= 2) {
        const double other = __shfl_down_sync(~0u, total, distance);
        total = own + distance < min(count, width) ? fold(total, other) : total;
    }
    return total;
}

DEVICE double reduce_64(const DeviceStep &step, const Point &point, int width) {
    const Address first = address_of(step.input, point);
    const int combiner = step.combiner;
    const double centre =
        step.has_centre ? load_lane(step.centre, address_of(step.centre, point)) : 0;
    const auto term = [&](int depth) {
        const double x = load_lane(step.input, address_at(first, reduce_offset(step, depth)));
        if (is_match(combiner))
            return order_key(step.input, x) == order_key(step.input, centre) ? double(depth)
                   : combiner == COMBINE_FIRST_MATCH                         ? double(step.depth)
                                                                             : -1.0;
        return combiner == COMBINE_SUM_OF_SQUARES ? (x - centre) * (x - centre)
               : combiner == COMBINE_SUM_OF_EXPS  ? exp(x - centre)
                                                  : x;
    };
    const double total = fold_terms(step.depth, width, term, [&](double a, double b) {
        if (is_match(combiner))
            return combiner == COMBINE_FIRST_MATCH ? min_or_nan(a, b) : max_or_nan(a, b);
        return combine_lanes(step.input, combiner, a, b);
    });
    return holds_integers(step.input) ? total : total * step.doubles.scale;
}

// The input's pixel under a tap, or false for padding.
DEVICE bool aim_at_tap(const DeviceStep &step, int tap, Point &point) {
    const StepWindow &window_y = step.window[0], &window_x = step.window[1];
    const int x = point.at[WIDTH_AXIS] * window_x.stride - window_x.pad_before +
                  peel(tap, window_x.taps, step.by_taps_x) * window_x.dilation;
    const int y =
        point.at[HEIGHT_AXIS] * window_y.stride - window_y.pad_before + tap * window_y.dilation;
    point.at[HEIGHT_AXIS] = y, point.at[WIDTH_AXIS] = x;
    return is_below(y, window_y.input_extent) && is_below(x, window_x.input_extent);
}

DEVICE double product_64(const DeviceStep &step, const Point &point, int width) {
    const unsigned weights = offset_of<BATCH_RANK>(step.weights, point) +
                             point.at[COLUMN_AXIS] * step.weights.strides[COLUMN_AXIS];
    const auto term = [&](int depth) {
        int tap = depth;
        const int channel = peel(tap, step.channels, step.by_channels);
        Point pixel = point;
        if (!aim_at_tap(step, tap, pixel))
            return 0.0;
        return load_double(address_at(step.input.address,
                                      offset_of<COLUMN_AXIS>(step.input, pixel) + channel * 8)) *
               load_double(address_at(step.weights.address,
                                      weights +
                                          depth / DEPTH_TILE * step.weights.strides[WIDTH_AXIS] +
                                          depth % DEPTH_TILE * 8));
    };
    return fold_terms(step.depth, width, term, [](double a, double b) { return a + b; });
}

DEVICE double pool_64(const DeviceStep &step, const Point &point) {
    const StepWindow &window_y = step.window[0], &window_x = step.window[1];
    const bool is_max = step.combiner == COMBINE_MAX;
    double total = is_max ? -INFINITE : 0;
    int counted = 0;
#pragma unroll 1
    for (int tap = 0; tap < step.depth; tap++) {
        Point pixel = point;
        if (aim_at_tap(step, tap, pixel))
            total = combine_lanes(step.input, step.combiner, total,
                                  load_double(address_of(step.input, pixel)));
        const int y = pixel.at[HEIGHT_AXIS], x = pixel.at[WIDTH_AXIS];
        counted += y >= window_y.mean_first && y < window_y.mean_end && x >= window_x.mean_first &&
                   x < window_x.mean_end;
    }
    return is_max ? total : total / max(counted, 1);
}

DEVICE double resample_64(const DeviceStep &step, Point point) {
    const int y = point.at[HEIGHT_AXIS], x = point.at[WIDTH_AXIS];
    const int taps_x = step.tables[WIDTH_AXIS].taps_each;
    double sum = 0;
#pragma unroll 1
    for (int tap = 0; tap < step.depth; tap++) {
        const Tap row = table_tap(step, HEIGHT_AXIS, y, tap / taps_x),
                  column = table_tap(step, WIDTH_AXIS, x, tap % taps_x);
        point.at[HEIGHT_AXIS] = row.index, point.at[WIDTH_AXIS] = column.index;
        sum += load_double(address_of(step.input, point)) * row.weight * column.weight;
    }
    return sum;
}

DEVICE double look_up_64(const DeviceStep &step, Point point) {
    UNROLLED (axis, STEP_RANK) {
        if (step.tables[axis].taps_each)
            point.at[axis] = table_tap(step, axis, point.at[axis], 0).index;
        if (point.at[axis] < 0)
            return pack_integer<double>(step.doubles.fill);
    }
    return load_lane(step.input, address_of(step.input, point));
}

DEVICE double gather_64(const Job &job, const Point &point) {
    const DeviceStep &step = job.step;
    const int index = wrapped_index(load_element(step.indices, address_of(step.indices, point)),
                                    step.walk_extent);
    if (!check_index(job, index, step.walk_extent))
        return 0;
    return load_lane(step.input,
                     address_at(address_of(step.input, point), index * step.input.walk_stride));
}

DEVICE double scatter_64(const Job &job, const Point &point) {
    const DeviceStep &step = job.step;
    int place = 0, extent = 0;
    UNROLLED (axis, STEP_RANK)
        if (axis == step.indexed_axis)
            place = point.at[axis], extent = step.extent[axis];
    const Address indices = address_of(step.indices, point),
                  updates = address_of(step.updates, point);
    double value = load_lane(step.input, address_of(step.input, point));
#pragma unroll 1
    for (int update = 0; update < step.depth; update++) {
        const float lane =
            load_element(step.indices, address_at(indices, update * step.indices.walk_stride));
        const int index = wrapped_index(lane, extent);
        if (__float_as_int(lane) != NO_INDEX && check_index(job, index, extent) && index == place)
            value = combine_lanes(
                step.input, step.combiner, value,
                load_lane(step.updates, address_at(updates, update * step.updates.walk_stride)));
    }
    return value;
}

// The key at the wanted rank is found a bit at a time, and then its place among its equals. All
// threads of the warp work on the one element.
DEVICE double rank_64(const DeviceStep &step, const Point &point) {
    const Address row = address_of(step.input, point);
    const auto key_at = [&](int place) {
        const Bits key = order_key(
            step.input, load_lane(step.input, address_at(row, place * step.input.walk_stride)));
        return step.combiner == COMBINE_MAX ? ~key : key;
    };
    const auto count_before = [&](Bits key, int place) {
        int found = 0;
#pragma unroll 1
        for (int first = 0; first < step.depth; first += 32) {
            const int own = first + threadIdx.x % 32;
            const Bits other = key_at(min(own, step.depth - 1));
            found += __popc(__ballot_sync(~0u, own < step.depth &&
                                                   (other < key || (other == key && own < place))));
        }
        return found;
    };
    const int rank = point.at[COLUMN_AXIS];
    Bits wanted = 0;
#pragma unroll 1
    for (Bits bit = 1ull << 63; bit; bit >>= 1)
        wanted |= count_before(wanted | bit, 0) <= rank ? bit : 0;
    int found = 0;
#pragma unroll 1
    for (int bit = 1 << (31 - __clz(step.depth)); bit; bit >>= 1)
        found |= count_before(wanted, found | bit) <= rank ? bit : 0;
    return pack_integer<double>(found);
}

#define IF_KIND_64(step, wanted)                                                                   \
    IF_POSSIBLE (Kernel::KINDS_IN_64_BITS >> (wanted)&1, (step).kind == (wanted))

template <class Kernel> DEVICE double value_64(const Job &job, const Point &point, int width) {
    const DeviceStep &step = job.step;
    IF_KIND_64 (step, STEP_REDUCE)
        return reduce_64(step, point, width);
    IF_KIND_64 (step, STEP_MATMUL)
        return product_64(step, point, width);
    IF_KIND_64 (step, STEP_RANK_ORDER)
        return rank_64(step, point);
    IF_KIND_64 (step, STEP_POOL)
        return pool_64(step, point);
    IF_KIND_64 (step, STEP_RESAMPLE)
        return resample_64(step, point);
    IF_KIND_64 (step, STEP_LOOKUP)
        return look_up_64(step, point);
    IF_KIND_64 (step, STEP_GATHER)
        return gather_64(job, point);
    IF_KIND_64 (step, STEP_SCATTER)
        return scatter_64(job, point);
    return load_lane(step.input, address_of(step.input, point));
}

template <class Kernel, class Turn> DEVICE bool compute_in_64_bits(const Job &job, Turn &turn) {
    const DeviceStep &step = job.step;
    if (!turn.wait_for_inputs())
        return false;

    turn.begin_epilogue();
    const bool is_long_sum =
        (step.kind == STEP_REDUCE || step.kind == STEP_MATMUL) && step.depth >= 32;
    const int width =
        is_long_sum || step.kind == STEP_RANK_ORDER ? 32 : 1; // threads for an element
    const int columns = min(step.tile_vectors * LANES, step.stored_columns - job.task.first_column);
#pragma unroll 1
    for (int index = threadIdx.x / width; index < job.task.row_count * columns;
         index += Kernel::THREADS / width) {
        const Point point = locate(step, job.task.first_row + index / columns,
                                   job.task.first_column + index % columns);
        double lane = 0, operands[MAX_OPERANDS] = {};
        if (columns_from(step, point.at[COLUMN_AXIS]) > 0) {
            lane = value_64<Kernel>(job, point, width);
            UNROLLED (i, Kernel::MOST_OPERANDS)
                if (i < step.operand_count)
                    operands[i] = load_lane(step.operands[i], address_of(step.operands[i], point));
            lane = Kernel::apply_64_bit_formula(step.formula, lane, operands);
        }
        if (threadIdx.x % width == 0)
            store_lane<Kernel>(job, address_of(step.output, point), lane);
    }
    return true;
}
