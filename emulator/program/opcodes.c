#include "emulator/program/opcodes.h"

#include "support/core/array.h"

#include <stdlib.h>

typedef struct {
    const char *name;
    Op op;
    const char *signature;
    const char *modifiers; // those allowed, besides types
    uint32_t flags;
    int least_architecture;
} OpcodeRow;

#define ROUNDED "rn rz rm rp ftz sat "
#define APPROXIMATE "approx ftz "
#define COMPARED "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan and or xor ftz "
#define SPACES "global const local param param::* shared shared::cta "
#define SCOPES "cta cluster gpu sys "
#define CACHED "ca cg cs lu cv wb wt L1::* L2::* "
#define ACCESS SPACES SCOPES CACHED "weak volatile relaxed mmio v2 v4 v8 "
#define ATOMIC SPACES SCOPES "relaxed release and or xor add inc dec min max noftz L2::* "
#define MATRIX "sync aligned m8n8 x1 x2 x4 trans shared shared::cta"
#define IN_SHARED "shared shared::cta shared::cluster "
#define MBARRIER IN_SHARED "cta cluster "
#define BULK IN_SHARED "global mbarrier::complete_tx::bytes bulk_group L2::cache_hint "
#define BARRIER "cta sync arrive red popc and or aligned"

// A longer name stands before any that it starts with.
#define ROW(name, op, signature, ...) ROW_WITH(name, op, signature, __VA_ARGS__, 0, 0, 0)
#define ROW_WITH(name, op, signature, modifiers, flags, least_architecture, ...)                   \
    { name, op, signature, modifiers, flags, least_architecture }
