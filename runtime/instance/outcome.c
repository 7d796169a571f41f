// How the launches ended, and which outputs a failed one has spoilt.
#include "runtime/instance/state.h"

// ---- The kinds of failure. Each has a flag in Signals; giving up leaves details in Control.

bool weft_failure_is_signalled(const WeftInstance *instance) {
    const Signals *signals = &instance->mapped->signals;
    bool is_signalled = __atomic_load_n(&signals->gave_up, __ATOMIC_ACQUIRE);
    for (int kind = 0; kind < FAULT_KIND_COUNT; kind++)
        is_signalled |= __atomic_load_n(&signals->faults[kind], __ATOMIC_ACQUIRE) != 0;
    return is_signalled;
}

static void clear_failure_signals(WeftInstance *instance) {
    instance->mapped->signals.gave_up = 0;
    memset(instance->mapped->signals.faults, 0, sizeof instance->mapped->signals.faults);
}

static bool report_fault(const WeftBundle *bundle, int kind, size_t index, WeftError *out_error) {
    if (index >= bundle->step_count)
        return weft_fail_as(out_error, WEFT_ERROR_DAMAGED, "the kernel names a step that it lacks");
    const char *name = bundle->strings + bundle->steps[index].name,
               *model = weft_bundle_model_name(bundle, (int)bundle->steps[index].model);
    if (kind == FAULT_INPUT_RANGE)
        return weft_fail_as(out_error, WEFT_ERROR_OVERFLOW,
                            "model \"%s\" would round too coarsely, since %s; check the input's "
                            "scaling, or compile with --samples of such inputs",
                            model, name);
    if (kind == FAULT_OVERFLOW)
        return weft_fail_as(
            out_error, WEFT_ERROR_OVERFLOW,
            "node \"%s\" of model \"%s\" overflows fp16, which ends at 65504; check "
            "the inputs' scaling, or compile with --precision auto and --samples "
            "of such inputs",
            name, model);
    return weft_fail_as(out_error, WEFT_ERROR_INDEX,
                        "node \"%s\" of model \"%s\" has an index that is out of range; check the "
                        "inputs that it comes from",
                        name, model);
}

static bool had_no_fault(const WeftInstance *instance, WeftError *out_error) {
    const unsigned *faults = instance->mapped->signals.faults;
    for (int kind = 0; kind < FAULT_KIND_COUNT; kind++)
        if (faults[kind])
            return report_fault(instance->resident->bundle, kind, faults[kind] - 1, out_error);
    return true;
}

// False, with the reason, where a launch has failed since the counters were last reset.
static bool ended_well(const WeftInstance *instance, const Control *control, WeftError *out_error) {
    const WeftBundle *bundle = instance->resident->bundle;
    if (!control->gave_up)
        return had_no_fault(instance, out_error);
    if (control->stuck_step >= bundle->step_count)
        return weft_fail_as(out_error, WEFT_ERROR_GAVE_UP,
                            "the launch's counters were overwritten; they have been reset");
    const BundleStep *step = &bundle->steps[control->stuck_step];
    return weft_fail_as(
        out_error, WEFT_ERROR_GAVE_UP,
        "the launch gave up: node \"%s\" of model \"%s\" waited for counter %u while nothing made "
        "progress; the outputs are incomplete, and it can be run again",
        bundle->strings + step->name, weft_bundle_model_name(bundle, (int)step->model),
        control->stuck_counter);
}

// ---- What follows from any of them

bool weft_counters_reset(WeftInstance *instance, WeftError *out_error) {
    const Resident *resident = instance->resident;
    instance->needs_reset = true;
    if (!weft_order_begin(instance, own_queue(instance), out_error) ||
        !CALL(resident, "zeroing the counters",
              cuMemsetD8Async(instance->own[REGION_CONTROL], 0,
                              resident->regions[REGION_CONTROL].bytes, instance->stream)) ||
        !CALL(resident, "zeroing the counters", cuStreamSynchronize(instance->stream)))
        return false;
    clear_failure_signals(instance);
    instance->needs_reset = false;
    return true;
}

bool weft_instance_restart(WeftInstance *instance, WeftError *out_error) {
    instance->needs_reset = true;
    return weft_order_begin(instance, own_queue(instance), out_error) &&
           weft_pipeline_restart(instance, out_error) && weft_counters_reset(instance, out_error);
}

