#include "tests/unit/cudnn/replay.h"

#include "bench/cudnn/plan/step_value.h"
#include "compiler/frontend/passes/passes.h"
#include "compiler/frontend/precision/rules.h"
#include "ir/lower/lower.h"
#include "ir/reference/reference.h"
#include "tests/unit/check.h"
#include "tests/unit/pipeline/random_graph.h"

#include <cblas.h>
#include <math.h>

void models_add(Models *models, Graph graph, Random *random) {
    Arena *arena = models->program.arena = models->arena;
    int first = models->tensors.count;
    FOR_EACH (int, input, graph.inputs)
        PUSH(arena, &models->tensors,
             random_floats(shape_elements(&graph.tensors.items[*input].shape), 1, random, arena));
    void **outputs = NEW(arena, void *, graph.outputs.count);
    assert_ok(
        reference_run(&graph, (const void *const *)&models->tensors.items[first], arena, outputs));
    for (int i = 0; i < graph.outputs.count; i++)
        PUSH(arena, &models->tensors, outputs[i]);
    assert_ok(run_passes(&graph));
    assert_ok(keep_quantized_values_whole(&graph));
    assert_ok(simplify_quantizers(&graph));
    assert_ok(lower_graph_for_libraries(&graph, &models->program));
    PUSH(arena, &models->graphs, graph);
}

void write_inputs(const Models *models, void *const *contents) {
    int tensor = 0;
    FOR_EACH (Model, model, models->program.models)
        FOR_EACH (Port, port, model->ports) {
            const Buffer *buffer = &models->program.buffers.items[port->buffer];
            const float *values = models->tensors.items[tensor++];
            for (int64_t i = 0; i < buffer->elements; i++)
                store_element(contents[port->buffer], buffer->storage, i,
                              buffer->kind == BUFFER_INPUT ? values[i] : NAN);
        }
}

double worst_output_error(const Models *models, void *const *contents) {
    double worst = 0;
    int tensor = 0;
    FOR_EACH (Model, model, models->program.models)
        FOR_EACH (Port, port, model->ports) {
            const Buffer *buffer = &models->program.buffers.items[port->buffer];
            const float *expected = models->tensors.items[tensor++];
            double difference = 0, size = 0;
            for (int64_t i = 0; i < buffer->elements; i++) {
                difference +=
                    pow(load_element(contents[port->buffer], buffer->storage, i) - expected[i], 2);
                size += pow(expected[i], 2);
            }
            double error = sqrt(difference / fmax(size, 1e-4 * (double)buffer->elements));
            worst = isnan(error) ? INFINITY : fmax(worst, error);
        }
    return worst;
}

static void replay_kernel(const Program *glue, const Step *step, void *const *contents) {
    enum { RUN = 4096 };
    static Point points[RUN];
    float values[RUN];
    void *output = contents[step->output.buffer];
    Storage storage = buffer_of(glue, &step->output)->storage;
    float zero = (float)buffer_of(glue, &step->output)->zero_point;
    int64_t columns = step->extent[COLUMN_AXIS], total = step_rows(step) * columns;
    for (int64_t first = 0; first < total; first += RUN) {
        int count = (int)min_i64(RUN, total - first);
        for (int i = 0; i < count; i++) {
            bool continues_row = i && points[i - 1].at[COLUMN_AXIS] + 1 < columns;
            points[i] = continues_row ? points[i - 1] : step_point(step, first + i);
            points[i].at[COLUMN_AXIS] += continues_row;
        }
        step_values(glue, step, contents, points, count, values);
        for (int i = 0; i < count; i++) {
            int64_t place = access_place(&step->output, &points[i]);
            store_element(output, storage, place,
                          (storage == STORAGE_I8 ? rintf(values[i]) : values[i]) + zero);
            for (int z = 1; points[i].at[COLUMN_AXIS] + 1 == columns && z <= step->zero_columns;
                 z++)
                store_element(output, storage, place + z * step->output.strides[COLUMN_AXIS], zero);
        }
    }
}