static const OpcodeRow opcode_rows[] = {
    ROW("add", OP_ADD, "Ttt", ROUNDED "cc"),
    ROW("addc", OP_ADD, "Ttt", "cc", FLAG_CARRY_IN),
    ROW("sub", OP_SUB, "Ttt", ROUNDED "cc"),
    ROW("subc", OP_SUB, "Ttt", "cc", FLAG_CARRY_IN),
    ROW("mul", OP_MUL, "Wtt", ROUNDED "lo hi wide"),
    ROW("mad", OP_MAD, "Wttw", ROUNDED "lo hi wide cc"),
    ROW("madc", OP_MAD, "Tttt", "lo hi cc", FLAG_CARRY_IN),
    ROW("fma", OP_MAD, "Tttt", ROUNDED "relu"),
    ROW("div", OP_DIV, "Ttt", ROUNDED APPROXIMATE "full"),
    ROW("abs", OP_ABS, "Tt", "ftz"),
    ROW("neg", OP_NEG, "Tt", "ftz"),
    ROW("min", OP_MIN, "Ttt?t", "ftz NaN relu"),
    ROW("max", OP_MAX, "Ttt?t", "ftz NaN relu"),
    ROW("rcp", OP_RCP, "Tt", ROUNDED APPROXIMATE),
    ROW("sqrt", OP_SQRT, "Tt", ROUNDED APPROXIMATE),
    ROW("rsqrt", OP_RSQRT, "Tt", APPROXIMATE),
    ROW("sin", OP_SIN, "Tt", APPROXIMATE),
    ROW("cos", OP_COS, "Tt", APPROXIMATE),
    ROW("lg2", OP_LG2, "Tt", APPROXIMATE),
    ROW("ex2", OP_EX2, "Tt", APPROXIMATE),
    ROW("tanh", OP_TANH, "Tt", APPROXIMATE),
    ROW("copysign", OP_COPYSIGN, "Ttt", ""),
    ROW("testp", OP_TESTP, "Pt", "finite infinite number notanumber normal subnormal"),
    ROW("rem", OP_REM, "Ttt", ""),
    ROW("mul24", OP_MUL24, "Ttt", "lo hi"),
    ROW("mad24", OP_MAD24, "Tttt", "lo hi"),
    ROW("sad", OP_SAD, "Tttt", ""),
    ROW("dp4a", OP_DP4A, "Uuuu", ""),
    ROW("dp2a", OP_DP2A, "Uuuu", "lo hi"),
    ROW("and", OP_AND, "Ttt", ""),
    ROW("or", OP_OR, "Ttt", ""),
    ROW("xor", OP_XOR, "Ttt", ""),
    ROW("not", OP_NOT, "Tt", ""),
    ROW("cnot", OP_CNOT, "Tt", ""),
    ROW("lop3", OP_LOP3, "Ttttu", ""),
    ROW("shl", OP_SHL, "Ttu", ""),
    ROW("shr", OP_SHR, "Ttu", ""),
    ROW("shf", OP_SHF, "Tttu", "l r clamp wrap"),
    ROW("popc", OP_POPC, "Ut", ""),
    ROW("clz", OP_CLZ, "Ut", ""),
    ROW("bfind", OP_BFIND, "Ut", "shiftamt"),
    ROW("brev", OP_BREV, "Tt", ""),
    ROW("bfe", OP_BFE, "Ttuu", ""),
    ROW("bfi", OP_BFI, "Tttuu", ""),
    ROW("bmsk", OP_BMSK, "Uuu", "clamp wrap"),
    ROW("szext", OP_SZEXT, "Uuu", "clamp wrap"),
    ROW("prmt", OP_PRMT, "Uuuu", "f4e b4e rc8 ecl ecr rc16"),
    ROW("mov", OP_MOV, NULL, ""),
    ROW("selp", OP_SELP, "Tttp", ""),
    ROW("slct", OP_SLCT, "Ttts", "ftz"),
    ROW("cvta", OP_CVTA, "Tt", SPACES "to"),
    ROW("isspacep", OP_ISSPACEP, "Pw", "global local param shared shared::cta", FLAG_WIDE),
    ROW("set", OP_SET, "Tss?p", COMPARED),
    ROW("setp", OP_SETP, "PQtt?p", COMPARED),
    ROW("cvt.pack.sat", OP_CVT_PACK, "Uuu?u", ""),
    ROW("cvt", OP_CVT, "Ts?s", ROUNDED "rna rni rzi rmi rpi relu satfinite"),
    ROW("ld", OP_LD, "Va?x", ACCESS "acquire nc"),
    ROW("ldu", OP_LD, "Va", "global v2 v4", FLAG_NON_COHERENT),
    ROW("st", OP_ST, "av?x", ACCESS "release"),
    ROW("atom", OP_ATOM, "Tat?t", ATOMIC "acquire acq_rel cas exch", FLAG_STRONG),
    ROW("red", OP_RED, "at?x", ATOMIC, FLAG_STRONG),
    ROW("fence.proxy.async", OP_PROXY_FENCE, "", "global " IN_SHARED, 0, 90),
    ROW("fence.proxy.alias", OP_NOTHING, "", ""),
    ROW("fence.mbarrier_init", OP_NOTHING, "", "release cluster", 0, 90),
    ROW("fence", OP_FENCE, "", SCOPES "sc acq_rel acquire release"),
    ROW("membar", OP_FENCE, "", "cta gl sys"),
    ROW("ldmatrix", OP_LDMATRIX, "Ma", MATRIX),
    ROW("stmatrix", OP_STMATRIX, "am", MATRIX, 0, 90),
    ROW("movmatrix", OP_MOVMATRIX, "Uu", MATRIX),
    ROW("cp.async.commit_group", OP_CP_COMMIT, "", "", 0, 80),
    ROW("cp.async.wait_group", OP_CP_WAIT, "u", "", 0, 80),
    ROW("cp.async.wait_all", OP_CP_WAIT, "", "", FLAG_WAIT_ALL, 80),
    ROW("cp.async.bulk.commit_group", OP_BULK_COMMIT, "", "", 0, 90),
    ROW("cp.async.bulk.wait_group", OP_BULK_WAIT, "u", "read", 0, 90),
    ROW("cp.async.bulk.tensor", OP_BULK_COPY, NULL,
        BULK "1d 2d 3d 4d 5d tile im2col im2col_no_offs", FLAG_BY_TENSOR_MAP, 90),
    ROW("cp.async.bulk", OP_BULK_COPY, NULL, BULK, 0, 90),
    ROW("cp.async", OP_CP_ASYNC, NULL, "ca cg shared shared::cta global L2::*", 0, 80),
    ROW("mbarrier.init", OP_MBARRIER_INIT, "au", IN_SHARED, 0, 80),
    ROW("mbarrier.inval", OP_NOTHING, "x", IN_SHARED, 0, 80),
    ROW("mbarrier.arrive", OP_MBARRIER_ARRIVE, "Ta?u", MBARRIER "expect_tx release relaxed",
        FLAG_STRONG | FLAG_BLOCK_SCOPE, 80),
    ROW("mbarrier.expect_tx", OP_MBARRIER_ARRIVE, "au", MBARRIER "relaxed",
        FLAG_STRONG | FLAG_BLOCK_SCOPE | FLAG_EXPECTS_BYTES, 90),
    ROW("mbarrier.test_wait", OP_MBARRIER_WAIT, NULL, MBARRIER "parity acquire",
        FLAG_STRONG | FLAG_BLOCK_SCOPE, 80),
    ROW("mbarrier.try_wait", OP_MBARRIER_WAIT, NULL, MBARRIER "parity acquire",
        FLAG_STRONG | FLAG_BLOCK_SCOPE, 90),
    ROW("wgmma.fence", OP_WGMMA_FENCE, "", "sync aligned", FLAG_ONLY_SM_90A),
    ROW("wgmma.mma_async", OP_WGMMA, NULL, "sync aligned m64n* satfinite", FLAG_ONLY_SM_90A),
    ROW("wgmma.commit_group", OP_WGMMA_COMMIT, "", "sync aligned", FLAG_ONLY_SM_90A),
    ROW("wgmma.wait_group", OP_WGMMA_WAIT, "u", "sync aligned", FLAG_ONLY_SM_90A),
    ROW("setmaxnreg", OP_NOTHING, "u", "inc dec sync aligned", FLAG_ONLY_SM_90A),
    ROW("elect.sync", OP_ELECT, "UQu", "", 0, 90),
    ROW("mapa", OP_MAP_ADDRESS, "Ttu", "shared::cluster", 0, 90),
    ROW("prefetch.tensormap", OP_NOTHING, "x", "", 0, 90),
    ROW("prefetch", OP_PREFETCH, "a", SPACES "L1 L2 L2::*"),
    ROW("prefetchu", OP_NOTHING, "x", "L1"),
    ROW("createpolicy", OP_NOTHING, "x?xxx", "fractional range global L2::*"),
    ROW("nanosleep", OP_SLEEP, "u", ""),
    ROW("griddepcontrol.launch_dependents", OP_SIGNAL_DEPENDENTS, "", "", 0, 90),
    ROW("griddepcontrol.wait", OP_AWAIT_KERNEL, "", "", 0, 90),
    ROW("shfl.sync", OP_SHFL, "UQuuuu", "up down bfly idx"),
    ROW("vote.sync", OP_VOTE, "Tpu", "all any uni ballot"),
    ROW("match", OP_MATCH, "UQtu", "any all sync"),
    ROW("redux.sync", OP_REDUX, "Uuu", "add min max and or xor", 0, 80),
    ROW("activemask", OP_ACTIVEMASK, "U", ""),
    ROW("mma.sync.aligned", OP_MMA, NULL,
        "m8n8k16 m16n8k4 m16n8k8 m16n8k16 m16n8k32 row col satfinite"),
    ROW("bar.warp.sync", OP_WARP_SYNC, "u", ""),
    ROW("bar", OP_BARRIER, NULL, BARRIER, FLAG_ALIGNED),
    ROW("barrier", OP_BARRIER, NULL, BARRIER),
    ROW("bra", OP_BRA, NULL, "uni"),
    ROW("brx.idx", OP_BRX, NULL, "uni"),
    ROW("call", OP_CALL, NULL, "uni"),
    ROW("ret", OP_RET, "", "uni"),
    ROW("exit", OP_EXIT, "", ""),
    ROW("trap", OP_TRAP, "", ""),
};

