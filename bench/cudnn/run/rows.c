// The four rows of a tuned baseline. They share its memory, since no two run at once.
#include "bench/cudnn/run/baseline.h"
#include "bench/cudnn/run/row_names.h"
#include "support/core/text.h"

typedef struct {
    Baseline *baseline;
    Launch launch;
    bool has_streams;
    bool is_probed; // for the run at hand
    CUevent link, start, *finishes;
    CUgraphExec graph, probed_graph;
} Runner;

// In a graph, an event is only recorded if it is declared external.
static Status mark_time(const Runner *runner, CUevent event, CUstream stream) {
    unsigned flags =
        runner->launch == LAUNCH_IN_GRAPH ? CU_EVENT_RECORD_EXTERNAL : CU_EVENT_RECORD_DEFAULT;
    return runner->is_probed ? BENCH(runner->baseline->workload.device,
                                     cuEventRecordWithFlags(event, stream, flags))
                             : OK;
}

static Status issue_calls(void *state, CUstream origin) {
    const Runner *runner = state;
    const Baseline *baseline = runner->baseline;
    const CudnnPlan *plan = &baseline->plan;
    const Device *device = baseline->workload.device;
    int models = plan->source->models.count, stream_count = runner->has_streams ? models : 1;
    CUstream streams[MAX_MODELS] = {origin};
    TRY(mark_time(runner, runner->start, origin));
    for (int i = 1; i < stream_count; i++) {
        streams[i] = baseline->streams[i];
        TRY(device_order_streams(device, runner->link, origin, streams[i]));
    }
    for (int model = 0; model < models; model++)
        TRY(CUDNN(&baseline->libraries, cudnnSetStream(baseline->lanes[model].cudnn,
                                                       streams[runner->has_streams ? model : 0])));
    const Issues *issues = runner->has_streams ? &plan->stream_per_model : &plan->one_stream;
    FOR_EACH (Issue, issue, *issues) {
        CUstream stream = streams[issue->stream];
        TRY(route_launch(baseline, &baseline->chosen[runner->launch][issue->layer], stream));
        if (issue->ends_model)
            TRY(mark_time(runner, runner->finishes[plan->layers.items[issue->layer].step->model],
                          stream));
    }
    for (int i = 1; i < stream_count; i++)
        TRY(device_order_streams(device, runner->link, streams[i], origin));
    return OK;
}

static Status enqueue(void *state, CUstream stream) {
    Runner *runner = state;
    if (runner->launch == LAUNCH_DIRECT)
        return issue_calls(runner, stream);
    return BENCH(runner->baseline->workload.device,
                 cuGraphLaunch(runner->is_probed ? runner->probed_graph : runner->graph, stream));
}

static Status capture(Runner *runner, CUgraphExec *out_graph) {
    return device_capture(runner->baseline->workload.device, runner->baseline->streams[0],
                          issue_calls, runner, out_graph);
}

static Status probe(void *state, CUstream stream, double *out_finishes_us) {
    Runner *runner = state;
    const Device *device = runner->baseline->workload.device;
    runner->is_probed = true;
    bool needs_graph = runner->launch == LAUNCH_IN_GRAPH && !runner->probed_graph;
    Status status = needs_graph ? capture(runner, &runner->probed_graph) : OK;
    if (!failed(status))
        status = enqueue(runner, stream);
    runner->is_probed = false;
    TRY(status);
    TRY(DRIVER(device, cuStreamSynchronize(stream)));
    for (int model = 0; model < runner->baseline->plan.source->models.count; model++) {
        float milliseconds = 0;
        TRY(BENCH(device,
                  cuEventElapsedTime(&milliseconds, runner->start, runner->finishes[model])));
        out_finishes_us[model] = 1000.0 * milliseconds;
    }
    return OK;
}

// Rows are released together, and the first to go takes what they share.
static void release(void *state) {
    Baseline *baseline = ((Runner *)state)->baseline;
    baseline->workload.device->calls.cuCtxSynchronize();
    objects_destroy(&baseline->objects);
}

static Status prepare_runner(Runner *runner) {
    const Baseline *baseline = runner->baseline;
    Device *device = baseline->workload.device;
    if (baseline->unusable[runner->launch])
        return FAIL("%s", baseline->unusable[runner->launch]);
    int models = baseline->plan.source->models.count;
    runner->finishes = NEW(baseline->workload.arena, CUevent, models);
    for (int model = 0; model < models; model++)
        TRY(device_new_event(device, true, &runner->finishes[model]));
    TRY(device_new_event(device, true, &runner->start));
    TRY(device_new_event(device, false, &runner->link));
    return runner->launch == LAUNCH_IN_GRAPH ? capture(runner, &runner->graph) : OK;
}

