#include "bench/cudnn/plan/planning.h"

#include "support/core/text.h"

#include <string.h>

int plan_add_buffer(CudnnPlan *plan, const Step *step, BufferKind kind, Storage storage,
                    int64_t elements) {
    Buffer buffer = {step->name, kind, step->model, storage, .elements = elements};
    if (kind == BUFFER_CONSTANT)
        buffer.data = NEW(plan->glue.arena, char, buffer_bytes(&buffer));
    PUSH(plan->glue.arena, &plan->glue.buffers, buffer);
    return plan->glue.buffers.count - 1;
}

PlannedCall call_new(CallKind kind) {
    PlannedCall call = {.kind = kind, .groups = 1};
    for (int role = 0; role < ROLE_COUNT; role++)
        call.images[role].buffer = NO_BUFFER;
    return call;
}

PlannedCall plan_add_kernel(CudnnPlan *plan, const Step *step) {
    PlannedCall call = call_new(CALL_KERNEL);
    call.kernel = plan->glue.steps.count;
    program_add_step(&plan->glue, step);
    return call;
}

Image image_at(const CudnnPlan *plan, const Access *access, Image shape) {
    const int extents[] = {shape.images, shape.height, shape.width};
    int64_t pitch = shape.channels, pixels_inside = 1;
    shape.storage = plan->glue.buffers.items[access->buffer].storage;
    bool fits = access->is_vector && access->offset * storage_bytes(shape.storage) % 16 == 0;
    for (int i = COUNT_OF(extents) - 1; i >= 0; i--) {
        if (extents[i] == 1)
            continue;
        if (pixels_inside == 1)
            pitch = access->strides[IMAGE_AXIS + i];
        fits &= access->strides[IMAGE_AXIS + i] == pitch * pixels_inside;
        pixels_inside *= extents[i];
    }
    shape.buffer = fits && pitch >= shape.channels ? access->buffer : NO_BUFFER;
    shape.offset = (int)access->offset;
    shape.pitch = (int)pitch;
    return shape;
}

int window_outputs(const CallWindow *window, int input_extent) {
    int room = input_extent + window->pad_before + window->pad_after -
               (window->taps - 1) * window->dilation - 1;
    return room < 0 ? 0 : room / window->stride + 1;
}

static Status add_layer(CudnnPlan *plan, const Step *step) {
    Layer layer = {.step = step};
    if (is_present(&step->weights) && step->operand_type == OPERAND_I8) {
        TRY(add_integer_routes(plan, &layer));
    } else if (is_present(&step->weights) && step->operand_type == OPERAND_F16) {
        TRY(add_convolution_routes(plan, &layer));
    } else {
        add_pooling_route(plan, &layer);
        add_kernel_route(plan, &layer);
    }
    PUSH(plan->glue.arena, &plan->layers, layer);
    return OK;
}

// Streams are fed in turn, so that none waits while the host issues a whole other model.
static void order_issues(CudnnPlan *plan) {
    const Program *source = plan->source;
    for (int i = 0; i < source->steps.count; i++) {
        const Model *model = &source->models.items[source->steps.items[i].model];
        PUSH(plan->glue.arena, &plan->one_stream,
             (Issue){i, 0, i + 1 == model->first_step + model->step_count});
    }
    for (int turn = 0; plan->stream_per_model.count < source->steps.count; turn++)
        for (int i = 0; i < source->models.count; i++) {
            const Model *model = &source->models.items[i];
            if (turn < model->step_count)
                PUSH(plan->glue.arena, &plan->stream_per_model,
                     (Issue){model->first_step + turn, i, turn + 1 == model->step_count});
        }
}

// cuDNN's integer engines take only signed bytes. Every step keeps its meaning.
static const Program *with_signed_bytes(const Program *given, Arena *arena) {
    Program *program = arena_copy(arena, given, sizeof *given);
    program->buffers.items =
        arena_copy(arena, given->buffers.items, (size_t)given->buffers.count * sizeof(Buffer));
    FOR_EACH (Buffer, buffer, program->buffers)
        if (buffer->storage == STORAGE_QUANTIZED) {
            buffer->storage = STORAGE_I8;
            buffer->zero_point -= 128;
        }
    return program;
}

Status cudnn_plan(const Program *source, Arena *arena, CudnnPlan *out_plan) {
    source = with_signed_bytes(source, arena);
    *out_plan = (CudnnPlan){source, .glue.arena = arena};
    Program *glue = &out_plan->glue;
    FOR_EACH (Buffer, buffer, source->buffers) {
        Buffer unused = *buffer;
        unused.writers = unused.readers = (Ints){0};
        PUSH(arena, &glue->buffers, unused);
    }
    FOR_EACH (Model, model, source->models) {
        PUSH(arena, &glue->models, *model);
        glue->models.items[glue->models.count - 1].first_step = glue->steps.count;
        glue->models.items[glue->models.count - 1].step_count = 0;
        for (int i = 0; i < model->step_count; i++) {
            const Step *step = &source->steps.items[model->first_step + i];
            TRY_AT(add_layer(out_plan, step), "model %s, node %s", quoted(arena, model->name),
                   quoted(arena, step->name));
        }
    }
    plan_memory(out_plan);
    order_issues(out_plan);
    return OK;
}

const PlannedCall *route_library_call(const Route *route) {
    for (int i = 0; i < route->count; i++)
        if (route->calls[i].kind != CALL_KERNEL)
            return &route->calls[i];
    return NULL;
}

static PlannedCall without_places(PlannedCall call) {
    call.kernel = 0;
    for (int role = 0; role < ROLE_COUNT; role++) {
        call.images[role].buffer = call_has(&call, role);
        call.images[role].offset = 0;
    }
    return call;
}

bool layers_are_alike(const Layer *a, const Layer *b) {
    if (a->routes.count != b->routes.count)
        return false;
    for (int i = 0; i < a->routes.count; i++) {
        const Route *ours = &a->routes.items[i], *theirs = &b->routes.items[i];
        if (ours->count != theirs->count)
            return false;
        for (int j = 0; j < ours->count; j++) {
            PlannedCall x = without_places(ours->calls[j]), y = without_places(theirs->calls[j]);
            if (memcmp(&x, &y, sizeof x))
                return false;
        }
    }
    return true;
}
