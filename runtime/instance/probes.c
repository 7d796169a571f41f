// How long a run and its parts take, and what changes that, for Weft's own tools.
#include "runtime/instance/state.h"

// One for each model's end, and the last for the start.
typedef struct {
    CUevent events[WEFT_MAX_MODELS + 1];
    size_t count;
} Stopwatch;

static bool stopwatch_create(const Resident *resident, size_t laps, Stopwatch *watch,
                             WeftError *out_error) {
    if (!weft_driver_has_graphs(&resident->driver, out_error))
        return false;
    for (; watch->count <= laps; watch->count++)
        if (!weft_event_create(resident, CU_EVENT_DEFAULT, &watch->events[watch->count], out_error))
            return false;
    return true;
}

static bool stopwatch_read(const WeftInstance *instance, const Stopwatch *watch,
                           double *out_laps_us, WeftError *out_error) {
    if (!CALL(instance->resident, "running the models", cuStreamSynchronize(instance->stream)))
        return false;
    for (size_t lap = 0; lap + 1 < watch->count; lap++) {
        float milliseconds;
        if (!CALL(instance->resident, "reading the clock",
                  cuEventElapsedTime(&milliseconds, watch->events[watch->count - 1],
                                     watch->events[lap])))
            return false;
        out_laps_us[lap] = 1000.0 * milliseconds;
    }
    return true;
}

static void stopwatch_destroy(const Resident *resident, const Stopwatch *watch) {
    for (size_t i = 0; i < watch->count; i++)
        resident->driver.cuEventDestroy_v2(watch->events[i]);
}

static bool build_probed_graph(const WeftInstance *instance, const Stopwatch *watch,
                               KernelGraph *graph, WeftError *out_error) {
    const Resident *resident = instance->resident;
    CUgraphNode start, end;
    if (!weft_graph_begin(resident, graph, out_error) ||
        !CALL(resident, "adding a probe",
              cuGraphAddEventRecordNode(&start, graph->graph, NULL, 0,
                                        watch->events[watch->count - 1])))
        return false;
    Growth growth = {graph->graph,
                     all_models(resident->bundle),
                     ALL_PHASES,
                     &start,
                     1,
                     .nodes = instance->graphs->nodes};
    if (!weft_graph_grow(instance, &growth, out_error))
        return false;
    for (size_t model = 0; model < resident->bundle->model_count; model++)
        if (!CALL(resident, "adding a probe",
                  cuGraphAddEventRecordNode(&end, graph->graph,
                                            growth.lasts[model] ? &growth.lasts[model] : &start, 1,
                                            watch->events[model])))
            return false;
    return weft_graph_finish(resident, graph, out_error);
}

static bool probe_kernels(WeftInstance *instance, double *out_finishes_us, WeftError *out_error) {
    const Resident *resident = instance->resident;
    Stopwatch watch = {0};
    KernelGraph graph = {0};
    instance->launch.models = all_models(resident->bundle);
    bool has_run = stopwatch_create(resident, resident->bundle->model_count, &watch, out_error) &&
                   build_probed_graph(instance, &watch, &graph, out_error) &&
                   weft_order_begin(instance, own_queue(instance), out_error) &&
                   weft_pipeline_advance(instance, own_queue(instance), out_error) &&
                   CALL(resident, "launching the kernels",
                        cuGraphLaunch(graph.executable, instance->stream)) &&
                   weft_pipeline_remember(instance, instance->stream, out_error) &&
                   stopwatch_read(instance, &watch, out_finishes_us, out_error);
    weft_graph_destroy(resident, &graph);
    stopwatch_destroy(resident, &watch);
    return has_run;
}

