// Untimed work runs at once. Timed work is queued until the host waits, because what is queued
// later may run beside it.
#include "emulator/driver/settings.h"

enum { QUEUE_LIMIT = 1 << 16 };

Ints graph_join(WorkGraph *graph, Ints a, Ints b) {
    Ints both = {0};
    for (int i = 0; i < a.count + b.count; i++) {
        int index = i < a.count ? a.items[i] : b.items[i - a.count];
        bool is_known = false;
        FOR_EACH (int, known, both)
            is_known |= *known == index;
        if (!is_known)
            PUSH(&graph->arena, &both, index);
    }
    return both;
}

Ints graph_add(WorkGraph *graph, const Work *work, Ints after) {
    Work kept = *work;
    kept.after = graph_join(graph, after, (Ints){0});
    if (work->kind == WORK_KERNEL)
        kept.plan.parameters =
            arena_copy(&graph->arena, work->plan.parameters, work->plan.parameter_bytes);
    Ints latest = {0};
    PUSH(&graph->arena, &latest, graph->work.count);
    PUSH(&graph->arena, &graph->work, kept);
    return latest;
}

// What a graph names may have gone since it was captured.
static CUresult check_work(CUcontext context, const Work *work) {
    switch (work->kind) {
    case WORK_KERNEL: return check_function(context, work->kernel);
    case WORK_NOTHING: return CUDA_SUCCESS;
    case WORK_EVENT:
    case WORK_WAIT: return check_event(context, work->event);
    default: return transfer_check(context, work);
    }
}

// As on hardware, a kernel's fault is returned by the calls that follow its launch.
static CUresult run_untimed(CUcontext context, const Work *work) {
    CHECK(queue_drain(context));
    if (work->kind != WORK_KERNEL)
        return transfer_run(context, work);
    LaunchPlan plan = work->plan;
    CHECK(settings_apply(&plan));
    if (plan.checks & CHECK_RACES &&
        (uint64_t)plan.grid[0] * plan.grid[1] * plan.grid[2] > CHECKED_BLOCK_LIMIT)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "races can be checked in grids of up to %d blocks",
                      CHECKED_BLOCK_LIMIT);
    context->untimed_launches++;
    launch_run(&plan, &context->fault);
    return CUDA_SUCCESS;
}

static Ints enqueue(CUcontext context, const Work *work, Ints after, Timing timing) {
    Ints latest = graph_add(&context->queue, work, after);
    Work *queued = &context->queue.work.items[latest.items[0]];
    queued->prints_counters = timing.prints_counters;
    queued->what_if = timing.what_if;
    if (work->kind == WORK_EVENT)
        *work->event = (struct CUevent_st){.frontier = {.latest = latest},
                                           .is_timed = work->event->is_timed,
                                           .is_recorded = true,
                                           .untimed_launches = context->untimed_launches};
    return latest;
}

// Time is observed from the record of an event that keeps it, until an elapsed time is asked for.
static CUresult choose_timing(CUcontext context, const Work *work, int count, Timing *out_timing) {
    for (int i = 0; i < count; i++) {
        CHECK(check_work(context, &work[i]));
        context->is_observed |= work[i].kind == WORK_EVENT && work[i].event->is_timed;
    }
    if (context->queue.work.count > QUEUE_LIMIT)
        CHECK(queue_drain(context));
    return settings_read_timing(context->is_observed, out_timing);
}

// The default stream and the blocking ones wait for each other.
static Ints awaited_by(CUcontext context, CUstream stream) {
    Ints after = stream->frontier.latest;
    if (stream != &context->legacy_stream)
        return stream->is_non_blocking
                   ? after
                   : graph_join(&context->queue, after, context->legacy_stream.frontier.latest);
    after = graph_join(&context->queue, after, context->thread_stream.frontier.latest);
    FOR_EACH (void *, item, context->handles[HANDLE_STREAM])
        if (!((CUstream)*item)->is_non_blocking)
            after = graph_join(&context->queue, after, ((CUstream)*item)->frontier.latest);
    return after;
}

CUresult work_submit(CUcontext context, CUstream stream, const Work *work) {
    CHECK(use_stream(context, &stream));
    Frontier *frontier = &stream->frontier;
    if (frontier->capture) {
        frontier->latest = graph_add(&frontier->capture->graph, work, frontier->latest);
        return CUDA_SUCCESS;
    }
    Timing timing;
    CHECK(choose_timing(context, work, 1, &timing));
    // The caller may reuse its own memory as soon as the call returns.
    if (work->transfer.host_source || work->transfer.host_target ||
        (!timing.is_on && work->kind != WORK_EVENT))
        return run_untimed(context, work);
    frontier->latest = enqueue(context, work, awaited_by(context, stream), timing);
    return CUDA_SUCCESS;
}

static void enqueue_graph(CUcontext context, CUstream stream, const WorkGraph *graph,
                          Timing timing) {
    WorkGraph *queue = &context->queue;
    Ints before = awaited_by(context, stream), ends = {0};
    int first = queue->work.count;
    bool *is_followed = NEW(&queue->arena, bool, graph->work.count);
    FOR_EACH (Work, node, graph->work) {
        Work work = *node;
        Ints after = {0};
        FOR_EACH (int, index, node->after) {
            const Work *earlier = &queue->work.items[first + *index];
            PUSH(&queue->arena, &after, first + *index);
            is_followed[*index] = true;
            work.is_inside_graph |= work_takes_time(earlier) || earlier->is_inside_graph;
        }
        work.starts_early &= after.count > 0;
        after = after.count ? after : before;
        if (work.kind == WORK_WAIT)
            after = graph_join(queue, after, work.event->frontier.latest);
        enqueue(context, &work, after, timing);
    }
    for (int i = 0; i < graph->work.count; i++)
        if (!is_followed[i])
            PUSH(&queue->arena, &ends, first + i);
    stream->frontier.latest = ends.count ? ends : before;
}

static bool starts_early_after(const Work *work, int index) {
    return work->starts_early && work->after.count == 1 && work->after.items[0] == index;
}

// Tells the race check which kernels would overlap. `first` numbers the graph's first node.
static Work with_overlaps(const WorkGraph *graph, int index, uint32_t first) {
    Work work = graph->work.items[index];
    if (work.starts_early && work.after.count == 1)
        work.plan.leader = first + (uint32_t)work.after.items[0];
    for (int later = index + 1; later < graph->work.count && !work.plan.leads_as; later++)
        if (starts_early_after(&graph->work.items[later], index))
            work.plan.leads_as = first + (uint32_t)index;
    return work;
}

CUresult work_submit_graph(CUcontext context, CUstream stream, const WorkGraph *graph) {
    CHECK(use_stream(context, &stream));
    CHECK(forbid_in_capture(stream->frontier.capture, "launching a graph"));
    Timing timing;
    CHECK(choose_timing(context, graph->work.items, graph->work.count, &timing));
    if (timing.is_on)
        enqueue_graph(context, stream, graph, timing);
    uint32_t first = context->untimed_nodes + 1;
    context->untimed_nodes += (uint32_t)graph->work.count;
    for (int i = 0; i < graph->work.count && !timing.is_on && !context->fault.error; i++) {
        Work work = with_overlaps(graph, i, first);
        if (work.kind == WORK_EVENT)
            enqueue(context, &work, (Ints){0}, timing);
        else if (work_takes_time(&work))
            CHECK(run_untimed(context, &work));
    }
    return CUDA_SUCCESS;
}
