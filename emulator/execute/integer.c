// Integer arithmetic, bit manipulation and moves, for one lane.
#include "emulator/execute/handlers.h"

#include "emulator/execute/formats.h"

typedef __int128_t Exact; // holds any operand, signed or not

static Exact exact(Type type, uint64_t raw) {
    return type_is_signed(type) ? (Exact)(int64_t)type_extend(type, raw)
                                : (Exact)type_extend(type, raw);
}

static uint64_t low_bits(int count) {
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

static uint64_t product(const Instruction *at, Exact a, Exact b) {
    __uint128_t whole = (__uint128_t)a * (__uint128_t)b;
    return (uint64_t)(at->flags & FLAG_HI ? whole >> type_bits(at->type) : whole);
}

static uint64_t product_of_24_bits(const Instruction *at, const uint64_t *in) {
    int64_t factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] =
            type_is_signed(at->type) ? (int64_t)(in[i] << 40) >> 40 : (int64_t)(in[i] & 0xffffff);
    return (uint64_t)(factors[0] * factors[1] >> (at->flags & FLAG_HI ? 16 : 0));
}

static uint64_t dot_product(const Instruction *at, const uint64_t *in) {
    bool is_signed = type_is_signed(at->type);
    int count = at->op == OP_DP4A ? 4 : 2, first_byte = at->flags & FLAG_HI ? 2 : 0;
    Type left = count == 4 ? (is_signed ? TYPE_S8 : TYPE_U8) : (is_signed ? TYPE_S16 : TYPE_U16);
    Type right = type_is_signed(at->source_type) ? TYPE_S8 : TYPE_U8;
    uint64_t sum = in[2];
    for (int i = 0; i < count; i++)
        sum += type_extend(left, in[0] >> i * type_bits(left)) *
               type_extend(right, in[1] >> 8 * (first_byte + i));
    return sum;
}

// a + b or a - b, with the carry of add.cc and addc or the clamp of .sat.
static void add(const Instruction *at, uint64_t a, uint64_t b, const uint64_t *in, uint64_t *out) {
    Exact sign = at->op == OP_SUB ? -1 : 1,
          carry = at->flags & FLAG_CARRY_IN ? in[source_count(at) - 1] : 0;
    uint64_t width = low_bits(type_bits(at->type));
    out[0] = (uint64_t)((Exact)a + sign * ((Exact)b + carry));
    out[1] = (uint64_t)(((Exact)(a & width) + sign * ((Exact)(b & width) + carry)) >>
                        type_bits(at->type)) &
             1;
    if (at->flags & FLAG_SAT)
        out[0] = saturate(at->type, exact(at->type, a) + sign * exact(at->type, b));
}

void evaluate_integer(const Instruction *at, const uint64_t *in, uint64_t *out) {
    Exact a = exact(at->type, in[0]), b = exact(at->type, in[1]), result = 0;
    switch (at->op) {
    case OP_ADD:
    case OP_SUB: add(at, in[0], in[1], in, out); return;
    case OP_MAD: add(at, product(at, a, b), in[2], in, out); return;
    case OP_MUL: result = product(at, a, b); break;
    case OP_MUL24: result = product_of_24_bits(at, in); break;
    case OP_MAD24: result = product_of_24_bits(at, in) + in[2]; break;
    case OP_DIV: result = b ? a / b : -1; break; // by zero is unspecified; GPUs give all ones
    case OP_REM: result = b ? a % b : -1; break;
    case OP_ABS: result = a < 0 ? -a : a; break;
    case OP_NEG: result = -a; break;
    case OP_MIN: result = a < b ? a : b; break;
    case OP_MAX: result = a > b ? a : b; break;
    case OP_SAD: result = (a < b ? b - a : a - b) + in[2]; break;
    default: result = dot_product(at, in);
    }
    *out = at->flags & FLAG_RELU && result < 0 ? 0 : (uint64_t)result;
}