// Slow models take the lanes, so those are probed as they run.
static bool probe_lanes(WeftInstance *instance, double *out_finishes_us, WeftError *out_error) {
    const Resident *resident = instance->resident;
    size_t models = resident->bundle->model_count;
    Stopwatch watch = {0};
    instance->graphs->laps = watch.events;
    bool has_run = stopwatch_create(resident, models, &watch, out_error) &&
                   weft_order_begin(instance, own_queue(instance), out_error) &&
                   CALL(resident, "starting the clock",
                        cuEventRecord(watch.events[models], instance->stream)) &&
                   weft_start(instance, WEFT_ALL_MODELS, WEFT_ALL_MODELS, out_error) &&
                   weft_wait(instance, WEFT_ALL_MODELS, out_error) &&
                   stopwatch_read(instance, &watch, out_finishes_us, out_error);
    instance->graphs->laps = NULL;
    stopwatch_destroy(resident, &watch);
    return has_run;
}

bool weft_run_probed(WeftInstance *instance, double *out_finishes_us, WeftError *out_error) {
    bool is_slow = weft_longest_period(instance->resident->bundle) > 1;
    if (instance->graphs)
        return IN_CONTEXT(instance->resident, (is_slow ? probe_lanes : probe_kernels)(
                                                  instance, out_finishes_us, out_error));
    Control control;
    instance->launch.notes_times = true;
    bool has_run = weft_run(instance, WEFT_ALL_MODELS, out_error);
    instance->launch.notes_times = false;
    instance->needs_reset = true;
    if (!has_run || !IN_CONTEXT(instance->resident,
                                weft_read_back(instance, &control, instance->own[REGION_CONTROL],
                                               STATUS_BYTES, out_error) &&
                                    weft_counters_reset(instance, out_error)))
        return false;
    for (size_t model = 0; model < instance->resident->bundle->model_count; model++)
        out_finishes_us[model] =
            (double)(control.finishes_ns[model] - ~control.inverted_start_ns) / 1000;
    return true;
}

static bool time_run(WeftInstance *instance, double *out_us, WeftError *out_error) {
    const Resident *resident = instance->resident;
    CUstream stream = instance->stream;
    Stopwatch watch = {0};
    bool has_run = stopwatch_create(resident, 1, &watch, out_error) &&
                   weft_enqueue(instance, WEFT_ALL_MODELS, stream, out_error) &&
                   CALL(resident, "starting the clock", cuEventRecord(watch.events[1], stream)) &&
                   weft_enqueue(instance, WEFT_ALL_MODELS, stream, out_error) &&
                   CALL(resident, "stopping the clock", cuEventRecord(watch.events[0], stream)) &&
                   stopwatch_read(instance, &watch, out_us, out_error);
    stopwatch_destroy(resident, &watch);
    return has_run && weft_check(instance, out_error);
}

bool weft_run_timed(WeftInstance *instance, double *out_us, WeftError *out_error) {
    return IN_CONTEXT(instance->resident, time_run(instance, out_us, out_error));
}

bool weft_read_timeline(WeftInstance *instance, TaskTimes *out_times, WeftError *out_error) {
    const Resident *resident = instance->resident;
    size_t bytes = resident->target->task_count * sizeof *out_times;
    size_t end = resident->regions[REGION_CONTROL].bytes;
    if (end < sizeof(Control) + bytes)
        return weft_fail(out_error, "the bundle is not a profiling build");
    CUdeviceptr timeline = instance->own[REGION_CONTROL] + end - bytes;
    return IN_CONTEXT(resident, weft_read_back(instance, out_times, timeline, bytes, out_error));
}

bool weft_starts_early(const WeftInstance *instance) {
    return instance->starts_early;
}

static bool rebuild_graphs(WeftInstance *instance, WeftError *out_error) {
    weft_graphs_destroy(instance);
    return weft_graphs_create(instance, out_error);
}

bool weft_set_early_start(WeftInstance *instance, bool starts_early, WeftError *out_error) {
    if (starts_early == instance->starts_early)
        return true;
    if (!weft_can_start_early(instance))
        return weft_fail(out_error, "these kernels, or this driver, cannot start early");
    instance->starts_early = starts_early;
    return IN_CONTEXT(instance->resident, rebuild_graphs(instance, out_error));
}
