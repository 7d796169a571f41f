// Launching and waiting.
#include "runtime/instance/state.h"

// Looking at a flag is a load, and asking the driver about the stream takes a lock.
enum { LOOKS_PER_QUERY = 1024 };

// Turns WEFT_ALL_MODELS into the bits that exist.
static bool resolve_models(const WeftInstance *instance, uint64_t *models, WeftError *out_error) {
    size_t count = instance->resident->bundle->model_count;
    uint64_t all = all_models(instance->resident->bundle);
    if (*models != WEFT_ALL_MODELS && *models & ~all)
        return weft_fail(out_error, "the bundle has %zu models, and a higher bit is set", count);
    *models &= all;
    return true;
}

static bool resolve_run(const WeftInstance *instance, uint64_t *models, WeftError *out_error) {
    if (!check_idle(instance, out_error) || !resolve_models(instance, models, out_error))
        return false;
    *models = weft_needed_models(instance->resident->bundle, *models);
    return true;
}

static bool launch_fused(WeftInstance *instance, CUstream stream, WeftError *out_error) {
    const Resident *resident = instance->resident;
    const BundleTarget *target = resident->target;
    void *parameters[] = {&instance->launch};
    return !resident->blocks ||
           CALL(resident, "launching the kernel",
                cuLaunchKernel(resident->kernel, resident->blocks, 1, 1, target->threads_per_block,
                               1, 1, target->shared_bytes, stream, parameters, NULL));
}

static bool may_launch(WeftInstance *instance, uint64_t models, Queue queue, WeftError *out_error) {
    return weft_bindings_check(instance, models, out_error) &&
           weft_pipeline_allows(instance, models, queue, out_error) &&
           weft_outcome_allows_launch(instance, queue, out_error) &&
           (!instance->needs_reset || weft_instance_restart(instance, out_error));
}

static bool launch(WeftInstance *instance, uint64_t models, uint64_t watched, Queue queue,
                   WeftError *out_error) {
    instance->launch.models = models;
    instance->launch.watched = watched & models;
    instance->launch.serial++;
    if (!queue.is_captured)
        weft_outcome_expect(instance, models);
    return weft_order_begin(instance, queue, out_error) &&
           weft_copy_bound(instance, models, false, queue.stream, out_error) &&
           weft_pipeline_advance(instance, queue, out_error) &&
           (instance->graphs ? weft_graphs_launch : launch_fused)(instance, queue.stream,
                                                                  out_error) &&
           weft_pipeline_remember(instance, queue.stream, out_error);
}

bool weft_check(WeftInstance *instance, WeftError *out_error) {
    return check_idle(instance, out_error) &&
           IN_CONTEXT(instance->resident, weft_outcome_check(instance, out_error));
}

static bool enqueue(WeftInstance *instance, uint64_t models, CUstream stream,
                    WeftError *out_error) {
    Queue queue;
    if (!weft_queue_describe(instance, stream, &queue, out_error) ||
        !may_launch(instance, models, queue, out_error))
        return false;
    if (launch(instance, models, 0, queue, out_error) &&
        weft_copy_bound(instance, models, true, stream, out_error) &&
        (!queue.is_captured || weft_outcome_expect_replays(instance, models, stream, out_error)) &&
        weft_order_end(instance, queue, out_error))
        return true;
    if (!queue.is_captured) { // no event follows the part that was queued
        instance->resident->driver.cuStreamSynchronize(stream);
        weft_outcome_abandon(instance);
    }
    return false;
}

bool weft_enqueue(WeftInstance *instance, uint64_t models, void *stream, WeftError *out_error) {
    return resolve_run(instance, &models, out_error) &&
           IN_CONTEXT(instance->resident, enqueue(instance, models, stream, out_error));
}

// After a failure, no copy may still be using the caller's memory.
static bool abandon(WeftInstance *instance) {
    const Driver *driver = &instance->resident->driver;
    driver->cuStreamSynchronize(instance->early_stream);
    driver->cuStreamSynchronize(instance->stream);
    instance->is_running = false;
    weft_outcome_abandon(instance);
    return false;
}

