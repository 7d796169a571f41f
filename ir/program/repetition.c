#include "ir/program/repetition.h"

#include "support/core/text.h"
#include "support/numbers.h"

#include <string.h>

enum { MOST_ACCESSES = MAX_READS + 1 };

static Model *last_model(const Program *program) {
    return &program->models.items[program->models.count - 1];
}

static int list_accesses(Step *step, Access *out_accesses[MOST_ACCESSES]) {
    int count = step_reads(step, (const Access **)out_accesses);
    out_accesses[count] = &step->output;
    return count + 1;
}

Status shape_with_items(Shape shape, int items, Shape *out_shape) {
    if (!shape.rank || shape.dims[0] != 1) {
        if (shape.rank == MAX_RANK)
            return FAIL("has %d axes already, and so no room for a batch", MAX_RANK);
        memmove(shape.dims + 1, shape.dims, (size_t)shape.rank++ * sizeof *shape.dims);
    }
    shape.dims[0] = items;
    *out_shape = shape;
    return shape_check(out_shape);
}

// In the arena every item starts on a vector, as the first does.
static Status widen_buffer(Buffer *buffer, int items, Arena *arena) {
    int64_t alignment = max_i64(LANES, VECTOR_BYTES / storage_bytes(buffer->storage));
    buffer->item_pitch = round_up(buffer->elements, buffer->kind == BUFFER_ARENA ? alignment : 1);
    buffer->item_gap = buffer->item_pitch - buffer->elements;
    buffer->elements = buffer->item_pitch * items;
    if (buffer_bytes(buffer) > INT32_MAX)
        return FAIL("%s needs %s for %d items, and the limit is 2 GiB; ask for fewer",
                    quoted(arena, buffer->name),
                    readable_bytes(arena, (size_t)buffer_bytes(buffer)), items);
    return OK;
}

// The items go outermost, and take the axis of images where they can, which the fast paths know.
static bool can_take_items(const Program *program, Step *step, int axis) {
    bool has_own_weights =
        is_present(&step->weights) && buffer_of(program, &step->weights)->item_pitch;
    bool is_product = step->kind == STEP_MATMUL;
    if (step->tables[axis].taps_each ||
        (step->kind == STEP_SCATTER && step->indexed_axis == axis) ||
        (is_product && axis == BATCH_RANK && has_own_weights))
        return false;
    for (int outer = 0; outer < axis && !(is_product && axis == BATCH_RANK); outer++)
        if (step->extent[outer] > 1)
            return false;
    Access *accesses[MOST_ACCESSES];
    for (int i = 0, count = list_accesses(step, accesses); i < count && step->extent[axis] > 1; i++)
        if (accesses[i]->strides[axis] * step->extent[axis] !=
            buffer_of(program, accesses[i])->item_pitch)
            return false;
    return true;
}

static Status widen_step(Program *program, Step *step, int items) {
    int axis = BATCH_RANK;
    while (axis >= 0 && !can_take_items(program, step, axis))
        axis--;
    if (axis < 0)
        return FAIL("node %s has too many independent axes to take a batch; reshape it to fewer",
                    quoted(program->arena, step->name));
    Access *accesses[MOST_ACCESSES];
    for (int i = 0, count = list_accesses(step, accesses); i < count; i++) {
        int64_t pitch = buffer_of(program, accesses[i])->item_pitch;
        accesses[i]->strides[axis] = pitch / step->extent[axis];
        accesses[i]->is_vector &= pitch % LANES == 0;
    }
    step->has_items_in_each_batch = step->kind == STEP_MATMUL && axis == BATCH_RANK;
    step->item_rows = step_rows(step) / (step->has_items_in_each_batch ? step_batches(step) : 1);
    step->extent[axis] *= items;
    return OK;
}

