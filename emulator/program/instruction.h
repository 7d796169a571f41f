// One decoded instruction: everything that its text says, in a form that a warp can run at once.
#pragma once

#include "emulator/ptx/types.h"

enum { LANES = 32, MAX_OPERANDS = 14 };

typedef uint32_t LaneMask;
#define ALL_LANES ((LaneMask)0xffffffff)

#define FOR_LANES(lane, mask)                                                                      \
    for (uint64_t lane##_left = (mask), lane = 0;                                                  \
         lane##_left && (lane = (uint64_t)__builtin_ctzll(lane##_left), true);                     \
         lane##_left &= lane##_left - 1)

// A table, because a shift by the lane keeps a loop from being vectorised.
static const LaneMask lane_bits[LANES] = {
    1u << 0,  1u << 1,  1u << 2,  1u << 3,  1u << 4,  1u << 5,  1u << 6,  1u << 7,
    1u << 8,  1u << 9,  1u << 10, 1u << 11, 1u << 12, 1u << 13, 1u << 14, 1u << 15,
    1u << 16, 1u << 17, 1u << 18, 1u << 19, 1u << 20, 1u << 21, 1u << 22, 1u << 23,
    1u << 24, 1u << 25, 1u << 26, 1u << 27, 1u << 28, 1u << 29, 1u << 30, 1u << 31};

static inline int first_lane(LaneMask mask) {
    return __builtin_ctz(mask);
}

// A register holds all 32 lanes: a mask, 32 words (for types of up to 32 bits, whose spare bits
// mean nothing) or 32 double words. Constants have the same form, in banks that all warps share.
typedef enum {
    BANK_PREDICATE,
    BANK_WORD,
    BANK_WIDE,
    BANK_KINDS,
    BANK_CONSTANT = 4,
    BANKS = 8
} Bank;

typedef struct {
    uint32_t bank : 3;
    uint32_t offset : 29; // in bytes; a register's number until slots are assigned
} Operand;

static inline Bank operand_kind(Operand operand) {
    return (Bank)(operand.bank & ~BANK_CONSTANT);
}

static inline size_t slot_bytes(Bank kind) {
    return kind == BANK_PREDICATE ? sizeof(LaneMask) : kind == BANK_WORD ? 4 * LANES : 8 * LANES;
}

// clang-format off
typedef enum __attribute__((packed)) {
    OP_UNSUPPORTED,
    // Lane by lane. The type says whether the arithmetic is integer or floating-point.
    OP_ADD, OP_SUB, OP_MUL, OP_MAD, OP_DIV, OP_ABS, OP_NEG, OP_MIN, OP_MAX,
    OP_RCP, OP_SQRT, OP_RSQRT, OP_SIN, OP_COS, OP_LG2, OP_EX2, OP_TANH, OP_COPYSIGN, OP_TESTP,
    OP_REM, OP_MUL24, OP_MAD24, OP_SAD, OP_DP4A, OP_DP2A,
    OP_AND, OP_OR, OP_XOR, OP_NOT, OP_CNOT, OP_LOP3, OP_SHL, OP_SHR, OP_SHF,
    OP_POPC, OP_CLZ, OP_BFIND, OP_BREV, OP_BFE, OP_BFI, OP_BMSK, OP_SZEXT, OP_PRMT,
    OP_MOV, OP_PACK, OP_UNPACK, OP_SELP, OP_SLCT, OP_CVTA, OP_ISSPACEP,
    OP_SET, OP_SETP, OP_CVT, OP_CVT_PACK, OP_READ_SPECIAL,
    // Memory.
    OP_LD, OP_ST, OP_ATOM, OP_RED, OP_FENCE, OP_COPY_LOCAL, OP_LDMATRIX, OP_STMATRIX,
    OP_CP_ASYNC, OP_CP_COMMIT, OP_CP_WAIT, OP_PREFETCH,
    // Across the warp.
    OP_SHFL, OP_VOTE, OP_MATCH, OP_REDUX, OP_ACTIVEMASK, OP_MOVMATRIX, OP_ELECT, OP_MMA, OP_WARP_SYNC,
    // Control.
    OP_BRA, OP_BRX, OP_CALL, OP_RET, OP_EXIT, OP_TRAP, OP_BARRIER,
    // Hopper's asynchronous units, and what orders them.
    OP_MBARRIER_INIT, OP_MBARRIER_ARRIVE, OP_MBARRIER_WAIT, OP_PROXY_FENCE,
    OP_BULK_COPY, OP_BULK_COMMIT, OP_BULK_WAIT,
    OP_WGMMA_FENCE, OP_WGMMA, OP_WGMMA_COMMIT, OP_WGMMA_WAIT,
    // A block is a cluster by itself.
    OP_MAP_ADDRESS,
    // Only the timing model tells these apart.
    OP_SLEEP, OP_SIGNAL_DEPENDENTS, OP_AWAIT_KERNEL, OP_NOTHING,
} Op;

// The modifier that picks one behaviour out of several.
typedef enum __attribute__((packed)) {
    MODE_NONE,
    MODE_AND, MODE_OR, MODE_XOR, MODE_ADD, MODE_MIN, MODE_MAX, MODE_INC, MODE_DEC, MODE_CAS,
    MODE_EXCH, MODE_POPC,
    MODE_UP, MODE_DOWN, MODE_BFLY, MODE_IDX, MODE_ALL, MODE_ANY, MODE_UNI, MODE_BALLOT,
    MODE_LEFT, MODE_RIGHT, MODE_F4E, MODE_B4E, MODE_RC8, MODE_ECL, MODE_ECR, MODE_RC16,
    MODE_FINITE, MODE_INFINITE, MODE_NUMBER, MODE_NOT_A_NUMBER, MODE_NORMAL, MODE_SUBNORMAL,
} Mode;

typedef enum {
    SPECIAL_TID_X, SPECIAL_TID_Y, SPECIAL_TID_Z, SPECIAL_NTID_X, SPECIAL_NTID_Y, SPECIAL_NTID_Z,
    SPECIAL_CTAID_X, SPECIAL_CTAID_Y, SPECIAL_CTAID_Z,
    SPECIAL_NCTAID_X, SPECIAL_NCTAID_Y, SPECIAL_NCTAID_Z,
    SPECIAL_LANEID, SPECIAL_WARPID, SPECIAL_NWARPID, SPECIAL_SMID, SPECIAL_NSMID,
    SPECIAL_LANEMASK_EQ, SPECIAL_LANEMASK_LT, SPECIAL_LANEMASK_LE, SPECIAL_LANEMASK_GT,
    SPECIAL_LANEMASK_GE, SPECIAL_DYNAMIC_SMEM_SIZE, SPECIAL_TOTAL_SMEM_SIZE,
    SPECIAL_PLACE_IN_CLUSTER, SPECIAL_CLUSTER_SIZE,
    SPECIAL_CLOCK, SPECIAL_CLOCK64, SPECIAL_GLOBALTIMER, SPECIAL_COUNT
} Special;
// clang-format on

enum {
    FLAG_FTZ = 1 << 0,
    FLAG_SAT = 1 << 1,
    FLAG_SATFINITE = 1 << 2,
    FLAG_RELU = 1 << 3,
    FLAG_NAN = 1 << 4,
    FLAG_LO = 1 << 5,
    FLAG_HI = 1 << 6,
    FLAG_WIDE = 1 << 7,
    FLAG_CARRY_OUT = 1 << 8, // the carry is the last result
    FLAG_CARRY_IN = 1 << 9,  // the carry is the last source
    FLAG_CLAMP = 1 << 10,
    FLAG_SHIFT_AMOUNT = 1 << 11,
    FLAG_TO_SPACE = 1 << 12,
    FLAG_TO_INTEGRAL = 1 << 13,
    FLAG_NON_COHERENT = 1 << 14,
    FLAG_STRONG = 1 << 15, // volatile, relaxed, or ordered
    FLAG_ACQUIRE = 1 << 16,
    FLAG_RELEASE = 1 << 17,
    FLAG_BLOCK_SCOPE = 1 << 18,
    FLAG_TRANSPOSE = 1 << 19,
    FLAG_ALIGNED = 1 << 20,
    FLAG_ARRIVE_ONLY = 1 << 21,
    FLAG_WAIT_ALL = 1 << 22,
    FLAG_WIDER_REGISTER = 1 << 23, // a 64-bit register stands for a narrower type
    FLAG_SKIPS_L1 = 1 << 24,
    FLAG_EXPECTS_BYTES = 1 << 25,
    FLAG_BY_PARITY = 1 << 26,
    FLAG_BY_TENSOR_MAP = 1 << 27,
    FLAG_IM2COL = 1 << 28,
    FLAG_ONLY_SM_90A = 1 << 29,
};

typedef enum __attribute__((packed)) {
    ROUND_NEAREST_EVEN,
    ROUND_TO_ZERO,
    ROUND_DOWN,
    ROUND_UP,
    ROUND_NEAREST_AWAY
} Rounding;

// A comparison is the set of outcomes for which it holds.
enum { IF_LESS = 1, IF_EQUAL = 2, IF_GREATER = 4, IF_UNORDERED = 8 };

typedef struct Warp Warp;
typedef struct Instruction Instruction;

// Runs `at` for the lanes of `mask`, which is not empty, and returns the instruction to run next.
typedef const Instruction *Handler(Warp *warp, const Instruction *at, LaneMask mask);
#define HANDLER(name)                                                                              \
    const Instruction *name(__attribute__((unused)) Warp *warp, const Instruction *at,             \
                            __attribute__((unused)) LaneMask mask)

struct Instruction {
    Handler *run;
    uint32_t rank; // of a warp's divergent paths, the one with the lowest rank runs first
    Operand guard;
    LaneMask guard_flip;
    Operand operands[MAX_OPERANDS]; // the results, then the sources, with vectors flattened
    uint8_t result_count, operand_count;
    uint8_t count; // elements of a vector, or matrices
    uint8_t comparison;
    Op op;
    Type type, source_type;
    Space space;
    Mode mode;
    Rounding rounding;
    uint32_t flags;
    union {
        uint64_t displacements[2]; // of the addresses, in order
        Special special;
        struct {
            int distance;     // to the target, in instructions
            int return_slot;  // where a call leaves, and ret finds, the way back
            int first, count; // of brx's entries in the program's branch targets
        } jump;
        struct {
            int to, from, words;
        } copy;
        struct {
            Type right_type;  // bytes may be signed on one side only
            bool has_8_rows;  // m8n8k16
            bool shares_slot; // of the tensor unit, with the one before: each takes half
        } mma;
        struct {
            int columns;
            uint8_t followers; // the instructions after it that are only parts of it
            bool has_left_in_registers, is_transposed[2], is_negated;
        } wgmma;
        struct {
            bool stores;
        } bulk;
    };
};

static inline const Operand *sources_of(const Instruction *at) {
    return at->operands + at->result_count;
}

static inline int source_count(const Instruction *at) {
    return at->operand_count - at->result_count;
}

// A wgmma has more registers than fit. An mma follows it, which is its pattern for eight columns
// and multiplies the wgmma's results. Then come instructions that only list its sums.
enum { WGMMA_LEFT = 0, WGMMA_RIGHT = 4, WGMMA_FRAGMENTS = 6 };

static inline int wgmma_sum_count(const Instruction *at) {
    return at->wgmma.columns / 8 * at[1].result_count;
}

static inline Operand wgmma_sum(const Instruction *at, int index) {
    return at[2 + index / MAX_OPERANDS].operands[index % MAX_OPERANDS];
}
