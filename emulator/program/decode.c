// Turns statements into instructions.
#include "emulator/program/builder.h"

#include "support/core/text.h"

void reject(Builder *builder, const char *format, ...) {
    if (builder->problem)
        return;
    Text text = text_new(builder->arena);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    builder->problem = text.data;
}

void emit(Builder *builder, Instruction instruction) {
    Origin origin = {builder->statement->position, builder->opcode->spelling, builder->problem};
    if (builder->problem)
        instruction =
            (Instruction){.guard = instruction.guard, .guard_flip = instruction.guard_flip};
    PUSH(builder->scratch, &builder->program->code, instruction);
    PUSH(builder->scratch, &builder->program->origins, origin);
}

bool has_terms(Builder *builder, int least, int most) {
    if (builder->statement->term_count < least || builder->statement->term_count > most)
        reject(builder, "it has the wrong number of operands");
    return !builder->problem;
}

static void decode_letter(Builder *builder, Instruction *instruction, char letter,
                          const Term *term) {
    bool is_result = letter < 'a';
    Type type = instruction->type;
    switch (letter | 0x20) {
    case 'x': return;
    case 'a': add_address(builder, instruction, term, 0); return;
    case 'v': add_vector(builder, instruction, term, type, instruction->count, is_result); return;
    case 'm':
        add_vector(builder, instruction, term, TYPE_B32, instruction->count, is_result);
        return;
    case 's': type = instruction->source_type; break;
    case 'u': type = TYPE_U32; break;
    case 'p': type = TYPE_PRED; break;
    case 'w': type = instruction->flags & FLAG_WIDE && type ? (Type)(type + 1) : type; break;
    default: break;
    }
    add_term(builder, instruction, term, type, is_result);
}

void decode_signature(Builder *builder, Instruction *instruction, const char *signature) {
    const Term *terms = builder->statement->terms;
    int taken = 0, count = builder->statement->term_count;
    bool optional = false;
    if (instruction->flags & FLAG_WIDE &&
        (type_bits(instruction->type) > 32 || type_is_float(instruction->type)))
        reject(builder, "its type cannot be widened");
    for (const char *letter = signature; *letter && !builder->problem; letter++) {
        if (*letter == '?') {
            optional = true;
        } else if (*letter == 'Q') {
            if (terms[0].kind == TERM_PAIR)
                add_term(builder, instruction, &terms[0].items[1], TYPE_PRED, true);
        } else if (taken < count) {
            const Term *term = &terms[taken++];
            bool paired = letter[1] == 'Q' && term->kind == TERM_PAIR;
            decode_letter(builder, instruction, *letter, paired ? term->items : term);
        } else if (!optional) {
            reject(builder, "it has too few operands");
        }
    }
    has_terms(builder, 0, taken);
    if (instruction->flags & FLAG_CARRY_OUT)
        add_operand(builder, instruction, builder->carry, true);
    if (instruction->flags & FLAG_CARRY_IN)
        add_operand(builder, instruction, builder->carry, false);
}

static void decode_move(Builder *builder, Instruction *instruction) {
    if (!has_terms(builder, 2, 2))
        return;
    const Term *terms = builder->statement->terms;
    for (int side = 0; side < 2; side++) {
        int count = terms[side].kind == TERM_LIST ? terms[side].count : 1;
        Type type = instruction->type;
        if (count > 1) {
            if (count > 4 || type_bits(type) < 8 * count || instruction->op != OP_MOV)
                reject(builder, "its elements do not make up its type");
            instruction->op = side == 0 ? OP_UNPACK : OP_PACK;
            instruction->count = (uint8_t)count;
            type = TYPE_B32;
        }
        add_vector(builder, instruction, &terms[side], type, count ? count : 1, side == 0);
    }
}

// Sources: destination, source, bytes, then how many to read or whether to read none.
static void decode_async_copy(Builder *builder, Instruction *instruction) {
    int hints = strstr(builder->opcode->spelling, "cache_hint") ? 1 : 0;
    if (!has_terms(builder, 3 + hints, 4 + hints))
        return;
    const Term *terms = builder->statement->terms;
    uint64_t bytes = terms[2].kind == TERM_INTEGER ? terms[2].value : 0;
    if (bytes != 16 && ((bytes != 4 && bytes != 8) || strstr(builder->opcode->spelling, ".cg")))
        reject(builder, "it copies 4, 8 or 16 bytes, and only 16 with .cg");
    instruction->count = (uint8_t)bytes;
    add_address(builder, instruction, &terms[0], 0);
    add_address(builder, instruction, &terms[1], 1);
    const Term *extent = &terms[builder->statement->term_count - hints - 1];
    const Symbol *symbol = term_symbol(builder, extent);
    add_term(builder, instruction, extent,
             symbol && symbol->type == TYPE_PRED ? TYPE_PRED : TYPE_U32, false);
}

