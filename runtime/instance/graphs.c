// A plan of separate kernels, as CUDA graphs. They are built node by node and not captured, since
// any thread that waits for the whole device would spoil a capture.
#include "runtime/instance/state.h"

#include <stdlib.h>

// The lists in Graphs.nodes, each with room for every launch. The first is for a passing graph.
enum { LANE_NODES = 1, PHASE_NODES, WHOLE_NODES, AWAITED_NODES, NODE_LISTS };

typedef struct {
    CUDA_KERNEL_NODE_PARAMS_v1 node;
    void *parameter;
    uint64_t argument[BUNDLE_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
} KernelCall;

static bool apply_patch(const WeftInstance *instance, BundlePatch patch, uint64_t *argument,
                        WeftError *out_error) {
    if (patch.region != PATCH_TENSOR_MAP) {
        argument[patch.word] += patch.region == PATCH_SIGNALS
                                    ? instance->launch.signals
                                    : instance->launch.regions[patch.region];
        return true;
    }
    TensorMapSlot slot;
    memcpy(&slot, &argument[patch.word], sizeof slot);
    if (!weft_driver_encode_map(&instance->resident->driver, &slot, out_error))
        return false;
    memcpy(&argument[patch.word], &slot, sizeof slot);
    return true;
}

static bool prepare_call(const WeftInstance *instance, size_t index, KernelCall *out_call,
                         WeftError *out_error) {
    const Resident *resident = instance->resident;
    const BundleLaunch *launch = &resident->kernels.launches[index];
    memcpy(out_call->argument, resident->kernels.arguments + launch->argument.first,
           launch->argument.count);
    const BundlePatch *patches = resident->kernels.patches + launch->patches.first;
    for (uint32_t i = 0; i < launch->patches.count; i++)
        if (!apply_patch(instance, patches[i], out_call->argument, out_error))
            return false;
    out_call->parameter = out_call->argument;
    out_call->node = (CUDA_KERNEL_NODE_PARAMS_v1){resident->functions[index],
                                                  launch->blocks,
                                                  1,
                                                  1,
                                                  launch->threads,
                                                  1,
                                                  1,
                                                  launch->shared_bytes,
                                                  .kernelParams = &out_call->parameter};
    return true;
}

static bool is_among(const BundleLaunch *launch, uint64_t models, int phase) {
    return models >> launch->model & 1 && (phase == ALL_PHASES || launch->phase == phase);
}

// `previous` is the node before it on its stream, or NULL.
static bool add_launch(const WeftInstance *instance, const Growth *growth, size_t index,
                       CUgraphNode previous, WeftError *out_error) {
    const Resident *resident = instance->resident;
    const BundleLaunch *launch = &resident->kernels.launches[index];
    CUgraphNode *awaited = instance->graphs->nodes + AWAITED_NODES * resident->kernels.count,
                *node = &growth->nodes[index];
    size_t count = 0;
    for (uint32_t i = 0; i < launch->barriers.count; i++) {
        uint32_t other = resident->kernels.barriers[launch->barriers.first + i];
        if (is_among(&resident->kernels.launches[other], growth->models, growth->phase))
            awaited[count++] = growth->nodes[other];
    }
    if (previous)
        awaited[count++] = previous;
    if (!launch->blocks)
        return CALL(resident, "joining a model's branches",
                    cuGraphAddEmptyNode(node, growth->graph, awaited, count));

    // Only a kernel that directly follows one other may start early.
    bool is_early = instance->starts_early && count == 1;
    KernelCall call;
    const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                   .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    return prepare_call(instance, index, &call, out_error) &&
           CALL(resident, "adding a kernel to a graph",
                cuGraphAddKernelNode(node, growth->graph, count ? awaited : growth->roots,
                                     count ? count - is_early : growth->root_count, &call.node)) &&
           (!is_early || CALL(resident, "letting a kernel start early",
                              cuGraphAddDependencies_v2(growth->graph, awaited, node, &early, 1)));
}

bool weft_graph_grow(const WeftInstance *instance, Growth *growth, WeftError *out_error) {
    const Resident *resident = instance->resident;
    CUgraphNode latest = NULL;
    for (size_t i = 0; i < resident->kernels.count; i++) {
        uint32_t model = resident->kernels.launches[i].model;
        if (!is_among(&resident->kernels.launches[i], growth->models, growth->phase))
            continue;
        CUgraphNode previous = resident->target->flags & TARGET_HAS_NO_STREAMS ? NULL
                               : has_one_stream(resident)                      ? latest
                                                          : growth->lasts[model];
        if (!add_launch(instance, growth, i, previous, out_error))
            return false;
        latest = growth->lasts[model] = growth->nodes[i];
    }
    return true;
}

bool weft_graph_begin(const Resident *resident, KernelGraph *graph, WeftError *out_error) {
    CUgraph made;
    if (!CALL(resident, "creating a graph", cuGraphCreate(&made, 0)))
        return false;
    graph->graph = made;
    return true;
}

bool weft_graph_finish(const Resident *resident, KernelGraph *graph, WeftError *out_error) {
    CUgraphExec made;
    if (!CALL(resident, "instantiating a graph",
              cuGraphInstantiateWithFlags(&made, graph->graph, 0)))
        return false;
    graph->executable = made;
    return true;
}

void weft_graph_destroy(const Resident *resident, const KernelGraph *graph) {
    if (graph->executable)
        resident->driver.cuGraphExecDestroy(graph->executable);
    if (graph->graph)
        resident->driver.cuGraphDestroy(graph->graph);
}

static bool build(const WeftInstance *instance, uint64_t models, int phase, int list,
                  KernelGraph *graph, WeftError *out_error) {
    CUgraphNode *nodes = instance->graphs->nodes + (size_t)list * instance->resident->kernels.count;
    *graph = (KernelGraph){.models = models, .phase = phase, .nodes = nodes};
    return weft_graph_begin(instance->resident, graph, out_error) &&
           weft_graph_grow(instance, &(Growth){graph->graph, models, phase, .nodes = nodes},
                           out_error) &&
           weft_graph_finish(instance->resident, graph, out_error);
}

static int phase_count(const Resident *resident, size_t model) {
    const WeftModel *facts = weft_bundle_model(resident->bundle, (int)model);
    return facts && facts->every > 1 ? facts->every : 0;
}

static bool has_kernels(const Resident *resident, size_t model, int phase) {
    for (size_t i = 0; i < resident->kernels.count; i++)
        if (is_among(&resident->kernels.launches[i], WEFT_MODEL(model), phase))
            return true;
    return false;
}

static bool build_phases(const WeftInstance *instance, size_t model, WeftError *out_error) {
    Lane *lane = &instance->graphs->lanes[model];
    int count = phase_count(instance->resident, model);
    if (count && !(lane->phases = calloc((size_t)count, sizeof *lane->phases)))
        return weft_fail_as(out_error, WEFT_ERROR_OUT_OF_MEMORY, "out of host memory");
    for (int phase = 0; phase < count; phase++)
        if (has_kernels(instance->resident, model, phase) &&
            !build(instance, WEFT_MODEL(model), phase, PHASE_NODES, &lane->phases[phase],
                   out_error))
            return false;
    return true;
}

bool weft_graphs_create(WeftInstance *instance, WeftError *out_error) {
    const Resident *resident = instance->resident;
    size_t count = resident->kernels.count, model_count = resident->bundle->model_count;
    Graphs *graphs = instance->graphs =
        calloc(1, sizeof *graphs + NODE_LISTS * count * sizeof(CUgraphNode));
    if (!graphs)
        return weft_fail_as(out_error, WEFT_ERROR_OUT_OF_MEMORY, "out of host memory");
    for (size_t model = 0; model < model_count; model++) {
        Lane *lane = &graphs->lanes[model];
        if (!build(instance, WEFT_MODEL(model), ALL_PHASES, LANE_NODES, &lane->graph, out_error) ||
            !build_phases(instance, model, out_error) ||
            !weft_event_create(resident, CU_EVENT_DISABLE_TIMING, &lane->done, out_error) ||
            (model && !weft_stream_create(resident, &lane->stream, out_error)))
            return false;
    }
    return model_count < 2 ||
           (weft_event_create(resident, CU_EVENT_DISABLE_TIMING, &graphs->fork, out_error) &&
            build(instance, all_models(resident->bundle), ALL_PHASES, WHOLE_NODES, &graphs->whole,
                  out_error));
}

static void await_lanes(const WeftInstance *instance) {
    for (const Lane *lane = instance->graphs->lanes;
         lane < instance->graphs->lanes + WEFT_MAX_MODELS; lane++)
        if (lane->stream)
            instance->resident->driver.cuStreamSynchronize(lane->stream);
}

void weft_graphs_destroy(WeftInstance *instance) {
    const Resident *resident = instance->resident;
    const Graphs *graphs = instance->graphs;
    await_lanes(instance);
    for (const Lane *lane = graphs->lanes; lane < graphs->lanes + WEFT_MAX_MODELS; lane++) {
        weft_graph_destroy(resident, &lane->graph);
        for (int i = 0; lane->phases && i < phase_count(resident, (size_t)(lane - graphs->lanes));
             i++)
            weft_graph_destroy(resident, &lane->phases[i]);
        free(lane->phases);
        if (lane->done)
            resident->driver.cuEventDestroy_v2(lane->done);
        if (lane->stream)
            resident->driver.cuStreamDestroy_v2(lane->stream);
    }
    weft_graph_destroy(resident, &graphs->whole);
    if (graphs->fork)
        resident->driver.cuEventDestroy_v2(graphs->fork);
    free(instance->graphs);
    instance->graphs = NULL;
}

bool weft_can_start_early(const WeftInstance *instance) {
    const Resident *resident = instance->resident;
    return resident->target->flags & TARGET_IS_SEPARATE && resident->target->architecture >= 90 &&
           resident->driver.cuGraphAddDependencies_v2;
}

void weft_graphs_note_move(WeftInstance *instance, size_t tensor) {
    const WeftBundle *bundle = instance->resident->bundle;
    Graphs *graphs = instance->graphs;
    graphs->has_moved[bundle->records[tensor].region] = true;
    graphs->whole.stale |= bundle->tensors[tensor].models;
    for (uint64_t rest = bundle->tensors[tensor].models; rest; rest &= rest - 1) {
        size_t model = (size_t)__builtin_ctzll(rest);
        graphs->lanes[model].graph.stale = WEFT_MODEL(model);
        for (int i = 0; i < phase_count(instance->resident, model); i++)
            graphs->lanes[model].phases[i].stale = WEFT_MODEL(model);
    }
}

static bool uses_moved_tensor(const WeftInstance *instance, const BundleLaunch *launch) {
    const BundlePatch *patches = instance->resident->kernels.patches + launch->patches.first;
    for (uint32_t i = 0; i < launch->patches.count; i++)
        if (patches[i].region < MAX_REGIONS && instance->graphs->has_moved[patches[i].region])
            return true;
    return false;
}

// A tensor that has moved costs a call for each kernel that reads or writes it.
static bool launch_graph(const WeftInstance *instance, KernelGraph *graph, CUstream stream,
                         WeftError *out_error) {
    const Resident *resident = instance->resident;
    for (size_t i = 0; graph->stale && i < resident->kernels.count; i++) {
        const BundleLaunch *launch = &resident->kernels.launches[i];
        if (!is_among(launch, graph->stale, graph->phase) || !uses_moved_tensor(instance, launch))
            continue;
        KernelCall call;
        if (!prepare_call(instance, i, &call, out_error) ||
            !CALL(resident, "giving a kernel its new addresses",
                  cuGraphExecKernelNodeSetParams(graph->executable, graph->nodes[i], &call.node)))
            return false;
    }
    graph->stale = 0;
    return CALL(resident, "launching the kernels", cuGraphLaunch(graph->executable, stream));
}

// The model's part of this run, once the models that feed it are done.
static bool launch_lane(const WeftInstance *instance, size_t model, CUstream stream,
                        WeftError *out_error) {
    const Resident *resident = instance->resident;
    Lane *lanes = instance->graphs->lanes;
    int phase = instance->paces[model].phase;
    for (uint64_t rest = resident->bundle->roles[model].feeders; rest && !has_one_stream(resident);
         rest &= rest - 1)
        if (!CALL(resident, "following another model",
                  cuStreamWaitEvent(stream, lanes[__builtin_ctzll(rest)].done, 0)))
            return false;
    if (phase == ALL_PHASES)
        return launch_graph(instance, &lanes[model].graph, stream, out_error);
    return phase == phase_count(resident, model) || !lanes[model].phases[phase].executable ||
           launch_graph(instance, &lanes[model].phases[phase], stream, out_error);
}

// The first model takes `stream` itself, and the others fork from it and join it.
static bool launch_lanes(const WeftInstance *instance, CUstream stream, WeftError *out_error) {
    const Resident *resident = instance->resident;
    Graphs *graphs = instance->graphs;
    uint64_t models = instance->launch.models;
    uint64_t forked = has_one_stream(resident) ? 0 : models & (models - 1);
    uint64_t marked = forked | instance->launch.watched;
    for (uint64_t rest = forked; rest; rest &= rest - 1)
        marked |= resident->bundle->roles[__builtin_ctzll(rest)].feeders;
    if (forked && !CALL(resident, "forking a stream", cuEventRecord(graphs->fork, stream)))
        return false;
    for (; models; models &= models - 1) {
        size_t model = (size_t)__builtin_ctzll(models);
        const Lane *lane = &graphs->lanes[model];
        CUstream own = forked >> model & 1 ? lane->stream : stream;
        if ((own != stream &&
             !CALL(resident, "forking a stream", cuStreamWaitEvent(own, graphs->fork, 0))) ||
            !launch_lane(instance, model, own, out_error) ||
            (graphs->laps &&
             !CALL(resident, "adding a probe", cuEventRecord(graphs->laps[model], own))) ||
            (marked >> model & 1 &&
             !CALL(resident, "marking a model's end", cuEventRecord(lane->done, own))))
            return false;
    }
    for (; forked; forked &= forked - 1)
        if (!CALL(resident, "joining a stream",
                  cuStreamWaitEvent(stream, graphs->lanes[__builtin_ctzll(forked)].done, 0)))
            return false;
    return true;
}

// A graph cannot be launched into a capture, so the kernels become nodes of the caller's.
static bool join_capture(const WeftInstance *instance, Growth *growth, CUstream stream,
                         WeftError *out_error) {
    if (!weft_graph_grow(instance, growth, out_error))
        return false;
    size_t count = 0;
    for (size_t model = 0; model < WEFT_MAX_MODELS; model++)
        if (growth->lasts[model])
            growth->lasts[count++] = growth->lasts[model];
    return !count || CALL(instance->resident, "adding the kernels to the capture",
                          cuStreamUpdateCaptureDependencies(stream, growth->lasts, count,
                                                            CU_STREAM_SET_CAPTURE_DEPENDENCIES));
}

static bool runs_whole(const WeftInstance *instance) {
    for (size_t model = 0; model < instance->resident->bundle->model_count; model++)
        if (instance->paces[model].phase != ALL_PHASES)
            return false;
    return true;
}

bool weft_graphs_launch(WeftInstance *instance, CUstream stream, WeftError *out_error) {
    Graphs *graphs = instance->graphs;
    CUstreamCaptureStatus status;
    Growth growth = {
        .models = instance->launch.models, .phase = ALL_PHASES, .nodes = graphs->nodes};
    if (!CALL(instance->resident, "asking about the stream",
              cuStreamGetCaptureInfo_v2(stream, &status, NULL, &growth.graph, &growth.roots,
                                        &growth.root_count)))
        return false;
    if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return join_capture(instance, &growth, stream, out_error);
    if (graphs->whole.executable && growth.models == graphs->whole.models &&
        !instance->launch.watched && runs_whole(instance))
        return launch_graph(instance, &graphs->whole, stream, out_error);
    if (launch_lanes(instance, stream, out_error))
        return true;
    await_lanes(instance); // some may be running that `stream` has not joined
    return false;
}

bool weft_graphs_await(const WeftInstance *instance, uint64_t models, WeftError *out_error) {
    for (; models; models &= models - 1)
        if (!CALL(instance->resident, "running the kernels",
                  cuEventSynchronize(instance->graphs->lanes[__builtin_ctzll(models)].done)))
            return false;
    return true;
}
