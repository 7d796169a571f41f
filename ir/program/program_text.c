#include "ir/program/program_text.h"

#include <inttypes.h>

#define AS_NAME(name) #name,
static const char *const READ_NAMES[] = {STEP_READS(AS_NAME)};

static const char *const OPERAND_NAMES[OPERAND_TYPE_COUNT] = {"",      " f16", " i8",
                                                              " tf32", " f32", " f64"};

static const char *const STORAGE_NAMES[STORAGE_COUNT] = {[STORAGE_F16] = "f16",
                                                         [STORAGE_F32] = "f32",
                                                         [STORAGE_TAPS] = "taps",
                                                         [STORAGE_I32] = "i32",
                                                         [STORAGE_I32_IN_64] = "i32_in_64",
                                                         [STORAGE_BF16] = "bf16",
                                                         [STORAGE_I16] = "i16",
                                                         [STORAGE_U16] = "u16",
                                                         [STORAGE_I8] = "i8",
                                                         [STORAGE_U8] = "u8",
                                                         [STORAGE_QUANTIZED] = "quantized",
                                                         [STORAGE_I64] = "i64",
                                                         [STORAGE_U64] = "u64",
                                                         [STORAGE_F64] = "f64"};

const char *kind_word(StepKind kind, bool is_wide) {
    static const char *const words[STEP_KIND_COUNT][2] = {
        [STEP_MAP] = {"map"},
        [STEP_LOOKUP] = {"lookup"},
        [STEP_RESAMPLE] = {"resample", "resample32"},
        [STEP_POOL] = {"pool", "window32"},
        [STEP_DEPTHWISE] = {"depthwise", "window32"},
        [STEP_REDUCE] = {"reduce"},
        [STEP_MATMUL] = {"matmul", "matmul32"},
        [STEP_NORMALIZE] = {"normalize"},
        [STEP_ATTENTION] = {"attention"},
        [STEP_GATHER] = {"gather"},
        [STEP_SCATTER] = {"scatter"},
        [STEP_RANK_ORDER] = {"rank"},
        [STEP_SUPPRESS] = {"suppress"},
        [STEP_FRAME] = {"frame"},
    };
    return words[kind][is_wide && words[kind][1]];
}

static void print_numbers(Text *text, const char *label, const int64_t *numbers, int count) {
    for (int i = 0; i < count; i++)
        text_printf(text, "%s%" PRId64, i ? "x" : label, numbers[i]);
}

#define PRINT_NUMBERS(text, label, ...)                                                            \
    print_numbers(text, label, (const int64_t[]){__VA_ARGS__},                                     \
                  COUNT_OF(((const int64_t[]){__VA_ARGS__})))

// The leading axes of size 1 are left out, here and in each access's strides.
static int first_axis(const Step *step) {
    int axis = 0;
    while (axis < COLUMN_AXIS && step->extent[axis] == 1)
        axis++;
    return axis;
}

static void print_unless_zero(Text *text, const char *label, int64_t number) {
    if (number)
        text_printf(text, " %s %" PRId64, label, number);
}

static void print_head(const Step *step, Text *text) {
    text_printf(text, "%s%s", kind_word(step->kind, false), OPERAND_NAMES[step->operand_type]);
    print_numbers(text, " ", step->extent + first_axis(step), STEP_RANK - first_axis(step));
    print_unless_zero(text, "zeros", step->zero_columns);
    print_unless_zero(text, "depth", step_depth(step) > 1 ? step_depth(step) : 0);
    print_unless_zero(text, "channels", step->channels);
    print_unless_zero(text, "combiner", step->combiner);
    print_unless_zero(text, "normalizer", step->normalizer);
    print_unless_zero(text, "axis", step->indexed_axis);
    for (const StepWindow *window = step->window; window < step->window + 2; window++)
        if (window->taps)
            PRINT_NUMBERS(text, " window ", window->taps, window->stride, window->dilation,
                          window->pad_before, window->input_extent);
    if (step->kind == STEP_REDUCE) {
        print_numbers(text, " over ", step->reduce_extent, REDUCE_RANK);
        print_numbers(text, " by ", step->reduce_strides, REDUCE_RANK);
    }
    for (int axis = 0; axis < STEP_RANK; axis++)
        if (step->tables[axis].taps_each)
            PRINT_NUMBERS(text, " table ", axis, step->tables[axis].taps_each);
    text_printf(text, "%s%s%s%s", step->has_64_bit_lanes ? " 64-bit" : "",
                step->ranks_truths ? " truths" : "", step->has_gaps ? " gaps" : "",
                step->checks_input ? " checks-input" : "");
}

