// Graphs that are built node by node, by themselves or inside a capture.
#include "emulator/driver/driver.h"

// The header renames these, or leaves them out, in favour of versions that older drivers lack.
#undef cuGraphAddKernelNode
#undef cuGraphExecKernelNodeSetParams
#undef cuStreamUpdateCaptureDependencies
// NOLINTBEGIN(readability-redundant-declaration)
CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                              const CUgraphNode *dependencies, size_t numDependencies,
                              const CUDA_KERNEL_NODE_PARAMS_v1 *nodeParams);
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *nodeParams);
CUresult cuStreamGetCaptureInfo_v2(CUstream hStream, CUstreamCaptureStatus *captureStatus_out,
                                   cuuint64_t *id_out, CUgraph *graph_out,
                                   const CUgraphNode **dependencies_out,
                                   size_t *numDependencies_out);
CUresult cuStreamUpdateCaptureDependencies(CUstream hStream, CUgraphNode *dependencies,
                                           size_t numDependencies, unsigned flags);
// NOLINTEND(readability-redundant-declaration)

#if CUDA_VERSION < 12030
typedef struct {
    unsigned char from_port, to_port, type, reserved[5];
} CUgraphEdgeData;
enum { CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC = 1, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC = 1 };
CUresult cuGraphAddDependencies_v2(CUgraph hGraph, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *edgeData, size_t numDependencies);
#endif

// A node's handle is its graph's serial number above its own place.
static CUgraphNode node_at(const WorkGraph *graph, int index) {
    return (CUgraphNode)((uintptr_t)graph->serial << 32 | (uint32_t)index);
}

static CUresult find_node(const WorkGraph *graph, CUgraphNode node, int *out_index) {
    *out_index = (int)((uintptr_t)node & INT32_MAX);
    return *out_index < graph->work.count && node == node_at(graph, *out_index)
               ? CUDA_SUCCESS
               : refuse(CUDA_ERROR_INVALID_VALUE, "the node is not one of this graph's");
}

static CUresult add_dependency(WorkGraph *graph, CUgraphNode node, Ints *after) {
    int index;
    CHECK(find_node(graph, node, &index));
    FOR_EACH (int, known, *after)
        if (*known == index)
            return refuse(CUDA_ERROR_INVALID_VALUE, "a dependency is given twice");
    PUSH(&graph->arena, after, index);
    return CUDA_SUCCESS;
}

static CUresult find_nodes(WorkGraph *graph, const CUgraphNode *nodes, size_t count,
                           Ints *out_indices) {
    *out_indices = (Ints){0};
    for (size_t i = 0; i < count; i++) {
        CHECK_NOT_NULL(nodes);
        CHECK(add_dependency(graph, nodes[i], out_indices));
    }
    return CUDA_SUCCESS;
}

static CUresult check_open_graph(CUcontext context, CUgraph graph) {
    FOR_EACH (void *, capture, context->handles[HANDLE_CAPTURE])
        if (*capture == graph)
            return CUDA_SUCCESS;
    return handle_check(context, HANDLE_GRAPH, graph);
}

static CUresult create(CUcontext context, unsigned flags, CUgraph *out_graph) {
    CHECK_NOT_NULL(out_graph);
    if (flags)
        return refuse(CUDA_ERROR_INVALID_VALUE, "a graph is created with no flags");
    WorkGraph *graph = handle_new(context, HANDLE_GRAPH, sizeof *graph);
    graph->serial = ++context->graphs_made;
    *out_graph = (CUgraph)graph;
    return CUDA_SUCCESS;
}

static CUresult add_node(WorkGraph *graph, const Work *work, const CUgraphNode *dependencies,
                         size_t count, CUgraphNode *out_node) {
    Ints after;
    CHECK_NOT_NULL(out_node);
    CHECK(find_nodes(graph, dependencies, count, &after));
    *out_node = node_at(graph, graph_add(graph, work, after).items[0]);
    return CUDA_SUCCESS;
}

