// mma.sync with 32-bit accumulators, computed in place on the fragments (see ../execute/mma.c). For
// each k, a quad of lanes needs one element of A, which one of them holds, and every quad needs
// the same four elements of B.
#include "emulator/vector/lanes.h"

// One element from each lane of a register.
typedef union {
    float lanes[LANES];
    Floats vectors[FLOATS_PER_REGISTER];
} Plane;

INLINE void unpack(const uint32_t *words, Type type, int element, Plane *out_plane) {
    if (type == TYPE_F16)
        halves_to_floats(words, 16 * element, out_plane->lanes);
    else if (type == TYPE_U8)
        FOR_ALL (lane)
            out_plane->lanes[lane] = (float)(int32_t)(words[lane] >> 8 * element & 0xff);
    else if (type == TYPE_S8)
        FOR_ALL (lane)
            out_plane->lanes[lane] = (float)((int32_t)(words[lane] << (24 - 8 * element)) >> 24);
    else if (type == TYPE_BF16)
        FOR_ALL (lane)
            out_plane->lanes[lane] = as_float(words[lane] >> 16 * element << 16);
    else
        FOR_ALL (lane)
            out_plane->lanes[lane] = as_float(words[lane] & 0xffffe000);
}

// From [column 2t + j][group s] to [s][j][t], so that what a quad needs is four floats in a row.
INLINE void regroup_columns(const uint32_t *restrict words, uint32_t *restrict out_words) {
#ifdef VECTORS_FOR_avx512
    __m512i low = _mm512_loadu_si512(words), high = _mm512_loadu_si512(words + 16);
    __m512i order = _mm512_setr_epi32(0, 8, 16, 24, 4, 12, 20, 28, 1, 9, 17, 25, 5, 13, 21, 29);
    _mm512_storeu_si512(out_words, _mm512_permutex2var_epi32(low, order, high));
    order = _mm512_add_epi32(order, _mm512_set1_epi32(2));
    _mm512_storeu_si512(out_words + 16, _mm512_permutex2var_epi32(low, order, high));
#else
#pragma GCC unroll 32
    FOR_ALL (lane)
        out_words[lane] = words[lane % 4 * 8 + lane / 4 % 2 * 4 + lane / 8];
#endif
}

// One instruction's products of bytes add up to less than 2^24, so floats sum them exactly.
INLINE const Instruction *multiply(Warp *warp, const Instruction *at, LaneMask mask, Type type,
                                   int depth) {
    if (mask != ALL_LANES)
        return run_mma(warp, at, mask);
    const bool is_integer = type == TYPE_U8 || type == TYPE_S8;
    const int elements = is_integer ? 4 : type == TYPE_TF32 ? 1 : 2;
    const Operand *a = at->operands + 4, *b = a + 2 * depth, *c = b + depth;
    Plane rows[4][4], columns[2][4], sums[4];
    for (int i = 0; i < depth; i++) {
        uint32_t regrouped[LANES];
        regroup_columns(operand_data(warp, b[i]), regrouped);
        for (int element = 0; element < elements; element++)
            unpack(regrouped, is_integer ? TYPE_S8 : type, element, &columns[i][element]);
    }
    for (int i = 0; i < 2 * depth; i++)
        for (int element = 0; element < elements; element++)
            unpack(operand_data(warp, a[i]), type, element, &rows[i][element]);
    // Quads of B are then loaded from memory, which leaves the shuffle unit to A.
    __asm__("" : "+m"(columns));

    for (int v = 0; v < FLOATS_PER_REGISTER; v++) {
        Floats sum[4];
        for (int i = 0; i < 4; i++)
            sum[i] = is_integer ? (Floats){0} : ((const Floats *)operand_data(warp, c[i]))[v];
#pragma GCC unroll 32
        for (int k = 0; k < 4 * elements * depth; k++) {
            int i = k / (4 * elements), group = k / elements % 4, element = k % elements;
            Floats upper = SPREAD_IN_QUADS(rows[2 * i][element].vectors[v], group);
            Floats lower = SPREAD_IN_QUADS(rows[2 * i + 1][element].vectors[v], group);
            Floats even = REPEAT_QUAD(&columns[i][element].lanes[8 * group]);
            Floats odd = REPEAT_QUAD(&columns[i][element].lanes[8 * group + 4]);
            sum[0] = MULTIPLY_ADD(upper, even, sum[0]);
            sum[1] = MULTIPLY_ADD(upper, odd, sum[1]);
            sum[2] = MULTIPLY_ADD(lower, even, sum[2]);
            sum[3] = MULTIPLY_ADD(lower, odd, sum[3]);
        }
        for (int i = 0; i < 4; i++)
            sums[i].vectors[v] = sum[i];
    }
    for (int i = 0; i < 4; i++) {
        uint32_t *result = operand_data(warp, at->operands[i]);
        const uint32_t *start = operand_data(warp, c[i]);
        uint32_t totals[LANES];
        FOR_ALL (lane)
            totals[lane] = is_integer ? start[lane] + (uint32_t)(int32_t)sums[i].lanes[lane]
                                      : as_result(sums[i].lanes[lane]);
        write_words(result, totals, ALL_LANES);
    }
    return at + 1;
}

#define MMA(name, type, depth)                                                                     \
    static HANDLER(name) {                                                                         \
        return multiply(warp, at, mask, type, depth);                                              \
    }

MMA(mma_f16_k8, TYPE_F16, 1)
MMA(mma_f16_k16, TYPE_F16, 2)
MMA(mma_bf16_k8, TYPE_BF16, 1)
MMA(mma_bf16_k16, TYPE_BF16, 2)
MMA(mma_tf32_k4, TYPE_TF32, 1)
MMA(mma_tf32_k8, TYPE_TF32, 2)
MMA(mma_u8_k32, TYPE_U8, 2)
MMA(mma_s8_k32, TYPE_S8, 2)

Handler *FOR_THIS_UNIT(choose_mma)(const Instruction *at) {
    static Handler *const handlers[TYPE_COUNT][2] = {[TYPE_F16] = {mma_f16_k8, mma_f16_k16},
                                                     [TYPE_BF16] = {mma_bf16_k8, mma_bf16_k16},
                                                     [TYPE_TF32] = {mma_tf32_k4, mma_tf32_k8}};
    if (at->mma.right_type == TYPE_S8 && at->count == 2 && !(at->flags & FLAG_SATFINITE))
        return at->source_type == TYPE_U8 ? mma_u8_k32 : mma_s8_k32;
#ifdef MULTIPLY_ADD_IS_NOT_FUSED
    if (at->source_type != TYPE_F16) // their products can overflow or be subnormal
        return NULL;
#endif
    return at->type == TYPE_F32 ? handlers[at->source_type][at->count - 1] : NULL;
}
