// mma.sync. The shape m8n8k16 lacks the rows from 8 on. Lane 4g + t holds, in each register of A,
// the t-th group of elements of row g (even registers) or g + 8 (odd ones); in each of B, that
// group of column g; and in C and D, columns 2t and 2t + 1 of rows g and g + 8. Products are added
// in order of k, each rounded.
#include "emulator/execute/formats.h"
#include "emulator/execute/handlers.h"
#include "support/numbers.h"

#include <math.h>

enum { ROWS = 16, COLUMNS = 8, MAX_DEPTH = 32 };

static double decode(Type type, uint64_t bits) {
    return type_is_float(type) ? float_decode(type, bits, false)
                               : (double)(int64_t)type_extend(type, bits);
}

// Spreads one register over eight rows of A or columns of B, from `first_k` on.
static void unpack(const Warp *warp, Operand operand, Type type, int first_k,
                   float out_lines[][MAX_DEPTH]) {
    int bits = type_bits(type), group = 32 / bits;
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < group; i++)
            out_lines[lane / 4][first_k + lane % 4 * group + i] =
                (float)decode(type, read_lane(warp, operand, (uint64_t)lane) >> i * bits);
}

static uint64_t accumulate(const Instruction *at, uint64_t start, const float *row,
                           const float *column, int depth) {
    Type type = at->type;
    if (type == TYPE_S32) {
        int64_t total = (int32_t)start;
        for (int k = 0; k < depth; k++)
            total += (int64_t)(row[k] * column[k]);
        return (uint64_t)(at->flags & FLAG_SATFINITE ? max_i64(min_i64(total, INT32_MAX), INT32_MIN)
                                                     : total);
    }
    float sum = (float)decode(type, start);
    for (int k = 0; k < depth; k++)
        sum = fmaf(row[k], column[k], sum);
    return float_encode(type, sum, ROUND_NEAREST_EVEN, 0);
}

HANDLER(run_mma) {
    const Instruction *elsewhere = gather_whole_warp(warp, at, mask);
    if (elsewhere)
        return elsewhere;
    int eights = at->mma.has_8_rows ? 1 : 2;
    const Operand *a = sources_of(at), *b = a + eights * at->count, *c = b + at->count;
    int depth_of_register = 4 * 32 / type_bits(at->source_type);
    float rows[ROWS][MAX_DEPTH] = {0}, columns[COLUMNS][MAX_DEPTH] = {0};
    for (int i = 0; i < at->count; i++) {
        for (int j = 0; j < eights; j++)
            unpack(warp, a[eights * i + j], at->source_type, i * depth_of_register, rows + 8 * j);
        unpack(warp, b[i], at->mma.right_type, i * depth_of_register, columns);
    }
    int per_register = 2 * eights / at->result_count;
    for (uint64_t lane = 0; lane < LANES; lane++) {
        uint64_t results[4] = {0};
        for (int i = 0; i < 2 * eights; i++) {
            int shift = 16 * (i % per_register);
            results[i / per_register] |=
                accumulate(at, read_lane(warp, c[i / per_register], lane) >> shift,
                           rows[lane / 4 + i / 2 * 8], columns[lane % 4 * 2 + i % 2],
                           at->count * depth_of_register)
                << shift;
        }
        for (int i = 0; i < at->result_count; i++)
            write_lane(warp, at->operands[i], lane, results[i]);
    }
    return at + 1;
}