static int64_t pixels_of(const Image *image) {
    return (int64_t)image->images * image->height * image->width;
}

// Packed, in fp32; NULL for a tensor that the call lacks.
static float *read_image(const Image *image, void *const *contents, Arena *arena) {
    if (image->buffer == NO_BUFFER)
        return NULL;
    assert_int_equal(image->offset * storage_bytes(image->storage) % 16, 0);
    float *values = NEW(arena, float, pixels_of(image) * image->channels), *next = values;
    for (int64_t pixel = 0; pixel < pixels_of(image); pixel++)
        for (int channel = 0; channel < image->channels; channel++)
            *next++ = load_element(contents[image->buffer], image->storage,
                                   image->offset + pixel * image->pitch + channel);
    return values;
}

// The input pixel under a tap of an output pixel, or -1 for padding.
static int64_t tapped_pixel(const PlannedCall *call, int64_t pixel, int tap) {
    const Image *input = &call->images[ROLE_INPUT], *output = &call->images[ROLE_OUTPUT];
    const CallWindow *down = &call->window[0], *across = &call->window[1];
    int64_t x = pixel % output->width * across->stride - across->pad_before +
                tap % across->taps * across->dilation;
    int64_t y = pixel / output->width % output->height * down->stride - down->pad_before +
                tap / across->taps * down->dilation;
    if (x < 0 || x >= input->width || y < 0 || y >= input->height)
        return -1;
    return (pixel / output->width / output->height * input->height + y) * input->width + x;
}

static void convolve(const PlannedCall *call, const float *input, const float *filter, float *sums,
                     Arena *arena) {
    const Image *output = &call->images[ROLE_OUTPUT];
    int taps = call->window[0].taps * call->window[1].taps, pixels = (int)pixels_of(output);
    int inputs = call->images[ROLE_FILTER].channels, outputs = output->channels / call->groups;
    int depth = taps * inputs, pitch = call->images[ROLE_INPUT].channels;
    assert_int_equal(inputs * call->groups, pitch);
    int64_t *sources = NEW(arena, int64_t, (int64_t)pixels * taps);
    for (int64_t i = 0; i < (int64_t)pixels * taps; i++)
        sources[i] = tapped_pixel(call, i / taps, (int)(i % taps));
    float *patches = NEW(arena, float, (int64_t)pixels *depth);
    for (int64_t group = 0; group < call->groups; group++) {
        for (int64_t i = 0; i < (int64_t)pixels * taps; i++)
            for (int j = 0; sources[i] >= 0 && j < inputs; j++)
                patches[i * inputs + j] = input[sources[i] * pitch + group * inputs + j];
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, pixels, outputs, depth, 1, patches,
                    depth, filter + group * outputs * depth, depth, 0, sums + group * outputs,
                    output->channels);
    }
}

static void pool(const PlannedCall *call, const float *input, float *results) {
    const Image *output = &call->images[ROLE_OUTPUT];
    int taps = call->window[0].taps * call->window[1].taps, channels = output->channels;
    for (int64_t pixel = 0; pixel < pixels_of(output); pixel++) {
        float *result = results + pixel * channels;
        int inside = 0;
        for (int tap = 0; tap < taps; tap++) {
            int64_t source = tapped_pixel(call, pixel, tap);
            for (int i = 0; source >= 0 && i < channels; i++) {
                float value = input[source * channels + i];
                bool replaces = !inside || value > result[i];
                result[i] = call->pooling != POOLING_MAX ? result[i] + value
                            : replaces                   ? value
                                                         : result[i];
            }
            inside += source >= 0;
        }
        for (int i = 0; call->pooling != POOLING_MAX && i < channels; i++)
            result[i] /= (float)(call->pooling == POOLING_MEAN ? inside : taps);
    }
}

static float clip(float x, float ceiling) {
    return x < 0 ? 0 : x > ceiling ? ceiling : x;
}