// Such a step is no glue: a program written with the libraries would call them for it.
static bool multiplies(const Program *program, const Step *step) {
    return step->kind == STEP_ATTENTION || step->kind == STEP_MATMUL ||
           step_weight_bytes(program, step);
}

static const char *describe_choices(const Baseline *baseline, Launch launch) {
    int steps[CALL_KIND_COUNT] = {0}, split = 0, own = 0;
    double own_flop = 0, all_flop = 0;
    for (int i = 0; i < baseline->plan.layers.count; i++) {
        const Route *route = baseline->chosen[launch][i].route;
        const PlannedCall *call = route_library_call(route);
        const Step *step = baseline->plan.layers.items[i].step;
        bool is_own = !call && multiplies(baseline->plan.source, step);
        steps[call ? call->kind : CALL_KERNEL] += !is_own;
        own += is_own;
        own_flop += is_own ? step_flop(step) : 0;
        all_flop += step_flop(step);
        split += call && route->calls[route->count - 1].kind == CALL_KERNEL;
    }
    size_t cudnn = baseline->libraries.cudnnGetVersion(),
           cublaslt = baseline->libraries.cublasLtGetVersion();
    Text text = text_new(baseline->workload.arena);
    if (own)
        text_printf(&text,
                    "NOT ALL cuDNN: Weft's own kernels run %d of the %d steps (attention, or "
                    "products in tf32 or fp32), with %.0f%% of the arithmetic; ",
                    own, baseline->plan.layers.count, 100 * own_flop / all_flop);
    text_printf(&text,
                "cuDNN %zu.%zu, cuBLASLt %zu.%zu; steps: %d by cuDNN's graph API, %d by its legacy "
                "convolutions, %d by cuBLASLt (%d of all those with a separate epilogue), %d by "
                "cuDNN's pooling, %d by glue kernels",
                cudnn / 10000, cudnn / 100 % 100, cublaslt / 10000, cublaslt / 100 % 100,
                steps[CALL_GRAPH], steps[CALL_LEGACY], steps[CALL_PRODUCT], split,
                steps[CALL_POOLING], steps[CALL_KERNEL]);
    if (baseline->hurried_layers)
        text_printf(&text,
                    "; %d steps had no time for every compiled engine (raise "
                    "WEFT_CUDNN_TUNING_SECONDS)",
                    baseline->hurried_layers);
    return text.data;
}

static Row make_row(Baseline *baseline, int number, size_t device_bytes) {
    Arena *arena = baseline->workload.arena;
    Runner *runner = NEW(arena, Runner, 1);
    *runner = (Runner){baseline, number & ROW_IS_GRAPH ? LAUNCH_IN_GRAPH : LAUNCH_DIRECT,
                       .has_streams = number & ROW_HAS_STREAMS};
    Status status = prepare_runner(runner);
    if (failed(status)) {
        const char *reason = arena_printf(arena, "%s", status.message);
        status_free(status);
        return (Row){cudnn_row_name(number), .skipped = reason};
    }
    return (Row){cudnn_row_name(number),
                 .note = describe_choices(baseline, runner->launch),
                 .state = runner,
                 .tensors = port_addresses(&baseline->workload, baseline->buffers),
                 .device_bytes = device_bytes,
                 .enqueue = enqueue,
                 .probe = probe,
                 .release = release};
}

void add_baseline_rows(const Workload *workload, const Libraries *libraries, TuningLimits limits,
                       Rows *rows) {
    Baseline *baseline = NEW(workload->arena, Baseline, 1);
    size_t bytes_before = workload->device->allocated_bytes;
    workload->progress("preparing the cuDNN baseline");
    Status status = baseline_load(workload, libraries, baseline);
    if (!failed(status))
        status = baseline_tune(baseline, limits);
    if (failed(status)) {
        objects_destroy(&baseline->objects);
        skip_cudnn_rows(workload, status, rows);
        return;
    }
    size_t device_bytes = workload->device->allocated_bytes - bytes_before;
    for (int number = 0; number < CUDNN_ROW_COUNT; number++)
        PUSH(workload->arena, rows, make_row(baseline, number, device_bytes));
}
