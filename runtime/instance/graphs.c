// A plan of separate kernels, as CUDA graphs. They are built node by node and not captured, since
// any thread that waits for the whole device would spoil a capture.
#include "runtime/instance/state.h"

#include <stdlib.h>

// The lists in Graphs.nodes, each with room for every launch. The first is for a passing graph.
enum { LANE_NODES = 1, WHOLE_NODES, AWAITED_NODES, NODE_LISTS };

typedef struct {
    CUDA_KERNEL_NODE_PARAMS_v1 node;
    void *parameter;
    uint64_t argument[BUNDLE_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
} KernelCall;

static void prepare_call(const WeftInstance *instance, size_t index, KernelCall *out_call) {
    const Resident *resident = instance->resident;
    const BundleLaunch *launch = &resident->kernels.launches[index];
    memcpy(out_call->argument, resident->kernels.arguments + launch->argument.first,
           launch->argument.count);
    const BundlePatch *patches = resident->kernels.patches + launch->patches.first;
    for (uint32_t i = 0; i < launch->patches.count; i++)
        out_call->argument[patches[i].word] += patches[i].region == PATCH_SIGNALS
                                                   ? instance->launch.signals
                                                   : instance->launch.regions[patches[i].region];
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
        if (growth->models >> resident->kernels.launches[other].model & 1)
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
    prepare_call(instance, index, &call);
    const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                   .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    return CALL(resident, "adding a kernel to a graph",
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
        if (!(growth->models >> model & 1))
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

static bool build(const WeftInstance *instance, uint64_t models, CUgraphNode *nodes,
                  KernelGraph *graph, WeftError *out_error) {
    *graph = (KernelGraph){.models = models, .nodes = nodes};
    return weft_graph_begin(instance->resident, graph, out_error) &&
           weft_graph_grow(instance, &(Growth){graph->graph, models, .nodes = nodes}, out_error) &&
           weft_graph_finish(instance->resident, graph, out_error);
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
        if (!build(instance, WEFT_MODEL(model), graphs->nodes + LANE_NODES * count, &lane->graph,
                   out_error) ||
            !weft_event_create(resident, CU_EVENT_DISABLE_TIMING, &lane->done, out_error) ||
            (model && !weft_stream_create(resident, &lane->stream, out_error)))
            return false;
    }
    return model_count < 2 ||
           (weft_event_create(resident, CU_EVENT_DISABLE_TIMING, &graphs->fork, out_error) &&
            build(instance, all_models(resident->bundle), graphs->nodes + WHOLE_NODES * count,
                  &graphs->whole, out_error));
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

void weft_graphs_note_move(WeftInstance *instance, const BundleTensor *tensor) {
    Graphs *graphs = instance->graphs;
    graphs->has_moved[tensor->region] = true;
    graphs->whole.stale |= WEFT_MODEL(tensor->model);
    graphs->lanes[tensor->model].graph.stale |= WEFT_MODEL(tensor->model);
}

static bool uses_moved_tensor(const WeftInstance *instance, const BundleLaunch *launch) {
    const BundlePatch *patches = instance->resident->kernels.patches + launch->patches.first;
    for (uint32_t i = 0; i < launch->patches.count; i++)
        if (patches[i].region != PATCH_SIGNALS && instance->graphs->has_moved[patches[i].region])
            return true;
    return false;
}

// A tensor that has moved costs a call for each kernel that reads or writes it.
static bool launch_graph(const WeftInstance *instance, KernelGraph *graph, CUstream stream,
                         WeftError *out_error) {
    const Resident *resident = instance->resident;
    for (size_t i = 0; graph->stale && i < resident->kernels.count; i++) {
        const BundleLaunch *launch = &resident->kernels.launches[i];
        if (!(graph->stale >> launch->model & 1) || !uses_moved_tensor(instance, launch))
            continue;
        KernelCall call;
        prepare_call(instance, i, &call);
        if (!CALL(resident, "giving a kernel its new addresses",
                  cuGraphExecKernelNodeSetParams(graph->executable, graph->nodes[i], &call.node)))
            return false;
    }
    graph->stale = 0;
    return CALL(resident, "launching the kernels", cuGraphLaunch(graph->executable, stream));
}

// The first model takes `stream` itself, and the others fork from it and join it.
static bool launch_lanes(const WeftInstance *instance, CUstream stream, WeftError *out_error) {
    const Resident *resident = instance->resident;
    Graphs *graphs = instance->graphs;
    uint64_t models = instance->launch.models;
    uint64_t forked = has_one_stream(resident) ? 0 : models & (models - 1);
    if (forked && !CALL(resident, "forking a stream", cuEventRecord(graphs->fork, stream)))
        return false;
    for (; models; models &= models - 1) {
        int model = __builtin_ctzll(models);
        Lane *lane = &graphs->lanes[model];
        CUstream own = forked >> model & 1 ? lane->stream : stream;
        if ((own != stream &&
             !CALL(resident, "forking a stream", cuStreamWaitEvent(own, graphs->fork, 0))) ||
            !launch_graph(instance, &lane->graph, own, out_error) ||
            ((forked | instance->launch.watched) >> model & 1 &&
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

bool weft_graphs_launch(WeftInstance *instance, CUstream stream, WeftError *out_error) {
    Graphs *graphs = instance->graphs;
    CUstreamCaptureStatus status;
    Growth growth = {.models = instance->launch.models, .nodes = graphs->nodes};
    if (!CALL(instance->resident, "asking about the stream",
              cuStreamGetCaptureInfo_v2(stream, &status, NULL, &growth.graph, &growth.roots,
                                        &growth.root_count)))
        return false;
    if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return join_capture(instance, &growth, stream, out_error);
    if (graphs->whole.executable && growth.models == graphs->whole.models &&
        !instance->launch.watched)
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