// An allowed modifier that is not here is a hint, which changes no result.
typedef struct {
    const char *names;
    uint32_t flags;
    Mode mode;
    Rounding rounding;
    uint8_t comparison, count;
} ModifierRow;

static const ModifierRow modifier_rows[] = {
    {"rz rzi", .rounding = ROUND_TO_ZERO},
    {"rm rmi", .rounding = ROUND_DOWN},
    {"rp rpi", .rounding = ROUND_UP},
    {"rna", .rounding = ROUND_NEAREST_AWAY},
    {"rni rzi rmi rpi", .flags = FLAG_TO_INTEGRAL},
    {"ftz", .flags = FLAG_FTZ},
    {"sat", .flags = FLAG_SAT},
    {"satfinite", .flags = FLAG_SATFINITE},
    {"relu", .flags = FLAG_RELU},
    {"NaN", .flags = FLAG_NAN},
    {"lo", .flags = FLAG_LO},
    {"hi", .flags = FLAG_HI},
    {"wide", .flags = FLAG_WIDE},
    {"cc", .flags = FLAG_CARRY_OUT},
    {"clamp", .flags = FLAG_CLAMP},
    {"shiftamt", .flags = FLAG_SHIFT_AMOUNT},
    {"to", .flags = FLAG_TO_SPACE},
    {"cg cv", .flags = FLAG_SKIPS_L1},
    {"nc", .flags = FLAG_NON_COHERENT},
    {"volatile relaxed acquire release acq_rel", .flags = FLAG_STRONG},
    {"acquire acq_rel", .flags = FLAG_ACQUIRE},
    {"release acq_rel", .flags = FLAG_RELEASE},
    {"cta cluster", .flags = FLAG_BLOCK_SCOPE},
    {"expect_tx", .flags = FLAG_EXPECTS_BYTES},
    {"parity", .flags = FLAG_BY_PARITY},
    {"im2col im2col_no_offs", .flags = FLAG_IM2COL},
    {"trans", .flags = FLAG_TRANSPOSE},
    {"aligned", .flags = FLAG_ALIGNED},
    {"arrive", .flags = FLAG_ARRIVE_ONLY},
    {"lt le ne lo ls ltu leu neu num", .comparison = IF_LESS},
    {"eq le ge ls hs equ leu geu num", .comparison = IF_EQUAL},
    {"gt ge ne hi hs gtu geu neu num", .comparison = IF_GREATER},
    {"equ neu ltu leu gtu geu nan", .comparison = IF_UNORDERED},
    {"v2 x2 2d", .count = 2},
    {"3d", .count = 3},
    {"v4 x4 4d", .count = 4},
    {"5d", .count = 5},
    {"v8", .count = 8},
    {"and", .mode = MODE_AND},
    {"or", .mode = MODE_OR},
    {"xor", .mode = MODE_XOR},
    {"add", .mode = MODE_ADD},
    {"min", .mode = MODE_MIN},
    {"max", .mode = MODE_MAX},
    {"inc", .mode = MODE_INC},
    {"dec", .mode = MODE_DEC},
    {"cas", .mode = MODE_CAS},
    {"exch", .mode = MODE_EXCH},
    {"popc", .mode = MODE_POPC},
    {"up", .mode = MODE_UP},
    {"down", .mode = MODE_DOWN},
    {"bfly", .mode = MODE_BFLY},
    {"idx", .mode = MODE_IDX},
    {"all", .mode = MODE_ALL},
    {"any", .mode = MODE_ANY},
    {"uni", .mode = MODE_UNI},
    {"ballot", .mode = MODE_BALLOT},
    {"l", .mode = MODE_LEFT},
    {"r", .mode = MODE_RIGHT},
    {"f4e", .mode = MODE_F4E},
    {"b4e", .mode = MODE_B4E},
    {"rc8", .mode = MODE_RC8},
    {"ecl", .mode = MODE_ECL},
    {"ecr", .mode = MODE_ECR},
    {"rc16", .mode = MODE_RC16},
    {"finite", .mode = MODE_FINITE},
    {"infinite", .mode = MODE_INFINITE},
    {"number", .mode = MODE_NUMBER},
    {"notanumber", .mode = MODE_NOT_A_NUMBER},
    {"normal", .mode = MODE_NORMAL},
    {"subnormal", .mode = MODE_SUBNORMAL},
};

