// Decodes bulk copies and wgmma, whose operands depend on their modifiers.
#include "emulator/program/builder.h"

// Sources: the place in shared memory, and the global address or the tensor map. A load has its
// mbarrier next. Then come the size, or else the coordinates and any im2col offsets.
void decode_bulk_copy(Builder *builder, Instruction *instruction) {
    const char *spelling = builder->opcode->spelling;
    const Term *terms = builder->statement->terms;
    bool stores = instruction->space == SPACE_GLOBAL;
    bool is_mapped = instruction->flags & FLAG_BY_TENSOR_MAP;
    bool has_offsets = instruction->flags & FLAG_IM2COL && !stores;
    int count = 2 + !is_mapped + !stores + has_offsets + (strstr(spelling, "cache_hint") != NULL);
    if (!strstr(spelling, ".global") || !strstr(spelling, stores ? ".bulk_group" : ".mbarrier"))
        reject(builder, "it loads with an mbarrier or stores with a group, and nothing else");
    if (instruction->flags & FLAG_IM2COL && instruction->count < 3)
        reject(builder, "im2col needs three dimensions or more");
    if (!has_terms(builder, count, count))
        return;
    instruction->bulk.stores = stores;
    const Term *global = &terms[!stores];
    add_whole_address(builder, instruction, &terms[stores]);
    add_whole_address(builder, instruction, global);
    if (!stores)
        add_whole_address(builder, instruction, &terms[is_mapped ? 2 : 3]);
    if (!is_mapped) {
        add_term(builder, instruction, &terms[2], TYPE_U32, false);
        return;
    }
    Term coordinates = {TERM_LIST, .count = global->count, .items = global->items};
    add_vector(builder, instruction, &coordinates, TYPE_S32, instruction->count, false);
    if (has_offsets)
        add_vector(builder, instruction, &terms[3], TYPE_U16, instruction->count - 2, false);
}

static void check_wgmma_shape(Builder *builder, const Instruction *instruction) {
    const Type *types = builder->opcode->types;
    Type sum = types[0], factor = types[1];
    int columns = instruction->wgmma.columns;
    bool halves = factor == TYPE_F16 && (sum == TYPE_F32 || sum == TYPE_F16);
    bool floats = (factor == TYPE_BF16 || factor == TYPE_TF32) && sum == TYPE_F32;
    bool bytes = type_is_byte(factor) && type_is_byte(types[2]) && sum == TYPE_S32;
    if (!(bytes || ((halves || floats) && types[2] == factor)) ||
        builder->opcode->mma_depth * type_bits(factor) != 256 || columns < 8 || columns > 256 ||
        columns % (bytes && columns > 24 ? 16 : 8))
        reject(builder, "this shape or mix of types is not supported");
}

// What follows the predicate: a sign for each factor of floats, then a transposition for each
// 16-bit one that is in shared memory.
static void read_wgmma_options(Builder *builder, Instruction *instruction) {
    int bits = type_bits(instruction->source_type), signs = bits > 8 ? 2 : 0;
    int transposes = bits == 16 ? 2 - instruction->wgmma.has_left_in_registers : 0;
    if (!has_terms(builder, 4 + signs + transposes, 4 + signs + transposes))
        return;
    const Term *options = builder->statement->terms + 4;
    for (int i = 0; i < signs + transposes; i++) {
        int64_t value = (int64_t)options[i].value;
        if (options[i].kind != TERM_INTEGER || (value != 1 && value != (i < signs ? -1 : 0)))
            reject(builder, "its scales must be 1 or -1, and its transpositions 0 or 1");
        if (i < signs)
            instruction->wgmma.is_negated ^= value < 0;
        else
            instruction->wgmma.is_transposed[i - signs + 2 - transposes] = value;
    }
}

// The sums are filled in when it runs.
static Instruction pattern_of(const Builder *builder, const Instruction *wgmma) {
    int sums = wgmma->type == TYPE_F16 ? 2 : 4;
    Instruction mma = {.op = OP_MMA,
                       .guard = wgmma->guard,
                       .guard_flip = wgmma->guard_flip,
                       .result_count = (uint8_t)sums,
                       .operand_count = (uint8_t)(2 * sums + WGMMA_FRAGMENTS),
                       .count = 2,
                       .type = wgmma->type,
                       .source_type = wgmma->source_type,
                       .flags = wgmma->flags & FLAG_SATFINITE,
                       .mma = {builder->opcode->types[2]}};
    for (int i = 0; i < mma.operand_count; i++)
        mma.operands[i] = wgmma->operands[i >= sums && i < sums + WGMMA_FRAGMENTS ? i - sums : 0];
    return mma;
}

// Sources: the right descriptor, whether to keep the sums, and the left descriptor or registers.
void emit_wgmma(Builder *builder, Instruction instruction) {
    const Term *terms = builder->statement->terms;
    check_wgmma_shape(builder, &instruction);
    if (has_terms(builder, 4, 8)) {
        bool in_registers = instruction.wgmma.has_left_in_registers = terms[1].kind == TERM_LIST;
        read_wgmma_options(builder, &instruction);
        for (int i = 0; i < WGMMA_FRAGMENTS; i++)
            add_operand(builder, &instruction, temporary_operand(builder, BANK_WORD), true);
        add_term(builder, &instruction, &terms[2], TYPE_B64, false);
        add_term(builder, &instruction, &terms[3], TYPE_PRED, false);
        add_vector(builder, &instruction, &terms[1], in_registers ? TYPE_B32 : TYPE_B64,
                   in_registers ? 4 : 1, false);
    }
    Instruction pattern = pattern_of(builder, &instruction);
    int sums = instruction.wgmma.columns / 8 * pattern.result_count;
    if (!builder->problem && (terms[0].kind != TERM_LIST || terms[0].count != sums))
        reject(builder, "an operand must have %d elements", sums);
    ARRAY(Instruction) lists = {0};
    for (int i = 0; i < sums && !builder->problem; i++) {
        if (i % MAX_OPERANDS == 0)
            PUSH(builder->scratch, &lists,
                 (Instruction){.op = OP_NOTHING, .guard = instruction.guard});
        Operand sum = term_operand(builder, &terms[0].items[i], TYPE_B32, &instruction);
        if (sum.bank & BANK_CONSTANT)
            reject(builder, "a result must be a register");
        add_operand(builder, &lists.items[lists.count - 1], sum, false);
    }
    instruction.wgmma.followers = (uint8_t)(1 + lists.count);
    emit(builder, instruction);
    emit(builder, pattern);
    FOR_EACH (Instruction, list, lists)
        emit(builder, *list);
}
