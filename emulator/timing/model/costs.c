#include "emulator/timing/model/costs.h"

#include "emulator/timing/model/constants.h"
#include "emulator/timing/model/timing.h"
#include "support/numbers.h"

enum { USE_SEARCH_LIMIT = 256, INTEGER_DIVISION_ISSUES = 20, FLOAT_DIVISION_ISSUES = 8 };

static Cost on_unit(Unit unit, int issues) {
    return (Cost){.unit = unit,
                  .issues = (uint8_t)issues,
                  .unit_slots = (uint8_t)issues,
                  .latency = ARITHMETIC_LATENCY};
}

static Cost special_function(int issues) {
    return (Cost){.unit = UNIT_SPECIAL,
                  .issues = (uint8_t)issues,
                  .unit_slots = 1,
                  .latency = (uint8_t)(SPECIAL_LATENCY + (issues - 1) * ARITHMETIC_LATENCY)};
}

static bool is_constant(Operand operand) {
    return operand.bank & BANK_CONSTANT;
}

static Cost conversion_cost(const Instruction *at) {
    bool to_float = type_is_float(at->type), from_float = type_is_float(at->source_type);
    if (to_float != from_float || at->flags & FLAG_TO_INTEGRAL)
        return special_function(1);
    if (to_float)
        return on_unit(UNIT_LOGIC, 1);
    bool extends_sign =
        type_is_signed(at->source_type) && type_bits(at->type) > type_bits(at->source_type);
    return extends_sign ? on_unit(UNIT_LOGIC, 1) : (Cost){0};
}

static Cost arithmetic_cost(const Instruction *at) {
    int words = type_bits(at->type) > 32 ? 2 : 1;
    if (at->op == OP_DIV || at->op == OP_REM) {
        if (type_is_float(at->type))
            return special_function(FLOAT_DIVISION_ISSUES);
        return is_constant(sources_of(at)[1]) ? on_unit(UNIT_INTEGER, 4 * words)
                                              : special_function(INTEGER_DIVISION_ISSUES * words);
    }
    if ((at->op >= OP_RCP && at->op <= OP_TANH) || (at->op >= OP_POPC && at->op <= OP_BREV))
        return special_function(1);
    if (at->op <= OP_MAD && type_is_float(at->type))
        return on_unit(UNIT_FLOAT, words);
    return on_unit(at->op <= OP_MAD || at->op == OP_SHL ? UNIT_INTEGER : UNIT_LOGIC, words);
}

// A slot of the tensor unit is half of an fp16 m16n8k16, and `count` is how many the shape has.
static Cost mma_cost(const Instruction *at, const Gpu *gpu) {
    Cost cost = on_unit(at->mma.shares_slot ? UNIT_CONTROL : UNIT_TENSOR, 1);
    cost.unit_slots = at->count;
    cost.latency = (uint8_t)min_i64((int64_t)(gpu->mma_latency_cycles + 0.5), UINT8_MAX);
    return cost;
}

static Cost cost_alone(const Instruction *at, const Gpu *gpu) {
    switch (at->op) {
    case OP_MOV: return is_constant(sources_of(at)[0]) ? on_unit(UNIT_INTEGER, 1) : (Cost){0};
    case OP_PACK: return type_bits(at->type) > 32 ? (Cost){0} : on_unit(UNIT_LOGIC, 1);
    case OP_UNPACK:
    case OP_MAP_ADDRESS:
    case OP_CVTA:
    case OP_COPY_LOCAL:
    case OP_NOTHING: return (Cost){0};
    case OP_CVT: return conversion_cost(at);
    case OP_READ_SPECIAL:
        return at->special >= SPECIAL_CLOCK ? on_unit(UNIT_CONTROL, 1) : special_function(1);
    case OP_MMA: return mma_cost(at, gpu);
    case OP_LD:
    case OP_ST: // parameters are operands from the constant bank, or registers
        return at->space == SPACE_PARAM || at->space == SPACE_CONST ? (Cost){0}
                                                                    : on_unit(UNIT_MEMORY, 1);
    case OP_ATOM:
    case OP_RED:
    case OP_LDMATRIX:
    case OP_STMATRIX:
    case OP_CP_ASYNC:
    case OP_CP_COMMIT:
    case OP_PREFETCH:
    case OP_SHFL:
    case OP_MATCH:
    case OP_REDUX:
    case OP_MOVMATRIX: return on_unit(UNIT_MEMORY, 1);
    case OP_VOTE:
    case OP_ELECT:
    case OP_ACTIVEMASK: return on_unit(UNIT_LOGIC, 1);
    default: return at->op && at->op < OP_LD ? arithmetic_cost(at) : on_unit(UNIT_CONTROL, 1);
    }
}