static bool start(WeftInstance *instance, uint64_t models, uint64_t watched, WeftError *out_error) {
    if (!may_launch(instance, models, own_queue(instance), out_error))
        return false;
    instance->is_running = true;
    instance->delivered = 0;
    return launch(instance, models, watched, own_queue(instance), out_error) || abandon(instance);
}

static bool end_run(WeftInstance *instance, WeftError *out_error) {
    uint64_t rest = instance->launch.models & ~instance->delivered;
    if (!weft_copy_bound(instance, rest, true, instance->stream, out_error) ||
        !CALL(instance->resident, "running the kernel", cuStreamSynchronize(instance->stream)))
        return abandon(instance);
    instance->is_running = false;
    return weft_outcome_check(instance, out_error);
}

static bool have_signalled(const WeftInstance *instance, uint64_t models) {
    for (; models; models &= models - 1)
        if (__atomic_load_n(&instance->mapped->signals.finished[__builtin_ctzll(models)],
                            __ATOMIC_ACQUIRE) != instance->launch.serial)
            return false;
    return true;
}

// False where the launch has ended without them: it failed, or a model has no task.
static bool await_signals(const WeftInstance *instance, uint64_t models) {
    for (unsigned looks = 1; !have_signalled(instance, models); looks++)
        if (looks % LOOKS_PER_QUERY == 0 &&
            instance->resident->driver.cuStreamQuery(instance->stream) != CUDA_ERROR_NOT_READY)
            return have_signalled(instance, models);
    return true;
}

static bool deliver_early(WeftInstance *instance, uint64_t models, WeftError *out_error) {
    if (instance->graphs && !weft_graphs_await(instance, models, out_error))
        return abandon(instance);
    if ((!instance->graphs && !await_signals(instance, models)) ||
        weft_failure_is_signalled(instance))
        return end_run(instance, out_error);
    CUstream stream = instance->early_stream;
    if (!weft_copy_bound(instance, models & ~instance->delivered, true, stream, out_error) ||
        !CALL(instance->resident, "copying from the GPU", cuStreamSynchronize(stream)))
        return abandon(instance);
    instance->delivered |= models;
    return true;
}

bool weft_start(WeftInstance *instance, uint64_t models, uint64_t watched, WeftError *out_error) {
    return resolve_run(instance, &models, out_error) &&
           resolve_models(instance, &watched, out_error) &&
           IN_CONTEXT(instance->resident, start(instance, models, watched, out_error));
}

bool weft_wait(WeftInstance *instance, uint64_t models, WeftError *out_error) {
    bool is_early = models != WEFT_ALL_MODELS && !(models & ~instance->launch.watched);
    if (models != WEFT_ALL_MODELS && models & ~instance->launch.models)
        return weft_fail(out_error, "a model that was not started cannot be waited for");
    if (!instance->is_running)
        return weft_check(instance, out_error);
    return IN_CONTEXT(instance->resident, is_early ? deliver_early(instance, models, out_error)
                                                   : end_run(instance, out_error));
}

bool weft_run(WeftInstance *instance, uint64_t models, WeftError *out_error) {
    return resolve_run(instance, &models, out_error) &&
           IN_CONTEXT(instance->resident,
                      start(instance, models, 0, out_error) && end_run(instance, out_error));
}

bool weft_run_with(WeftInstance *instance, uint64_t models, uint64_t checksum,
                   const void *const *data, WeftError *out_error) {
    const WeftBundle *bundle = instance->resident->bundle;
    if (checksum != weft_bundle_checksum(bundle))
        return weft_fail(out_error, "the instance is of another bundle than the function");
    if (!check_idle(instance, out_error))
        return false;
    Binding earlier[MAX_REGIONS]; // each tensor has a region
    size_t count = bundle->tensor_count;
    for (size_t i = 0; i < count; i++) {
        earlier[i] = instance->tensors[i].binding;
        if (data[i])
            weft_binding_set(instance, i, (Binding){.host = (void *)data[i]});
    }
    bool has_run = weft_run(instance, models, out_error);
    for (size_t i = 0; i < count; i++)
        weft_binding_set(instance, i, earlier[i]);
    return has_run;
}