// The step's value is x, and its operands are a, b and so on.
static void print_term(const Formula *formula, int index, bool has_values, Text *text) {
    const Term *term = &formula->terms.items[index];
    if (term->kind == TERM_INPUT)
        text_printf(text, "%c", term->arguments[0] ? 'a' + term->arguments[0] - 1 : 'x');
    else if (term_info(term->kind)->arity)
        text_printf(text, "t%d", index);
    else if (!has_values)
        text_printf(text, "k");
    else if (term->kind == TERM_INTEGER)
        text_printf(text, "%" PRId64, term->integer);
    else
        text_printf(text, "%g", term->constant);
}

static void print_formula(const Formula *formula, bool has_values, const char *lead, Text *text) {
    for (int i = 0; i < formula->terms.count; i++) {
        const Term *term = &formula->terms.items[i];
        if (!term_info(term->kind)->arity)
            continue;
        text_printf(text, "%st%d = ", lead, i);
        for (const char *at = term_spelling(term); *at; at++)
            if (*at == '$')
                print_term(formula, term->arguments[*++at - '0'], has_values, text);
            else
                text_append(text, at, 1);
    }
}

static void print_access(const Program *program, const Step *step, const Access *access,
                         Text *text) {
    const Buffer *buffer = buffer_of(program, access);
    int first = first_axis(step);
    for (int axis = first - 1; axis >= 0; axis--)
        first = access->strides[axis] ? axis : first;
    text_printf(text, " %s%s%s", STORAGE_NAMES[buffer->storage],
                buffer->kind == BUFFER_CONSTANT ? " constant" : "",
                access->is_vector ? " vectors" : "");
    print_numbers(text, " by ", access->strides + first, STEP_RANK - first);
    for (const Walk *walk = access->walks; walk < access->walks + 2; walk++)
        if (walk->extent)
            PRINT_NUMBERS(text, " walk ", walk->extent, walk->stride);
}

static const char *role_of(const Step *step, const Access *access) {
    for (int role = 0; role < READ_COUNT; role++)
        if (access == &step->reads[role])
            return READ_NAMES[role];
    return access == &step->output ? "output" : "operand";
}

static void print_step(const Program *program, const Step *step, bool has_places, Text *text) {
    const char *lead = has_places ? "\n    " : ", ";
    const Access *accesses[MAX_READS + 1];
    int count = step_reads(step, accesses);
    accesses[count++] = &step->output;
    print_head(step, text);
    for (int i = 0; i < count; i++) {
        if (accesses[i] == &step->output)
            print_formula(&step->formula, has_places, lead, text);
        text_printf(text, "%s%s", lead, role_of(step, accesses[i]));
        if (has_places)
            text_printf(text, " %%%d", accesses[i]->buffer);
        print_unless_zero(text, "+", has_places ? accesses[i]->offset : 0);
        print_access(program, step, accesses[i], text);
    }
}

void step_print_work(const Program *program, const Step *step, Text *text) {
    print_step(program, step, false, text);
}

const char *program_text(const Program *program, Arena *arena) {
    static const char *const kinds[] = {"arena", "constant", "input", "output"};
    Text text = text_new(arena);
    for (int model = 0; model < program->models.count; model++) {
        text_printf(&text, "model %s\n", quoted(arena, program->models.items[model].name));
        FOR_EACH (const Buffer, buffer, program->buffers)
            if (buffer->model == model)
                text_printf(&text, "%%%d = %s %s[%" PRId64 "] %s\n",
                            (int)(buffer - program->buffers.items), kinds[buffer->kind],
                            STORAGE_NAMES[buffer->storage], buffer->elements,
                            quoted(arena, buffer->name));
        Span steps = steps_of_models(program, (Span){model, model + 1});
        for (int64_t i = steps.first; i < steps.end; i++) {
            const Step *step = &program->steps.items[i];
            text_printf(&text, "step %d %s: ", (int)i, quoted(arena, step->name));
            print_step(program, step, true, &text);
            text_printf(&text, "\n");
        }
    }
    return text.data;
}