static uint64_t look_up_bits(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
    uint64_t result = 0;
    for (int row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

static int limited_count(const Instruction *at, uint64_t count) {
    return at->flags & FLAG_CLAMP && count > 31 ? 32 : (int)(count & 31);
}

static uint64_t funnel_shift(const Instruction *at, const uint64_t *in) {
    uint64_t both = in[1] << 32 | in[0];
    return at->mode == MODE_LEFT ? both << limited_count(at, in[2]) >> 32
                                 : both >> limited_count(at, in[2]);
}

static uint64_t find_highest_bit(const Instruction *at, Exact a) {
    uint64_t bits = (uint64_t)(a < 0 ? ~a : a);
    if (!bits)
        return UINT32_MAX;
    int position = 63 - __builtin_clzll(bits);
    return (uint64_t)(at->flags & FLAG_SHIFT_AMOUNT ? type_bits(at->type) - 1 - position
                                                    : position);
}

static uint64_t reverse_bits(uint64_t value, int count) {
    uint64_t result = 0;
    for (int i = 0; i < count; i++)
        result = result << 1 | (value >> i & 1);
    return result;
}

// `a` is extended by its sign or by zeros, which is also what lies beyond its top bit.
static uint64_t extract_field(Type type, Exact a, int position, int length) {
    uint64_t field = (uint64_t)(a >> (position < 64 ? position : 64));
    bool negative = type_is_signed(type) && length && field >> (length < 64 ? length - 1 : 63) & 1;
    return negative ? field | ~low_bits(length) : field & low_bits(length);
}

static uint64_t insert_field(const uint64_t *in) {
    int position = (int)(in[2] & 0xff);
    if (position >= 64)
        return in[1];
    uint64_t field = low_bits((int)(in[3] & 0xff)) << position;
    return (in[1] & ~field) | (in[0] << position & field);
}

static uint64_t permute_bytes(Mode mode, const uint64_t *in) {
    // The selector that each named mode stands for, by the two low bits of the third operand.
    static const uint16_t selectors[][4] = {
        {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
        {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
        {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
    uint64_t selector = mode ? selectors[mode - MODE_F4E][in[2] & 3] : in[2];
    uint64_t both = in[1] << 32 | in[0], result = 0;
    for (int i = 0; i < 4; i++, selector >>= 4) {
        uint64_t byte = both >> 8 * (selector & 7) & 0xff;
        result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

void evaluate_bits(const Instruction *at, const uint64_t *in, uint64_t *out) {
    int bits = type_bits(at->type);
    uint64_t a = in[0] & low_bits(bits);
    Exact extended = exact(at->type, a);
    switch (at->op) {
    case OP_AND: *out = a & in[1]; break;
    case OP_OR: *out = a | in[1]; break;
    case OP_XOR: *out = a ^ in[1]; break;
    case OP_NOT: *out = ~a; break;
    case OP_CNOT: *out = a == 0; break;
    case OP_LOP3: *out = look_up_bits(a, in[1], in[2], in[3]); break;
    case OP_SHL: *out = in[1] < 64 ? a << in[1] : 0; break;
    case OP_SHR: *out = (uint64_t)(extended >> (in[1] < 64 ? in[1] : 64)); break;
    case OP_SHF: *out = funnel_shift(at, in); break;
    case OP_POPC: *out = (uint64_t)__builtin_popcountll(a); break;
    case OP_CLZ: *out = (uint64_t)(a ? __builtin_clzll(a) - (64 - bits) : bits); break;
    case OP_BFIND: *out = find_highest_bit(at, extended); break;
    case OP_BREV: *out = reverse_bits(a, bits); break;
    case OP_BFE:
        *out = extract_field(at->type, extended, (int)(in[1] & 0xff), (int)(in[2] & 0xff));
        break;
    case OP_BFI: *out = insert_field(in); break;
    case OP_BMSK: *out = low_bits(limited_count(at, in[1])) << limited_count(at, a); break;
    case OP_SZEXT: *out = extract_field(at->type, extended, 0, limited_count(at, in[1])); break;
    default: *out = permute_bytes(at->mode, in);
    }
}

static bool is_in_space(Space space, uint64_t address) {
    if (space == SPACE_GLOBAL) // which includes the parameters
        return !is_in_space(SPACE_SHARED, address) && !is_in_space(SPACE_LOCAL, address);
    return address >> 32 == (space == SPACE_PARAM ? PARAM_WINDOW : window_of(space)) >> 32;
}

static bool is_not_negative(const Instruction *at, uint64_t raw) {
    if (at->source_type == TYPE_F32)
        return float_decode(TYPE_F32, raw, at->flags & FLAG_FTZ) >= 0;
    return exact(at->source_type, raw) >= 0;
}

void evaluate_move(const Instruction *at, const uint64_t *in, uint64_t *out) {
    int part_bits = type_bits(at->type) / at->count;
    switch (at->op) {
    case OP_PACK:
        *out = 0;
        for (int i = 0; i < at->count; i++)
            *out |= (in[i] & low_bits(part_bits)) << i * part_bits;
        break;
    case OP_UNPACK:
        for (int i = 0; i < at->count; i++)
            out[i] = in[0] >> i * part_bits;
        break;
    case OP_SELP: *out = in[2] ? in[0] : in[1]; break;
    case OP_SLCT: *out = is_not_negative(at, in[2]) ? in[0] : in[1]; break;
    case OP_CVTA:
        *out =
            at->flags & FLAG_TO_SPACE ? in[0] - window_of(at->space) : in[0] + window_of(at->space);
        break;
    case OP_ISSPACEP: *out = is_in_space(at->space, in[0]); break;
    default: *out = in[0];
    }
}

// cvt.pack.sat: the first two sources, clamped, are shifted in below the third.
void evaluate_packing(const Instruction *at, const uint64_t *sources, uint64_t *out_results) {
    int bits = (int)min_i64(type_bits(at->type), 16);
    int64_t span = (int64_t)1 << bits, least = type_is_signed(at->type) ? -span / 2 : 0;
    uint64_t packed = source_count(at) > 2 ? sources[2] : 0;
    for (int i = 0; i < 2; i++) {
        int64_t clamped = min_i64(max_i64((int32_t)sources[i], least), least + span - 1);
        packed = packed << bits | (uint64_t)(clamped & (span - 1));
    }
    out_results[0] = packed;
}