static const OpcodeRow *find_row(const char *spelling) {
    for (int i = 0; i < COUNT_OF(opcode_rows); i++) {
        size_t length = strlen(opcode_rows[i].name);
        if (strncmp(spelling, opcode_rows[i].name, length) == 0 &&
            (spelling[length] == '.' || spelling[length] == '\0'))
            return &opcode_rows[i];
    }
    return NULL;
}

static void apply_modifier(Opcode *opcode, Slice word) {
    Instruction *instruction = &opcode->instruction;
    if (!instruction->space)
        instruction->space = space_named(word);
    if (instruction->op == OP_MMA && slice_is_among(word, "m8n8k* m16n8k*")) {
        opcode->mma_depth = (int)strtol(strchr(word.start, 'k') + 1, NULL, 10);
        instruction->mma.has_8_rows = word.start[1] == '8';
    }
    if (instruction->op == OP_WGMMA && slice_is_among(word, "m64n*")) {
        char *end;
        instruction->wgmma.columns = (int)strtol(word.start + strlen("m64n"), &end, 10);
        opcode->mma_depth = *end == 'k' ? (int)strtol(end + 1, NULL, 10) : 0;
    }
    for (int i = 0; i < COUNT_OF(modifier_rows); i++) {
        const ModifierRow *row = &modifier_rows[i];
        if (!slice_is_among(word, row->names))
            continue;
        instruction->flags |= row->flags;
        instruction->comparison |= row->comparison;
        instruction->mode = row->mode ? row->mode : instruction->mode;
        instruction->rounding = row->rounding ? row->rounding : instruction->rounding;
        instruction->count = row->count ? row->count : instruction->count;
    }
}

