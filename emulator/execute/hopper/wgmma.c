// wgmma. Each of the four warps multiplies 16 rows when it issues, as one mma for every eight
// columns. Only the checks and the timing model know that the sums are not there yet.
#include "emulator/execute/handlers.h"
#include "emulator/machine/checks.h"
#include "emulator/machine/tensor_map.h"

// A core matrix is 8 rows of 16 bytes, which is also one register of an mma.
enum { CORE_ROWS = 8, CORE_ROW_BYTES = 16 };

typedef struct {
    uint32_t start, leading, stride, base_offset; // in bytes
    int swizzle_bytes;
    bool is_transposed;
} Descriptor;

static Descriptor read_descriptor(const Warp *warp, Operand operand, bool is_transposed) {
    static const int swizzles[] = {0, 128, 64, 32};
    uint64_t bits = read_lane(warp, operand, 0);
    return (Descriptor){(bits & 0x3fff) << 4,       (bits >> 16 & 0x3fff) << 4,
                        (bits >> 32 & 0x3fff) << 4, (bits >> 49 & 7) << 7,
                        swizzles[bits >> 62],       is_transposed};
}

// Where the core matrix starts that is the `eights`-th along M or N, in that half of the depth.
static uint32_t core_matrix(const Descriptor *it, uint32_t eights, uint32_t half) {
    uint32_t across = (uint32_t)it->swizzle_bytes / CORE_ROW_BYTES;
    if (!across)
        return it->start + eights * it->stride + half * it->leading;
    if (!it->is_transposed)
        return it->start + eights * it->stride + half * CORE_ROW_BYTES;
    return it->start + eights / across * it->leading + eights % across * CORE_ROW_BYTES +
           half * it->stride;
}

static bool load_fragment(Warp *warp, const Instruction *at, const Descriptor *it, int eights,
                          int half, bool is_checked, Operand fragment) {
    uint16_t *to = operand_data(warp, fragment), rows[CORE_ROWS][CORE_ROWS];
    uint32_t first = core_matrix(it, (uint32_t)eights, (uint32_t)half) - it->base_offset;
    uint32_t pitch = it->swizzle_bytes ? (uint32_t)it->swizzle_bytes : CORE_ROW_BYTES;
    for (uint32_t row = 0; row < CORE_ROWS; row++) {
        uint32_t address = swizzle(first + row * pitch, it->swizzle_bytes) + it->base_offset;
        Place place;
        if ((is_checked ||
             (size_t)(address - SHARED_START) + CORE_ROW_BYTES > warp->launch->shared_bytes) &&
            !(locate_address(warp, at, 0, address,
                             (Request){0, SPACE_SHARED, CORE_ROW_BYTES, CORE_ROW_BYTES, false},
                             &place) &&
              check_product_read(&place)))
            return false;
        memcpy(it->is_transposed ? rows[row] : to + row * CORE_ROWS,
               warp->block->shared + (address - SHARED_START), CORE_ROW_BYTES);
    }
    for (int i = 0; it->is_transposed && i < CORE_ROWS * CORE_ROWS; i++)
        to[i] = rows[i % CORE_ROWS][i / CORE_ROWS];
    return true;
}

static bool load_left(Warp *warp, const Instruction *at) {
    const Operand *given = sources_of(at) + 2, *fragments = at->operands + WGMMA_LEFT;
    for (int i = 0; i < 4; i++) {
        uint32_t *words = operand_data(warp, fragments[i]);
        if (at->wgmma.has_left_in_registers) {
            memcpy(words, operand_data(warp, given[i]), slot_bytes(BANK_WORD));
        } else {
            Descriptor left = read_descriptor(warp, *given, at->wgmma.is_transposed[0]);
            if (!load_fragment(warp, at, &left, warp->index % WARPGROUP * 2 + i % 2, i / 2,
                               warp->is_checked, fragments[i]))
                return false;
        }
        for (int lane = 0; at->wgmma.is_negated && lane < LANES; lane++)
            words[lane] ^= at->source_type == TYPE_TF32 ? 0x80000000 : 0x80008000;
    }
    return true;
}

static const Instruction *gather_warpgroup(Warp *warp, const Instruction *at, LaneMask mask) {
    if (warp->index / WARPGROUP >= warp->launch->warps_per_block / WARPGROUP)
        return fault(warp, at, first_lane(mask), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                     "wgmma needs a whole warpgroup, of four warps");
    return gather_whole_warp(warp, at, mask);
}

HANDLER(run_wgmma_fence) {
    const Instruction *elsewhere = gather_warpgroup(warp, at, mask);
    warp->has_wgmma_fence = true;
    return elsewhere ? elsewhere : at + 1;
}

HANDLER(run_wgmma) {
    const Instruction *elsewhere = gather_warpgroup(warp, at, mask);
    if (elsewhere)
        return elsewhere;
    if (!warp->has_wgmma_fence)
        return fault(warp, at, 0, CUDA_ERROR_LAUNCH_FAILED, "no wgmma.fence comes before a wgmma");
    Descriptor right = read_descriptor(warp, sources_of(at)[0], at->wgmma.is_transposed[1]);
    for (int i = 0; !read_lane(warp, sources_of(at)[1], 0) && i < wgmma_sum_count(at); i++)
        memset(operand_data(warp, wgmma_sum(at, i)), 0, slot_bytes(BANK_WORD));
    if (!load_left(warp, at))
        return &path_ends;
    Instruction mma = at[1];
    int sums = mma.result_count;
    for (int eights = 0; eights < at->wgmma.columns / 8; eights++) {
        // All four warps read the same columns, so each answers for a quarter.
        bool is_checked = warp->is_checked && eights % WARPGROUP == warp->index % WARPGROUP;
        for (int half = 0; half < 2; half++)
            if (!load_fragment(warp, at, &right, eights, half, is_checked,
                               at->operands[WGMMA_RIGHT + half]))
                return &path_ends;
        for (int i = 0; i < sums; i++)
            mma.operands[i] = mma.operands[sums + WGMMA_FRAGMENTS + i] =
                wgmma_sum(at, eights * sums + i);
        mma.run(warp, &mma, mask);
    }
    if (warp->is_checked)
        checks_product_issued(warp, at);
    return at + 1 + at->wgmma.followers;
}

HANDLER(run_wgmma_commit) {
    const Instruction *elsewhere = gather_warpgroup(warp, at, mask);
    if (elsewhere)
        return elsewhere;
    warp->product_groups++;
    block_wake(warp->block, PATH_AWAITING);
    return at + 1;
}

// It covers all four warps' shares: CUTLASS frees a stage when one thread has waited.
HANDLER(run_wgmma_wait) {
    const Instruction *elsewhere = gather_warpgroup(warp, at, mask);
    if (elsewhere)
        return elsewhere;
    uint32_t groups = wgmma_groups_awaited(warp, at);
    const Warp *first = warp - warp->index % WARPGROUP;
    for (int i = 0; i < WARPGROUP; i++)
        if (first[i].product_groups < groups)
            return warp_suspend(warp, at, mask, at, PATH_AWAITING);
    if (warp->is_checked)
        checks_products_awaited(warp, groups);
    return at + 1;
}