static float activate(Activation activation, float x, float *const *tensors) {
    float ramp = tensors[ROLE_SLOPE] && tensors[ROLE_INTERCEPT]
                     ? clip(x * *tensors[ROLE_SLOPE] + *tensors[ROLE_INTERCEPT], 1)
                     : NAN;
    switch (activation) {
    case ACTIVATION_RELU: return clip(x, INFINITY);
    case ACTIVATION_RELU6: return clip(x, 6);
    case ACTIVATION_SIGMOID: return 1 / (1 + expf(-x));
    case ACTIVATION_SWISH: return x / (1 + expf(-x));
    case ACTIVATION_HARD_SIGMOID: return ramp;
    case ACTIVATION_HARD_SWISH: return x * ramp;
    default: return x;
    }
}

static float element_or(const float *tensor, int64_t index, float absent) {
    return tensor ? tensor[index] : absent;
}

static void replay_library_call(const PlannedCall *call, void *const *contents) {
    Arena scratch = {0};
    float *tensors[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++)
        tensors[role] = read_image(&call->images[role], contents, &scratch);
    const Image *output = &call->images[ROLE_OUTPUT];
    float *values = NEW(&scratch, float, pixels_of(output) * output->channels);
    if (call->kind == CALL_POOLING)
        pool(call, tensors[ROLE_INPUT], values);
    else
        convolve(call, tensors[ROLE_INPUT], tensors[ROLE_FILTER], values, &scratch);
    for (int64_t pixel = 0, i = 0; pixel < pixels_of(output); pixel++)
        for (int channel = 0; channel < output->channels; channel++, i++) {
            float sum = values[i] * element_or(tensors[ROLE_SCALES], channel, 1) +
                        element_or(tensors[ROLE_RESIDUAL], i, 0) *
                            element_or(tensors[ROLE_RESIDUAL_SCALE], 0, 1) +
                        element_or(tensors[ROLE_BIAS], channel, 0);
            store_element(contents[output->buffer], output->storage,
                          output->offset + pixel * output->pitch + channel,
                          activate(call->activation, sum, tensors) *
                                  element_or(tensors[ROLE_OUTPUT_SCALE], 0, 1) +
                              element_or(tensors[ROLE_ZERO_POINT], 0, 0));
        }
    arena_free(&scratch);
}

double replay(const Models *models, const CudnnPlan *plan, const Issues *issues, RoutePolicy policy,
              Random *random) {
    Arena scratch = {0};
    char *memory = memset(NEW(&scratch, char, plan->bytes), 0xff, (size_t)plan->bytes);
    void **contents = NEW(&scratch, void *, plan->glue.buffers.count);
    for (int i = 0; i < plan->glue.buffers.count; i++) {
        const Buffer *buffer = &plan->glue.buffers.items[i];
        if (plan->offsets_bytes[i] == UNPLACED)
            continue;
        assert_true(plan->offsets_bytes[i] + buffer_bytes(buffer) <= plan->bytes);
        contents[i] = memory + plan->offsets_bytes[i];
        if (buffer->kind == BUFFER_CONSTANT)
            memcpy(contents[i], buffer->data, (size_t)buffer_bytes(buffer));
    }
    write_inputs(models, contents);
    FOR_EACH (Issue, issue, *issues) {
        const Layer *layer = &plan->layers.items[issue->layer];
        int count = layer->routes.count;
        const Route *route =
            &layer->routes.items[policy == FIRST_ROUTES  ? 0
                                 : policy == LAST_ROUTES ? count - 1
                                                         : random_below(random, count)];
        for (const PlannedCall *call = route->calls; call < route->calls + route->count; call++)
            if (call->kind == CALL_KERNEL)
                replay_kernel(&plan->glue, &plan->glue.steps.items[call->kernel], contents);
            else
                replay_library_call(call, contents);
    }
    double error = worst_output_error(models, contents);
    arena_free(&scratch);
    return error;
}