static const char *read_modifiers(Opcode *opcode, const OpcodeRow *row, Arena *arena) {
    int type_count = 0;
    for (const char *rest = opcode->spelling + strlen(row->name); *rest;) {
        Slice word = {rest + 1, (int)strcspn(rest + 1, ".")};
        rest = word.start + word.length;
        Type type = type_named(word);
        if (type && type != TYPE_B128 && type_count < COUNT_OF(opcode->types))
            opcode->types[type_count++] = type;
        else if (slice_is_among(word, row->modifiers))
            apply_modifier(opcode, word);
        else
            return arena_printf(arena, "`.%.*s` is not supported here", SHOWN(word));
    }
    return NULL;
}

Opcode opcode_parse(Slice text, int architecture, Arena *arena) {
    Opcode opcode = {.spelling = arena_printf(arena, "%.*s", text.length, text.start)};
    const OpcodeRow *row = find_row(opcode.spelling);
    if (!row) {
        opcode.problem = "the virtual GPU does not know it";
        return opcode;
    }
    Instruction *instruction = &opcode.instruction;
    *instruction = (Instruction){.op = row->op, .flags = row->flags, .count = 1};
    opcode.signature = row->signature;
    opcode.problem = read_modifiers(&opcode, row, arena);
    if (architecture < row->least_architecture)
        opcode.problem = arena_printf(arena, "it needs sm_%d", row->least_architecture);
    instruction->type = row->op == OP_ISSPACEP ? TYPE_U32 : opcode.types[0];
    instruction->source_type = opcode.types[1] ? opcode.types[1] : instruction->type;
    if (row->op == OP_FENCE && !(instruction->flags & (FLAG_ACQUIRE | FLAG_RELEASE)))
        instruction->flags |= FLAG_ACQUIRE | FLAG_RELEASE;
    if (row->op == OP_MBARRIER_ARRIVE && row->signature[0] == 'T' &&
        !strstr(opcode.spelling, ".relaxed"))
        instruction->flags |= FLAG_RELEASE;
    return opcode;
}