// `count` becomes the number of B registers; A has twice as many.
static void decode_mma(Builder *builder, Instruction *instruction) {
    const Type *types = builder->opcode->types;
    Type sum = types[0], factor = types[1];
    int depth = builder->opcode->mma_depth * type_bits(factor) / 128;
    bool halves = factor == TYPE_F16 && (sum == TYPE_F32 || sum == TYPE_F16);
    bool floats = (factor == TYPE_BF16 || factor == TYPE_TF32) && sum == TYPE_F32;
    bool bytes = type_is_byte(factor) && type_is_byte(types[2]) && sum == TYPE_S32;
    bool has_8_rows = instruction->mma.has_8_rows;
    if (!(bytes || ((halves || floats) && types[2] == factor && !has_8_rows)) || types[3] != sum ||
        depth < 1 || depth > 2 || !strstr(builder->opcode->spelling, ".row.col"))
        reject(builder, "this shape or mix of types is not supported");
    else if (builder->syntax->architecture < 80 && !(halves && depth == 1) && !has_8_rows)
        reject(builder, "it needs sm_80");
    if (!has_terms(builder, 4, 4))
        return;
    instruction->count = (uint8_t)depth;
    instruction->mma.right_type = types[2];
    instruction->mma.shares_slot = has_8_rows && builder->half_slots++ % 2;
    int sums = sum == TYPE_F16 || has_8_rows ? 2 : 4;
    const int counts[] = {sums, has_8_rows ? 1 : 2 * depth, depth, sums};
    for (int i = 0; i < 4; i++)
        add_vector(builder, instruction, &builder->statement->terms[i],
                   i == 3 && sum == TYPE_F32 ? TYPE_F32 : TYPE_B32, counts[i], i == 0);
}

// Sources: the barrier, the number of threads (0 for all), and the predicate of a reduction.
static void decode_barrier(Builder *builder, Instruction *instruction) {
    int reduces = instruction->mode ? 1 : 0;
    if (!has_terms(builder, 1 + 2 * reduces, 2 + 2 * reduces))
        return;
    const Term *terms = builder->statement->terms, all = {.kind = TERM_INTEGER};
    int count = builder->statement->term_count;
    if (reduces)
        add_term(builder, instruction, &terms[0], instruction->type, true);
    add_term(builder, instruction, &terms[reduces], TYPE_U32, false);
    add_term(builder, instruction, count == 2 + 2 * reduces ? &terms[reduces + 1] : &all, TYPE_U32,
             false);
    if (reduces)
        add_term(builder, instruction, &terms[count - 1], TYPE_PRED, false);
}

// Jumps hold the index of a statement until resolve_jumps().
static int labelled_statement(Builder *builder, const Term *term) {
    const Symbol *label = term_symbol(builder, term);
    if (label && label->kind == SYMBOL_LABEL)
        return label->index;
    reject(builder, "its target is not a label");
    return 0;
}

static void decode_indexed_branch(Builder *builder, Instruction *instruction) {
    if (!has_terms(builder, 2, 2))
        return;
    add_term(builder, instruction, &builder->statement->terms[0], TYPE_U32, false);
    const Symbol *list = term_symbol(builder, &builder->statement->terms[1]);
    if (!list || list->kind != SYMBOL_BRANCH_TARGETS) {
        reject(builder, "it needs a .branchtargets list");
        return;
    }
    instruction->jump.first = builder->program->branch_targets.count;
    instruction->jump.count = list->values.count;
    FOR_EACH (Term, target, list->values)
        PUSH(builder->arena, &builder->program->branch_targets,
             labelled_statement(builder, target));
}

static void copy_arguments(Builder *builder, const Instruction *call, const Term *actual,
                           const Symbols *formal, bool to_callee) {
    if ((actual ? actual->count : 0) != formal->count) {
        reject(builder, "its arguments do not match the function");
        return;
    }
    for (int i = 0; actual && i < formal->count; i++) {
        const Symbol *ours = term_symbol(builder, &actual->items[i]), *theirs = formal->items[i];
        if (!ours || ours->space != SPACE_PARAM || ours->address >= PARAM_WINDOW ||
            ours->bytes != theirs->bytes) {
            reject(builder, "argument %d must be a .param variable of %zu bytes", i, theirs->bytes);
            return;
        }
        Instruction copy = {
            .op = OP_COPY_LOCAL, .guard = call->guard, .guard_flip = call->guard_flip};
        copy.copy.to = (int)(to_callee ? theirs : ours)->address / 4;
        copy.copy.from = (int)(to_callee ? ours : theirs)->address / 4;
        copy.copy.words = (int)(ours->bytes + 3) / 4;
        emit(builder, copy);
    }
}