static bool same_register(Operand a, Operand b) {
    return a.bank == b.bank && a.offset == b.offset;
}

static bool is_logic(Op op) {
    return op >= OP_AND && op <= OP_NOT;
}

// Whether one machine instruction does both: an offset in an address, IADD3, IMAD, LEA or LOP3.
static bool folds_into(const Instruction *at, const Instruction *user, int source) {
    if (type_is_float(at->type))
        return false;
    if (user->op == OP_LD || user->op == OP_ST || user->op == OP_LDMATRIX ||
        user->op == OP_CP_ASYNC)
        return at->op == OP_ADD && is_constant(sources_of(at)[1]) &&
               source <= (user->op == OP_CP_ASYNC);
    if (user->op == OP_ADD)
        return at->op == OP_ADD || at->op == OP_MUL || at->op == OP_SHL;
    return is_logic(at->op) &&
           (is_logic(user->op) || (at->type == TYPE_PRED && user->op == OP_SETP));
}

// The only reader of the result before the next branch, if the instruction folds into it; else -1.
static int find_host(const Program *program, int index) {
    const Instruction *code = program->code.items, *at = &code[index];
    int host = -1, end = (int)min_i64(index + USE_SEARCH_LIMIT, program->code.count);
    for (int i = index + 1; i < end && (code[i].op < OP_BRA || code[i].op > OP_EXIT); i++) {
        for (int source = 0; source < source_count(&code[i]); source++) {
            if (!same_register(sources_of(&code[i])[source], at->operands[0]))
                continue;
            if (host >= 0 || !folds_into(at, &code[i], source))
                return -1;
            host = i;
        }
        for (int result = 0; result < code[i].result_count; result++)
            if (same_register(code[i].operands[result], at->operands[0]))
                return host;
    }
    return host;
}

static void add_register(const Program *program, Operand operand, Cost *cost) {
    if (is_constant(operand))
        return;
    size_t entry = operand.offset / slot_bytes(operand_kind(operand));
    for (Bank kind = 0; kind < operand_kind(operand); kind++)
        entry += (size_t)program->slot_counts[kind];
    cost->registers[cost->register_count++] = (uint32_t)entry;
}

static void list_registers(const Program *program, const Instruction *at, Cost *cost) {
    for (int i = 0; i < at->operand_count; i++) {
        add_register(program, at->operands[i], cost);
        if (i < at->result_count)
            cost->result_count = cost->register_count;
    }
    add_register(program, at->guard, cost);
    while (cost->register_count < cost->result_count + LEAST_SOURCES)
        cost->registers[cost->register_count++] = (uint32_t)scoreboard_size(program) - 1;
}

// The machine code is taken to lie in the order of the PTX, with the kernel before what it calls,
// and to be evenly longer or shorter than the issues that are expected.
static int lay_out_code(const Program *program, int64_t code_bytes, Cost *costs) {
    int64_t issues = 0, before = 0;
    for (int i = 0; i < program->code.count; i++)
        issues += costs[i].issues;
    issues = max_i64(issues, 1);
    code_bytes = min_i64(code_bytes ? code_bytes : issues * INSTRUCTION_BYTES,
                         (int64_t)UINT16_MAX * LINE_BYTES);
    for (int i = 0; i < program->code.count; i++) {
        Cost *cost = &costs[(program->entry + i) % program->code.count];
        cost->code_line = (uint16_t)(before * code_bytes / issues / LINE_BYTES);
        before += cost->issues;
    }
    return (int)ceil_div(code_bytes, LINE_BYTES);
}

const Cost *estimate_costs(const Program *program, const Gpu *gpu, int64_t code_bytes, Arena *arena,
                           int *out_code_lines) {
    Cost *costs = NEW(arena, Cost, program->code.count);
    Arena scratch = {0};
    bool *is_host = NEW(&scratch, bool, program->code.count);
    for (int i = 0; i < program->code.count; i++) {
        const Instruction *at = &program->code.items[i];
        costs[i] = cost_alone(at, gpu);
        bool may_fold = (costs[i].unit == UNIT_INTEGER || is_logic(at->op)) && !is_host[i] &&
                        at->result_count == 1;
        int host = may_fold ? find_host(program, i) : -1;
        if (host >= 0 && (!is_host[host] || program->code.items[host].op >= OP_LD)) {
            is_host[host] = true;
            costs[i] = (Cost){0};
        }
        list_registers(program, at, &costs[i]);
    }
    list_upcoming(program, costs, arena);
    *out_code_lines = lay_out_code(program, code_bytes, costs);
    arena_free(&scratch);
    return costs;
}