static CUresult kernel_work(CUcontext context, const CUDA_KERNEL_NODE_PARAMS_v1 *it, Arena *arena,
                            Work *out_work) {
    CHECK_NOT_NULL(it);
    *out_work = (Work){WORK_KERNEL, .kernel = it->func,
                       .plan = {.grid = {it->gridDimX, it->gridDimY, it->gridDimZ},
                                .block = {it->blockDimX, it->blockDimY, it->blockDimZ},
                                .dynamic_shared_bytes = it->sharedMemBytes}};
    return kernel_prepare(context, out_work, it->kernelParams, it->extra, arena);
}

static CUresult add_kernel(CUcontext context, CUgraph graph, const CUgraphNode *dependencies,
                           size_t count, const CUDA_KERNEL_NODE_PARAMS_v1 *parameters,
                           CUgraphNode *out_node) {
    CHECK(check_open_graph(context, graph));
    Arena scratch = {0};
    Work work;
    CUresult result = kernel_work(context, parameters, &scratch, &work);
    if (!result)
        result = add_node((WorkGraph *)graph, &work, dependencies, count, out_node);
    arena_free(&scratch);
    return result;
}

static CUresult add_record(CUcontext context, CUgraph graph, const CUgraphNode *dependencies,
                           size_t count, CUevent event, CUgraphNode *out_node) {
    CHECK(check_open_graph(context, graph));
    CHECK(check_event(context, event));
    return add_node((WorkGraph *)graph, &(Work){WORK_EVENT, .event = event}, dependencies, count,
                    out_node);
}

static CUresult add_empty(CUcontext context, CUgraph graph, const CUgraphNode *dependencies,
                          size_t count, CUgraphNode *out_node) {
    CHECK(check_open_graph(context, graph));
    return add_node((WorkGraph *)graph, &(Work){.kind = WORK_NOTHING}, dependencies, count,
                    out_node);
}

static CUresult add_edge(CUcontext context, WorkGraph *graph, CUgraphNode from, CUgraphNode to,
                         CUgraphEdgeData data) {
    int before, after;
    CHECK(find_node(graph, from, &before));
    CHECK(find_node(graph, to, &after));
    Work *work = &graph->work.items[after];
    bool is_programmatic = data.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    if (is_programmatic &&
        (work->kind != WORK_KERNEL || graph->work.items[before].kind != WORK_KERNEL))
        return refuse(CUDA_ERROR_INVALID_VALUE, "a programmatic dependency joins two kernels");
    if (before >= after || data.to_port || (data.type && !is_programmatic) ||
        data.from_port != (is_programmatic ? CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC : 0))
        return refuse(CUDA_ERROR_NOT_SUPPORTED,
                      "the virtual GPU has only plain and programmatic dependencies, each on a "
                      "node that was added earlier");
    CHECK(add_dependency(graph, from, &work->after));
    work->starts_early |= is_programmatic && context->gpu.architecture >= 90;
    return CUDA_SUCCESS;
}

static CUresult add_edges(CUcontext context, CUgraph graph, const CUgraphNode *from,
                          const CUgraphNode *to, const CUgraphEdgeData *data, size_t count) {
    CHECK(check_open_graph(context, graph));
    for (size_t i = 0; i < count; i++) {
        CHECK_NOT_NULL(from);
        CHECK_NOT_NULL(to);
        CHECK(add_edge(context, (WorkGraph *)graph, from[i], to[i],
                       data ? data[i] : (CUgraphEdgeData){0}));
    }
    return CUDA_SUCCESS;
}

// The parameters take the old ones' place where they can, since this may happen for every frame.
static void replace_kernel(WorkGraph *graph, Work *node, const Work *work) {
    uint8_t *room = node->plan.parameter_bytes >= work->plan.parameter_bytes
                        ? node->plan.parameters
                        : NEW(&graph->arena, uint8_t, work->plan.parameter_bytes);
    node->kernel = work->kernel;
    node->plan = work->plan;
    node->plan.parameters = memcpy(room, work->plan.parameters, work->plan.parameter_bytes);
}

static CUresult set_kernel(CUcontext context, CUgraphExec executable, CUgraphNode node,
                           const CUDA_KERNEL_NODE_PARAMS_v1 *parameters) {
    CHECK(handle_check(context, HANDLE_EXECUTABLE, executable));
    WorkGraph *graph = (WorkGraph *)executable;
    int index;
    CHECK(find_node(graph, node, &index));
    if (graph->work.items[index].kind != WORK_KERNEL)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the node is not a kernel");
    bool has_original = false;
    FOR_EACH (void *, original, context->handles[HANDLE_GRAPH])
        has_original |= ((WorkGraph *)*original)->serial == graph->serial;
    if (!has_original)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the node has been destroyed with its graph");
    Arena scratch = {0};
    Work work;
    CUresult result = kernel_work(context, parameters, &scratch, &work);
    if (!result)
        replace_kernel(graph, &graph->work.items[index], &work);
    arena_free(&scratch);
    return result;
}