bool weft_read_back(WeftInstance *instance, void *out_data, CUdeviceptr from, size_t bytes,
                    WeftError *out_error) {
    return CALL(instance->resident, "reading the launch's status",
                cuMemcpyDtoHAsync_v2(out_data, from, bytes, instance->stream)) &&
           CALL(instance->resident, "reading the launch's status",
                cuStreamSynchronize(instance->stream));
}

static void set_spoilt(WeftInstance *instance, uint64_t models, bool is_spoilt) {
    const WeftBundle *bundle = instance->resident->bundle;
    for (size_t i = 0; i < bundle->tensor_count; i++)
        if (bundle->tensors[i].is_output && models >> bundle->tensors[i].model & 1)
            instance->tensors[i].is_spoilt = is_spoilt;
    instance->outcome.has_failed = is_spoilt;
}

void weft_outcome_expect(WeftInstance *instance, uint64_t models) {
    instance->outcome.unsettled |= models;
    set_spoilt(instance, models, false);
}

// The host does not see a replay, so the graph itself marks the models that it has run.
bool weft_outcome_expect_replays(const WeftInstance *instance, uint64_t models, CUstream stream,
                                 WeftError *out_error) {
    CUdeviceptr marks = instance->launch.signals + offsetof(Mapped, replayed);
    for (size_t first = 0, end; first < WEFT_MAX_MODELS; first = end + 1) {
        for (end = first; end < WEFT_MAX_MODELS && models >> end & 1;)
            end++;
        if (end > first && !CALL(instance->resident, "marking the models of a graph",
                                 cuMemsetD8Async(marks + first, 1, end - first, stream)))
            return false;
    }
    return true;
}

static void note_replays(WeftInstance *instance) {
    for (size_t model = 0; model < instance->resident->bundle->model_count; model++)
        if (__atomic_exchange_n(&instance->mapped->replayed[model], 0, __ATOMIC_ACQUIRE))
            weft_outcome_expect(instance, WEFT_MODEL(model));
}

// Launches share the flags, so a failure counts against all since the last that ended well.
static void spoil_unsettled(WeftInstance *instance) {
    set_spoilt(instance, instance->outcome.unsettled, true);
    instance->outcome.unsettled = 0;
    instance->needs_reset = true;
}

void weft_outcome_abandon(WeftInstance *instance) {
    note_replays(instance);
    weft_set_error(&instance->outcome.failure, WEFT_ERROR_DRIVER,
                   "a call to the driver failed during the last run, so its outputs are "
                   "incomplete; run it again");
    spoil_unsettled(instance);
}

bool weft_outcome_settle(WeftInstance *instance, WeftError *out_error) {
    Outcome *outcome = &instance->outcome;
    if (instance->order.is_needed &&
        !CALL(instance->resident, "running the models", cuEventSynchronize(instance->order.done)))
        return false;
    note_replays(instance);
    Control control;
    bool is_suspect = weft_failure_is_signalled(instance);
    if (is_suspect &&
        !weft_read_back(instance, &control, instance->own[REGION_CONTROL], STATUS_BYTES, out_error))
        return false;
    if (!is_suspect || ended_well(instance, &control, &outcome->failure)) {
        outcome->unsettled = 0;
        return true;
    }
    outcome->is_unreported = true;
    spoil_unsettled(instance);
    return weft_instance_restart(instance, out_error);
}

bool weft_outcome_report(WeftInstance *instance, WeftError *out_error) {
    instance->outcome.is_unreported = false;
    if (out_error)
        *out_error = instance->outcome.failure;
    return false;
}

bool weft_outcome_check(WeftInstance *instance, WeftError *out_error) {
    const Outcome *outcome = &instance->outcome;
    return weft_outcome_settle(instance, out_error) &&
           (!(outcome->has_failed || outcome->is_unreported) ||
            weft_outcome_report(instance, out_error));
}

bool weft_outcome_allows_launch(WeftInstance *instance, Queue queue, WeftError *out_error) {
    bool is_signalled = weft_failure_is_signalled(instance);
    if (queue.is_captured && is_signalled)
        return weft_fail(out_error, "an earlier launch failed; call weft_check() before the "
                                    "capture begins, which says why");
    bool must_settle = is_signalled || (instance->needs_reset && !queue.is_captured);
    return (!must_settle || weft_outcome_settle(instance, out_error)) &&
           (!instance->outcome.is_unreported || weft_outcome_report(instance, out_error));
}