static void emit_call(Builder *builder, Instruction call) {
    const Term *term = builder->statement->terms, *end = term + builder->statement->term_count;
    const Term *results = term < end && term->kind == TERM_LIST ? term++ : NULL;
    const Symbol *symbol = term < end ? term_symbol(builder, term++) : NULL;
    if (!symbol || symbol->kind != SYMBOL_FUNCTION) {
        reject(builder, "indirect calls are not supported");
        emit(builder, call);
        return;
    }
    const Function *callee = &builder->syntax->functions.items[symbol->index];
    const Placement *placement = &builder->placements[symbol->index];
    if (slice_is(callee->name, "__assertfail"))
        reject(builder, "an assert() failed");
    else if (!callee->is_defined || placement->state != REACHED)
        reject(builder, "`%.*s` is not defined in this module", SHOWN(callee->name));
    copy_arguments(builder, &call, term < end ? term : NULL, &callee->parameters, true);
    call.jump.distance = placement->entry - builder->program->code.count;
    call.jump.return_slot = placement->return_slot;
    emit(builder, call);
    copy_arguments(builder, &call, results, &callee->results, false);
    if (builder->problem)
        emit(builder, call);
}

static void decode_operands(Builder *builder, Instruction *instruction) {
    const Function *function = builder->function;
    switch (instruction->op) {
    case OP_MOV: decode_move(builder, instruction); break;
    case OP_CP_ASYNC: decode_async_copy(builder, instruction); break;
    case OP_MMA: decode_mma(builder, instruction); break;
    case OP_BARRIER: decode_barrier(builder, instruction); break;
    case OP_BULK_COPY: decode_bulk_copy(builder, instruction); break;
    case OP_MBARRIER_WAIT:
        decode_signature(builder, instruction,
                         instruction->flags & FLAG_BY_PARITY ? "Pau?x" : "Pat?x");
        break;
    case OP_BRX: decode_indexed_branch(builder, instruction); break;
    case OP_BRA:
        if (has_terms(builder, 1, 1))
            instruction->jump.distance = labelled_statement(builder, builder->statement->terms);
        break;
    case OP_RET:
        instruction->op = function->is_kernel ? OP_EXIT : OP_RET;
        instruction->jump.return_slot =
            builder->placements[function - builder->syntax->functions.items].return_slot;
        break;
    case OP_ATOM:
        decode_signature(builder, instruction, instruction->mode == MODE_CAS ? "Tatt" : "Tat?x");
        break;
    default: decode_signature(builder, instruction, builder->opcode->signature);
    }
    if ((instruction->op == OP_LD || instruction->op == OP_ST) &&
        type_bits(instruction->type) * instruction->count > 256)
        reject(builder, "it moves more than 32 bytes");
}

static const Opcode *find_opcode(Builder *builder, Slice text) {
    for (uint64_t key = slice_hash(text);; key++) {
        void **known = map_slot(&builder->opcodes, builder->scratch, key);
        if (!*known) {
            Opcode opcode = opcode_parse(text, builder->syntax->architecture, builder->arena);
            *known = arena_copy(builder->scratch, &opcode, sizeof opcode);
        }
        if (slice_is(text, ((const Opcode *)*known)->spelling))
            return *known;
    }
}

static void decode_statement(Builder *builder, const Statement *statement) {
    builder->statement = statement;
    builder->opcode = find_opcode(builder, statement->opcode);
    builder->problem = NULL;
    Instruction instruction = builder->opcode->instruction;
    instruction.guard = constant_operand(builder, BANK_PREDICATE, true);
    if (statement->guard) {
        Term predicate = *statement->guard;
        predicate.negated = false;
        Operand guard = term_operand(builder, &predicate, TYPE_PRED, &instruction);
        if (!builder->problem) {
            instruction.guard = guard;
            instruction.guard_flip = statement->guard->negated ? ALL_LANES : 0;
        }
    }
    if (builder->opcode->problem)
        builder->problem = builder->opcode->problem;
    if (instruction.flags & FLAG_ONLY_SM_90A &&
        (builder->syntax->architecture != 90 || builder->syntax->target_suffix != 'a'))
        reject(builder, "it needs sm_90a");
    if (!builder->problem && instruction.op == OP_WGMMA) {
        emit_wgmma(builder, instruction);
        return;
    }
    if (!builder->problem && instruction.op == OP_CALL) {
        emit_call(builder, instruction);
        return;
    }
    if (!builder->problem)
        decode_operands(builder, &instruction);
    emit(builder, instruction);
}

static void resolve_jumps(Program *program, const int *start_of_statement) {
    for (int i = start_of_statement[0]; i < program->code.count; i++) {
        Instruction *at = &program->code.items[i];
        if (at->op == OP_BRA)
            at->jump.distance = start_of_statement[at->jump.distance] - i;
        for (int entry = 0; at->op == OP_BRX && entry < at->jump.count; entry++) {
            int *target = &program->branch_targets.items[at->jump.first + entry];
            *target = start_of_statement[*target] - i;
        }
    }
}

void decode_function(Builder *builder, const Function *function) {
    static const Statement final_return = {.opcode = {"ret", 3}};
    builder->function = function;
    builder->register_count = function->register_count;
    builder->carry = temporary_operand(builder, BANK_PREDICATE);
    int count = function->statements.count;
    int *start_of_statement = NEW(builder->scratch, int, count + 1);
    for (int i = 0; i <= count; i++) {
        start_of_statement[i] = builder->program->code.count;
        decode_statement(builder, i < count ? &function->statements.items[i] : &final_return);
    }
    resolve_jumps(builder->program, start_of_statement);
}