static CUresult describe_capture(CUcontext context, CUstream stream,
                                 CUstreamCaptureStatus *out_status, cuuint64_t *out_id,
                                 CUgraph *out_graph, const CUgraphNode **out_nodes,
                                 size_t *out_count) {
    CHECK_NOT_NULL(out_status);
    CUresult result = use_stream(context, &stream);
    if (result && result != CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        return result;
    Capture *capture = stream->frontier.capture;
    *out_status = result    ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                  : capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                            : CU_STREAM_CAPTURE_STATUS_NONE;
    if (result || !capture)
        return CUDA_SUCCESS;
    Ints latest = stream->frontier.latest;
    CUgraphNode *nodes = NEW(&capture->graph.arena, CUgraphNode, latest.count);
    for (int i = 0; i < latest.count; i++)
        nodes[i] = node_at(&capture->graph, latest.items[i]);
    if (out_id)
        *out_id = capture->graph.serial;
    if (out_graph)
        *out_graph = (CUgraph)capture;
    if (out_nodes)
        *out_nodes = nodes;
    if (out_count)
        *out_count = (size_t)latest.count;
    return CUDA_SUCCESS;
}

static CUresult move_frontier(CUcontext context, CUstream stream, const CUgraphNode *nodes,
                              size_t count, unsigned flags) {
    CHECK(use_stream(context, &stream));
    Frontier *frontier = &stream->frontier;
    if (!frontier->capture)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    if (flags > CU_STREAM_SET_CAPTURE_DEPENDENCIES)
        return refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags 0x%x for dependencies", flags);
    Ints given;
    CHECK(find_nodes(&frontier->capture->graph, nodes, count, &given));
    frontier->latest =
        flags ? given : graph_join(&frontier->capture->graph, frontier->latest, given);
    return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *phGraph, unsigned int flags) {
    IN_CONTEXT(create(context, flags, phGraph));
}

CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                              const CUgraphNode *dependencies, size_t numDependencies,
                              const CUDA_KERNEL_NODE_PARAMS_v1 *nodeParams) {
    IN_CONTEXT(add_kernel(context, hGraph, dependencies, numDependencies, nodeParams, phGraphNode));
}

CUresult cuGraphAddEmptyNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                             const CUgraphNode *dependencies, size_t numDependencies) {
    IN_CONTEXT(add_empty(context, hGraph, dependencies, numDependencies, phGraphNode));
}

CUresult cuGraphAddEventRecordNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                                   const CUgraphNode *dependencies, size_t numDependencies,
                                   CUevent event) {
    IN_CONTEXT(add_record(context, hGraph, dependencies, numDependencies, event, phGraphNode));
}

CUresult cuGraphAddDependencies_v2(CUgraph hGraph, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *edgeData, size_t numDependencies) {
    IN_CONTEXT(add_edges(context, hGraph, from, to, edgeData, numDependencies));
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *nodeParams) {
    IN_CONTEXT(set_kernel(context, hGraphExec, hNode, nodeParams));
}

CUresult cuStreamGetCaptureInfo_v2(CUstream hStream, CUstreamCaptureStatus *captureStatus_out,
                                   cuuint64_t *id_out, CUgraph *graph_out,
                                   const CUgraphNode **dependencies_out,
                                   size_t *numDependencies_out) {
    IN_CONTEXT(describe_capture(context, hStream, captureStatus_out, id_out, graph_out,
                                dependencies_out, numDependencies_out));
}

// NOLINTNEXTLINE(readability-non-const-parameter): the driver's own signature
CUresult cuStreamUpdateCaptureDependencies(CUstream hStream, CUgraphNode *dependencies,
                                           size_t numDependencies, unsigned flags) {
    IN_CONTEXT(move_frontier(context, hStream, dependencies, numDependencies, flags));
}
