#include "ir/schedule/group.h"

#include "ir/schedule/method.h"
#include "support/numbers.h"

const TileMethod grouped_method = {.name = "grouped", .word = "grouped"};

static bool reads_from(const Step *step, const Step *writer) {
    const Access *reads[MAX_READS];
    for (int i = 0, count = step_reads(step, reads); i < count; i++)
        if (reads[i]->buffer == writer->output.buffer)
            return true;
    return false;
}

bool is_chain(const Problem *problem) {
    if (problem->group.first_step < 0 || problem->group.step_count > MOST_GROUP_STEPS)
        return false;
    for (const Step *step = problem_first_step(problem); step < problem->step; step++) {
        const Buffer *buffer = buffer_of(problem->program, &step->output);
        if (step->model != problem->step->model || step->phase != problem->step->phase ||
            step->count.buffer != problem->step->count.buffer || buffer->kind != BUFFER_ARENA ||
            buffer->writers.count != 1 || step_batches(step) != 1 ||
            access_row_pitch(step, &step->output) < 0)
            return false;
        for (const Step *later = step + 1; later <= problem->step; later++)
            if (reads_from(later, step) != (later == step + 1))
                return false;
    }
    return true;
}

bool is_stored(const Problem *problem, const Step *step) {
    FOR_EACH (const int, reader, buffer_of(problem->program, &step->output)->readers)
        if (&problem->program->steps.items[*reader] > problem->step)
            return true;
    return step == problem->step;
}

// Of the step before the reader.
static Span rows_read(const Program *program, const Step *reader, Span rows) {
    const Step *writer = reader - 1;
    int64_t pitch = access_row_pitch(writer, &writer->output), offset = writer->output.offset;
    Span elements = {0};
    const Access *reads[MAX_READS];
    for (int i = 0, count = step_reads(reader, reads); i < count; i++)
        if (reads[i]->buffer == writer->output.buffer)
            elements = span_hull(elements, footprint(program, reader, reads[i], rows));
    if (!pitch) // it has one row
        return (Span){0, !span_is_empty(elements)};
    return (Span){max_i64(elements.first - offset, 0) / pitch,
                  min_i64(ceil_div(max_i64(elements.end - offset, 0), pitch), step_rows(writer))};
}

Span rows_needed(const Problem *problem, const Step *step, Span last_rows) {
    Span rows = last_rows;
    for (const Step *reader = problem->step; reader > step; reader--)
        rows = rows_read(problem->program, reader, rows);
    return rows;
}

int64_t problem_weight_bytes(const Problem *problem) {
    int64_t bytes = 0;
    for (const Step *step = problem_first_step(problem); step <= problem->step; step++)
        bytes += step_weight_bytes(problem->program, step);
    return bytes;
}
