#include "ir/program/footprint.h"

#include "support/core/text.h"

#include <string.h>

static Status check_bounds(const Program *program, const Step *step, const Access *access) {
    const Buffer *buffer = &program->buffers.items[access->buffer];
    Span span = footprint(program, step, access, (Span){0, step_rows(step)});
    if (span.first < 0 || span.end > buffer->elements)
        return FAIL("reaches outside buffer %s", quoted(program->arena, buffer->name));
    return OK;
}

static Status check_step(const Program *program, int index) {
    const Step *step = &program->steps.items[index];
    TRY(check_bounds(program, step, &step->output));
    const Access *reads[MAX_READS];
    for (int i = 0, count = step_reads(step, reads); i < count; i++) {
        TRY(check_bounds(program, step, reads[i]));
        const Buffer *buffer = buffer_of(program, reads[i]);
        // Each model's arena is placed by itself, and a step follows those that it reads from.
        if (buffer->model != step->model &&
            (buffer->kind == BUFFER_ARENA || buffer->model > step->model))
            return FAIL("reads another model's arena, or a later model's buffer");
        if (step->phase && (buffer->kind == BUFFER_INPUT || buffer->model != step->model))
            return FAIL("reads an input after the run that it is taken in");
    }
    return OK;
}

static int64_t row_offset(const Step *step, const Access *access, int64_t row) {
    int64_t offset = access->offset;
    for (int axis = COLUMN_AXIS - 1; axis >= 0; axis--) {
        offset += row % step->extent[axis] * access->strides[axis];
        row /= step->extent[axis];
    }
    return offset;
}

static bool mark_written(const Step *step, char *written) {
    int64_t columns = step_stored_columns(step), stride = step->output.strides[COLUMN_AXIS];
    for (int64_t row = 0, rows = step_rows(step); row < rows; row++) {
        char *first = written + row_offset(step, &step->output, row);
        for (int64_t column = 0; column < columns; column++)
            if (first[column * stride]++)
                return false;
    }
    return true;
}

static Status check_written_once(const Program *program, const Buffer *buffer, Arena *scratch) {
    char *written = NEW(scratch, char, buffer->elements);
    FOR_EACH (int, writer, buffer->writers)
        if (!mark_written(&program->steps.items[*writer], written))
            return FAIL("has an element that is written twice");
    for (int64_t end = buffer->item_pitch; buffer->item_gap && end <= buffer->elements;
         end += buffer->item_pitch)
        memset(written + end - buffer->item_gap, 1, (size_t)buffer->item_gap);
    if (memchr(written, 0, (size_t)buffer->elements))
        return FAIL("has an element that is never written");
    return OK;
}

Status program_verify(const Program *program) {
    for (int i = 0; i < program->steps.count; i++)
        TRY_AT(check_step(program, i), "step %d (%s)", i,
               quoted(program->arena, program->steps.items[i].name));
    FOR_EACH (Buffer, buffer, program->buffers) {
        if (buffer->kind != BUFFER_ARENA && buffer->kind != BUFFER_OUTPUT)
            continue;
        Arena scratch = {0};
        Status status = check_written_once(program, buffer, &scratch);
        arena_free(&scratch);
        TRY_AT(status, "buffer %s", quoted(program->arena, buffer->name));
    }
    return OK;
}