static void add_count(Program *program, int index) {
    const Model *model = last_model(program);
    Step *step = &program->steps.items[index];
    step->count = (Access){.buffer = model->count};
    step->clears_absent_items = clears_absent_items(&model->repetition) &&
                                buffer_of(program, &step->output)->kind == BUFFER_OUTPUT;
    PUSH(program->arena, &program->buffers.items[model->count].readers, index);
}

static Status widen_ports(Program *program, const bool *is_per_item) {
    Model *model = last_model(program);
    FOR_EACH (Port, port, model->ports) {
        Buffer *buffer = &program->buffers.items[port->buffer];
        if (buffer->kind == BUFFER_INPUT && !is_per_item[port - model->ports.items])
            continue;
        TRY_AT(shape_with_items(port->shape, model->repetition.items, &port->shape), "tensor %s",
               quoted(program->arena, buffer->name));
        TRY(widen_buffer(buffer, model->repetition.items, program->arena));
    }
    return OK;
}

Status repeat_over_items(Program *program, const bool *is_per_item) {
    const Model *model = last_model(program);
    int items = model->repetition.items;
    int count = is_counted(&model->repetition) ? model->count : NO_BUFFER;
    TRY(widen_ports(program, is_per_item));
    FOR_EACH (Buffer, buffer, program->buffers)
        if (buffer->model == program->models.count - 1 && buffer->kind == BUFFER_ARENA &&
            buffer - program->buffers.items != count)
            TRY(widen_buffer(buffer, items, program->arena));
    for (int i = model->first_step; i < program->steps.count; i++) {
        if (program->steps.items[i].output.buffer == count)
            continue;
        TRY(widen_step(program, &program->steps.items[i], items));
        if (count != NO_BUFFER)
            add_count(program, i);
    }
    return OK;
}

void redirect_readers(Program *program, int buffer, int feeder) {
    Buffer *own = &program->buffers.items[buffer];
    Ints *readers = &program->buffers.items[feeder].readers;
    FOR_EACH (const int, reader, own->readers) {
        Access *accesses[MOST_ACCESSES];
        for (int i = list_accesses(&program->steps.items[*reader], accesses); i--;)
            accesses[i]->buffer = accesses[i]->buffer == buffer ? feeder : accesses[i]->buffer;
        PUSH(program->arena, readers, *reader);
    }
    ints_sort(readers);
    own->readers = (Ints){0};
    own->elements = 0;
}

// Roughly the microseconds for which it would fill a GPU of middling size.
static double load_of(const Program *program, const Step *step) {
    const double BYTES_PER_US = 5e5, FLOP_PER_US = 5e7;
    double stored = (double)(step_rows(step) * step_stored_columns(step)) *
                    storage_bytes(buffer_of(program, &step->output)->storage);
    return 1 + (2 * stored + (double)step_weight_bytes(program, step)) / BYTES_PER_US +
           step_flop(step) / FLOP_PER_US;
}

static bool reads_outside(const Program *program, const Step *step) {
    const Access *reads[MAX_READS];
    for (int i = 0, count = step_reads(step, reads); i < count; i++)
        if (buffer_of(program, reads[i])->kind == BUFFER_INPUT ||
            buffer_of(program, reads[i])->model != step->model)
            return true;
    return false;
}

void spread_over_runs(Program *program) {
    const Model *model = last_model(program);
    Step *first = program->steps.items + model->first_step, *end = first + model->step_count;
    const Step *last_reader = NULL;
    double total = 0, done = 0;
    for (const Step *step = first; step < end; step++) {
        total += load_of(program, step);
        last_reader = reads_outside(program, step) ? step : last_reader;
    }
    int every = model->repetition.every, phase = 0;
    for (Step *step = first; step < end; step++) {
        double load = load_of(program, step);
        if (buffer_of(program, &step->output)->kind == BUFFER_OUTPUT)
            phase = every - 1;
        else if (!last_reader || step > last_reader)
            phase = (int)max_i64(phase, (int64_t)((done + load / 2) / total * every));
        step->phase = phase;
        done += load;
    }
}
