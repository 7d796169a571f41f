#include "ir/program/program.h"

#include "support/numbers.h"

#include <math.h>

Step step_new(const char *name, StepKind kind) {
    Step step = {.name = name, .kind = kind};
    for (int role = 0; role < READ_COUNT; role++)
        step.reads[role].buffer = NO_BUFFER;
    return step;
}

int step_reads(const Step *step, const Access *out_reads[MAX_READS]) {
    int count = 0;
    for (int role = 0; role < READ_COUNT; role++)
        if (is_present(&step->reads[role]))
            out_reads[count++] = &step->reads[role];
    for (int i = 0; i < step->operand_count; i++)
        out_reads[count++] = &step->operands[i];
    return count;
}

void program_add_step(Program *program, const Step *step) {
    int index = program->steps.count, model = program->models.count - 1;
    PUSH(program->arena, &program->steps, *step);
    program->steps.items[index].model = model;
    program->steps.items[index].hides_nan = !formula_keeps_nan(&step->formula);
    program->models.items[model].step_count++;

    PUSH(program->arena, &program->buffers.items[step->output.buffer].writers, index);
    const Access *reads[MAX_READS];
    for (int i = 0, count = step_reads(step, reads); i < count; i++) {
        Ints *readers = &program->buffers.items[reads[i]->buffer].readers;
        if (!readers->count || readers->items[readers->count - 1] != index)
            PUSH(program->arena, readers, index);
    }
}

Span linked_models(const Program *program, int model) {
    uint64_t continues = 0; // a bit for each model that is linked with the next
    FOR_EACH (const Buffer, buffer, program->buffers)
        FOR_EACH (const int, reader, buffer->readers) {
            int other = buffer->writers.count ? program->steps.items[*reader].model : buffer->model;
            for (int m = (int)min_i64(other, buffer->model); m < max_i64(other, buffer->model); m++)
                continues |= (uint64_t)1 << m;
        }
    Span models = {model, model + 1};
    while (models.first && continues >> (models.first - 1) & 1)
        models.first--;
    while (continues >> (models.end - 1) & 1)
        models.end++;
    return models;
}

Span steps_of_models(const Program *program, Span models) {
    const Model *last = &program->models.items[models.end - 1];
    return (Span){program->models.items[models.first].first_step,
                  last->first_step + last->step_count};
}

int usual_items(const Repetition *repetition) {
    return repetition->count == COUNT_FIXED ? repetition->most_present
                                            : (int)sqrt(repetition->most_present);
}

static int64_t product(const int64_t *factors, int count) {
    int64_t result = 1;
    for (int i = 0; i < count; i++)
        result *= factors[i];
    return result;
}

int64_t step_rows(const Step *step) {
    return product(step->extent, COLUMN_AXIS);
}

int64_t step_batches(const Step *step) {
    if (step->kind == STEP_ATTENTION)
        return product(step->extent, WIDTH_AXIS);
    return step->kind == STEP_MATMUL ? product(step->extent, BATCH_RANK) : 1;
}

int64_t step_stored_columns(const Step *step) {
    return step->extent[COLUMN_AXIS] + step->zero_columns;
}

int64_t step_depth(const Step *step) {
    int64_t window_taps = (int64_t)step->window[0].taps * step->window[1].taps;
    switch (step->kind) {
    case STEP_ATTENTION: return step->keys.walks[0].extent;
    case STEP_SCATTER: return step->indices.walks[0].extent;
    case STEP_RANK_ORDER:
    case STEP_SUPPRESS: return step->input.walks[0].extent;
    case STEP_MATMUL: return window_taps * step->channels;
    case STEP_POOL:
    case STEP_DEPTHWISE: return window_taps;
    case STEP_REDUCE: return product(step->reduce_extent, REDUCE_RANK);
    case STEP_RESAMPLE:
        return (int64_t)step->tables[HEIGHT_AXIS].taps_each * step->tables[WIDTH_AXIS].taps_each;
    default: return 1;
    }
}

double step_flop(const Step *step) {
    if (step->kind == STEP_ATTENTION)
        return 2.0 * (double)step_rows(step) * (double)step_depth(step) *
               (double)(step->real_depth + step->extent[COLUMN_AXIS]);
    if (!is_present(&step->weights))
        return 0;
    int64_t depth = step->kind == STEP_MATMUL ? step->real_depth : step_depth(step);
    return 2.0 * (double)(step_rows(step) * step->extent[COLUMN_AXIS]) * (double)depth;
}

int64_t step_weight_bytes(const Program *program, const Step *step) {
    if (!is_present(&step->weights))
        return 0;
    const Buffer *weights = buffer_of(program, &step->weights);
    return weights->kind == BUFFER_CONSTANT ? buffer_bytes(weights) : 0;
}

int64_t access_row_pitch(const Step *step, const Access *access) {
    int64_t pitch = 0, rows_inside = 1;
    for (int axis = COLUMN_AXIS - 1; axis >= BATCH_RANK; axis--) {
        if (step->extent[axis] == 1)
            continue;
        if (rows_inside == 1)
            pitch = access->strides[axis];
        if (pitch < 0 || access->strides[axis] != pitch * rows_inside)
            return -1;
        rows_inside *= step->extent[axis];
    }
    return pitch;
}

bool step_has_bare_formula(const Step *step) {
    return !step->operand_count &&
           step->formula.terms.items[step->formula.result].kind == TERM_INPUT;
}
