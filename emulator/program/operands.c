// Turns the terms of a statement into operands.
#include "emulator/program/builder.h"

#include "emulator/ptx/terms.h"

// Each has all of its names. A block is a cluster by itself.
static const char *const special_names[SPECIAL_COUNT] = {
    "%tid.x",
    "%tid.y",
    "%tid.z",
    "%ntid.x",
    "%ntid.y",
    "%ntid.z",
    "%ctaid.x %clusterid.x",
    "%ctaid.y %clusterid.y",
    "%ctaid.z %clusterid.z",
    "%nctaid.x %nclusterid.x",
    "%nctaid.y %nclusterid.y",
    "%nctaid.z %nclusterid.z",
    "%laneid",
    "%warpid",
    "%nwarpid",
    "%smid",
    "%nsmid",
    "%lanemask_eq",
    "%lanemask_lt",
    "%lanemask_le",
    "%lanemask_gt",
    "%lanemask_ge",
    "%dynamic_smem_size",
    "%total_smem_size",
    "%cluster_ctaid.x %cluster_ctaid.y %cluster_ctaid.z %cluster_ctarank",
    "%cluster_nctaid.x %cluster_nctaid.y %cluster_nctaid.z %cluster_nctarank",
    "%clock",
    "%clock64",
    "%globaltimer"};

static Bank bank_of(Type type) {
    return type == TYPE_PRED ? BANK_PREDICATE : type_bits(type) > 32 ? BANK_WIDE : BANK_WORD;
}

Operand constant_operand(Builder *builder, Bank kind, uint64_t value) {
    value = kind == BANK_PREDICATE ? value != 0 : kind == BANK_WORD ? (uint32_t)value : value;
    void **known = map_slot(&builder->constant_slots[kind], builder->scratch, value);
    if (!*known) {
        size_t offset = (size_t)builder->constants[kind].count * slot_bytes(kind);
        Operand operand = {kind | BANK_CONSTANT, (uint32_t)offset};
        PUSH(builder->scratch, &builder->constants[kind], value);
        *known = arena_copy(builder->scratch, &operand, sizeof operand);
    }
    return *(Operand *)*known;
}

Operand temporary_operand(Builder *builder, Bank kind) {
    return (Operand){kind, (uint32_t)builder->register_count++};
}

Symbol *term_symbol(const Builder *builder, const Term *term) {
    if (term->name.length == 0)
        return NULL;
    return syntax_find(builder->syntax, builder->statement->scope, term->name, &(int){0});
}

// Emits an instruction that prepares an operand of the statement's own, and returns its result.
static Operand prepare(Builder *builder, Instruction instruction, Bank kind) {
    instruction.result_count = 1;
    instruction.operand_count++;
    instruction.operands[0] = temporary_operand(builder, kind);
    instruction.guard = constant_operand(builder, BANK_PREDICATE, true);
    emit(builder, instruction);
    return instruction.operands[0];
}

static Operand special_operand(Builder *builder, Slice name, Bank kind) {
    for (int special = 0; special < SPECIAL_COUNT; special++)
        if (slice_is_among(name, special_names[special]))
            return prepare(builder,
                           (Instruction){.op = OP_READ_SPECIAL, .special = (Special)special}, kind);
    reject(builder, "`%.*s` is not declared", SHOWN(name));
    return constant_operand(builder, kind, 0);
}

static Operand register_operand(Builder *builder, const Term *term, Operand operand, Bank kind,
                                Instruction *user) {
    bool may_be_wider = user->op == OP_LD || user->op == OP_ST || user->op == OP_CVT;
    if (may_be_wider && kind == BANK_WORD && operand.bank == BANK_WIDE)
        user->flags |= FLAG_WIDER_REGISTER;
    else if (operand.bank != kind || term->value)
        reject(builder, "`%.*s` has the wrong type", SHOWN(term->name));
    if (!term->negated)
        return operand;
    Instruction negation = {.op = OP_NOT, .type = TYPE_PRED, .operand_count = 1};
    negation.operands[1] = operand;
    return prepare(builder, negation, BANK_PREDICATE);
}

