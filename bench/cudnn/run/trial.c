#include "bench/cudnn/run/trial.h"

#include <math.h>

// The benchmark's own tolerance for a whole model, and the size below which error is absolute.
#define TOLERANCE 1e-2
#define SMALLEST_SCALE 1e-2

enum { TIMINGS = 3 };

typedef struct {
    const Stopwatch *stopwatch;
    const BoundRoute *bound;
} Repeats;

static Status repeat(void *context, CUstream stream) {
    const Repeats *repetition = context;
    for (int i = 0; i < repetition->stopwatch->repeats; i++)
        TRY(route_launch(repetition->stopwatch->baseline, repetition->bound, stream));
    return OK;
}

// The least of a few timings: the first also loads the kernels.
static Status least_time_us(Repeats *repetition, CUgraphExec graph, double *out_us) {
    const Stopwatch *stopwatch = repetition->stopwatch;
    const Device *device = stopwatch->baseline->workload.device;
    *out_us = INFINITY;
    for (int i = 0; i < TIMINGS; i++) {
        double time_us = 0;
        TRY(BENCH(device, cuEventRecord(stopwatch->start, stopwatch->stream)));
        TRY(graph ? BENCH(device, cuGraphLaunch(graph, stopwatch->stream))
                  : repeat(repetition, stopwatch->stream));
        TRY(BENCH(device, cuEventRecord(stopwatch->end, stopwatch->stream)));
        TRY(BENCH(device, cuEventSynchronize(stopwatch->end)));
        TRY(device_elapsed_us(device, stopwatch->start, stopwatch->end, &time_us));
        *out_us = fmin(*out_us, time_us / stopwatch->repeats);
    }
    return OK;
}

Status time_route(const Stopwatch *stopwatch, const BoundRoute *bound, Launch launch,
                  double *out_us) {
    Repeats repetition = {stopwatch, bound};
    if (launch == LAUNCH_DIRECT)
        return least_time_us(&repetition, NULL, out_us);
    // Captured through a copy of the device, which would otherwise keep thousands of graphs.
    Arena scratch = {0};
    Device device = *stopwatch->baseline->workload.device;
    device.arena = &scratch;
    device.owned.count = device.owned.capacity = 0;
    CUgraphExec graph = NULL;
    Status status = device_capture(&device, stopwatch->stream, repeat, &repetition, &graph);
    if (!failed(status)) {
        status = least_time_us(&repetition, graph, out_us);
        device.calls.cuGraphExecDestroy(graph);
    }
    arena_free(&scratch);
    return status;
}

static Status fetch(const Baseline *baseline, int index, Arena *arena, void **out_data) {
    const Buffer *buffer = &baseline->plan.glue.buffers.items[index];
    size_t bytes = (size_t)buffer_bytes(buffer);
    *out_data = buffer->kind == BUFFER_CONSTANT ? buffer->data : NEW(arena, char, bytes);
    if (buffer->kind == BUFFER_CONSTANT)
        return OK;
    return DRIVER(baseline->workload.device,
                  cuMemcpyDtoH_v2(*out_data, baseline->buffers[index], bytes));
}

// A byte has no NaN, so it gets the far end of its range.
static float poison_for(const Buffer *output, float expected) {
    if (output->storage != STORAGE_I8)
        return NAN;
    return expected + (float)output->zero_point < 0 ? INT8_MAX : INT8_MIN;
}

Status spot_check_new(const Baseline *baseline, const Step *step, Random *random, Arena *arena,
                      SpotCheck *out_check) {
    const Program *source = baseline->plan.source;
    TRY(BENCH(baseline->workload.device, cuCtxSynchronize()));
    void **contents = NEW(arena, void *, source->buffers.count);
    const Access *reads[MAX_READS];
    for (int i = 0, count = step_reads(step, reads); i < count; i++)
        TRY(fetch(baseline, reads[i]->buffer, arena, &contents[reads[i]->buffer]));

    // The two far corners, where padding and ragged tiles meet, and then anywhere.
    int64_t total = step_rows(step) * step->extent[COLUMN_AXIS];
    for (int i = 0; i < SPOT_COUNT; i++)
        out_check->points[i] = step_point(
            step, i < 2 ? i * (total - 1) : (int64_t)(random_bits(random) % (uint64_t)total));
    step_values(source, step, contents, out_check->points, SPOT_COUNT, out_check->expected);

    const Buffer *output = &source->buffers.items[step->output.buffer];
    out_check->step = step;
    out_check->found = NEW(arena, char, buffer_bytes(output));
    TRY(fetch(baseline, step->output.buffer, arena, &out_check->poisoned));
    for (int i = 0; i < SPOT_COUNT; i++)
        store_element(out_check->poisoned, output->storage,
                      access_place(&step->output, &out_check->points[i]),
                      poison_for(output, out_check->expected[i]));
    return OK;
}

static double relative_error(const SpotCheck *check, const Buffer *output) {
    double difference = 0, size = 0;
    for (int i = 0; i < SPOT_COUNT; i++) {
        double expected = check->expected[i];
        if (!(fabs(expected) < HALF_MAX / 2))
            continue; // made-up inputs may overflow, and that is no fault of the candidate's
        double found = load_element(check->found, output->storage,
                                    access_place(&check->step->output, &check->points[i])) -
                       (double)output->zero_point;
        difference += (found - expected) * (found - expected);
        size += expected * expected;
    }
    return sqrt(difference / fmax(size, SPOT_COUNT * SMALLEST_SCALE * SMALLEST_SCALE));
}

// Or a call that writes nothing would pass on what an earlier candidate left there.
static Status poison_temporary(const Baseline *baseline, const Route *route) {
    const PlannedCall *call = route_library_call(route);
    int index = call ? call->images[ROLE_OUTPUT].buffer : NO_BUFFER;
    if (index < baseline->plan.source->buffers.count)
        return OK;
    size_t bytes = (size_t)buffer_bytes(&baseline->plan.glue.buffers.items[index]);
    return DRIVER(baseline->workload.device, cuMemsetD8_v2(baseline->buffers[index], 0xff, bytes));
}

Status spot_check_route(const Stopwatch *stopwatch, const SpotCheck *check,
                        const BoundRoute *bound) {
    const Baseline *baseline = stopwatch->baseline;
    const Device *device = baseline->workload.device;
    const Buffer *output = &baseline->plan.source->buffers.items[check->step->output.buffer];
    CUdeviceptr address = baseline->buffers[check->step->output.buffer];
    size_t bytes = (size_t)buffer_bytes(output);
    TRY(BENCH(device, cuCtxSynchronize()));
    TRY(DRIVER(device, cuMemcpyHtoD_v2(address, check->poisoned, bytes)));
    TRY(poison_temporary(baseline, bound->route));
    TRY(BENCH(device, cuCtxSynchronize()));
    TRY(route_launch(baseline, bound, stopwatch->stream));
    TRY(BENCH(device, cuCtxSynchronize()));
    TRY(DRIVER(device, cuMemcpyDtoH_v2(check->found, address, bytes)));
    double error = relative_error(check, output);
    return error <= TOLERANCE ? OK : FAIL("its result is wrong, with an error of %.2g", error);
}