Operand term_operand(Builder *builder, const Term *term, Type type, Instruction *user) {
    Bank kind = bank_of(type);
    if (term->kind == TERM_LIST && term->count == 1)
        term = term->items;
    if (term->kind == TERM_INTEGER || term->kind == TERM_FLOAT32 || term->kind == TERM_FLOAT64)
        return constant_operand(builder, kind, literal_bits(term, type));
    if (term->kind != TERM_NAME) {
        reject(builder, "an operand must be a register or a number");
        return constant_operand(builder, kind, 0);
    }
    if (slice_is(term->name, "_"))
        return temporary_operand(builder, kind);
    int member;
    const Symbol *symbol =
        syntax_find(builder->syntax, builder->statement->scope, term->name, &member);
    if (!symbol)
        return special_operand(builder, term->name, kind);
    if (symbol->kind == SYMBOL_REGISTER) {
        Operand operand = {bank_of(symbol->type), (uint32_t)(symbol->index + member)};
        return register_operand(builder, term, operand, kind, user);
    }
    if (symbol->kind != SYMBOL_VARIABLE || (kind != BANK_WIDE && symbol->address > UINT32_MAX))
        reject(builder, "the address of `%.*s` cannot be taken here", SHOWN(term->name));
    return constant_operand(builder, kind, symbol->address + term->value);
}

void add_operand(Builder *builder, Instruction *instruction, Operand operand, bool is_result) {
    if (instruction->operand_count == MAX_OPERANDS)
        reject(builder, "it has too many operands");
    else if (is_result && operand.bank & BANK_CONSTANT)
        reject(builder, "a result must be a register");
    if (builder->problem)
        return;
    int position = is_result ? instruction->result_count++ : instruction->operand_count;
    memmove(&instruction->operands[position + 1], &instruction->operands[position],
            (size_t)(instruction->operand_count++ - position) * sizeof operand);
    instruction->operands[position] = operand;
}

void add_term(Builder *builder, Instruction *instruction, const Term *term, Type type,
              bool is_result) {
    if (!type)
        reject(builder, "it lacks a type");
    add_operand(builder, instruction, term_operand(builder, term, type, instruction), is_result);
}

void add_vector(Builder *builder, Instruction *instruction, const Term *term, Type type, int count,
                bool is_result) {
    bool is_list = term->kind == TERM_LIST;
    if ((is_list ? term->count : 1) != count) {
        reject(builder, "an operand must have %d elements", count);
        return;
    }
    for (int i = 0; i < count; i++)
        add_term(builder, instruction, is_list ? &term->items[i] : term, type, is_result);
}

void add_address(Builder *builder, Instruction *instruction, const Term *term, int position) {
    const Symbol *symbol = term_symbol(builder, term);
    uint64_t displacement = term->value;
    Operand base = constant_operand(builder, BANK_WIDE, 0);
    if (term->kind != TERM_ADDRESS) {
        reject(builder, "an operand must be an [address]");
    } else if (symbol && symbol->kind == SYMBOL_REGISTER && symbol->type != TYPE_PRED) {
        Term name = {.kind = TERM_NAME, .name = term->name};
        base = term_operand(builder, &name, symbol->type, instruction);
    } else if (symbol && symbol->kind == SYMBOL_VARIABLE) {
        // The parameters of a call live in the thread's frame.
        bool in_frame = symbol->space == SPACE_PARAM && symbol->address < PARAM_WINDOW;
        displacement += symbol->address + (instruction->space ? 0 : window_of(symbol->space));
        instruction->space = in_frame ? SPACE_LOCAL : instruction->space;
    } else if (term->name.length) {
        reject(builder, "`%.*s` is not an address", SHOWN(term->name));
    }
    instruction->displacements[position] = displacement;
    add_operand(builder, instruction, base, false);
}

void add_whole_address(Builder *builder, Instruction *instruction, const Term *term) {
    Instruction sum = {.op = OP_ADD, .space = SPACE_SHARED};
    add_address(builder, &sum, term, 0);
    Operand address = sum.operands[0];
    if (sum.displacements[0] && !builder->problem) {
        Bank kind = operand_kind(address);
        sum.type = kind == BANK_WIDE ? TYPE_U64 : TYPE_U32;
        sum.operands[1] = address;
        sum.operands[2] = constant_operand(builder, kind, sum.displacements[0]);
        sum.operand_count = 2;
        address = prepare(builder, sum, kind);
    }
    add_operand(builder, instruction, address, false);
}
