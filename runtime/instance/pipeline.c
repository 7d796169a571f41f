// What a pipeline keeps from run to run: states, batches, and the phases of slow models.
#include "runtime/instance/state.h"

void weft_pipeline_create(WeftInstance *instance) {
    const WeftBundle *bundle = instance->resident->bundle;
    for (size_t model = 0; model < bundle->model_count; model++)
        instance->paces[model] =
            (Pace){.batch = bundle->facts[model].max_batch, .sent_batch = -1, .shown = -1};
}

bool weft_pipeline_restart(WeftInstance *instance, WeftError *out_error) {
    const Resident *resident = instance->resident;
    const WeftBundle *bundle = resident->bundle;
    for (size_t model = 0; model < bundle->model_count; model++) {
        instance->paces[model].runs = 0;
        instance->paces[model].sent_batch = -1;
    }
    for (const BundleDelay *it = bundle->delays; it < bundle->delays + bundle->delay_count; it++)
        if (instance->own[it->region] &&
            !CALL(resident, "zeroing a state",
                  cuMemsetD8Async(instance->own[it->region], 0, resident->regions[it->region].bytes,
                                  instance->stream)))
            return false;
    return true;
}

static bool reset_now(WeftInstance *instance, WeftError *out_error) {
    if (!weft_outcome_settle(instance, out_error) || !weft_instance_restart(instance, out_error))
        return false;
    instance->frames = 0;
    for (size_t model = 0; model < WEFT_MAX_MODELS; model++)
        instance->paces[model].shown = -1;
    return true;
}

bool weft_reset(WeftInstance *instance, WeftError *out_error) {
    return check_idle(instance, out_error) &&
           IN_CONTEXT(instance->resident, reset_now(instance, out_error));
}

bool weft_set_batch(WeftInstance *instance, int model, int items, WeftError *out_error) {
    const WeftBundle *bundle = instance->resident->bundle;
    const WeftModel *facts = weft_bundle_model(bundle, model);
    if (!facts)
        return weft_fail(out_error, "the bundle has no such model (number %d)", model);
    if (!facts->max_batch)
        return weft_fail(out_error,
                         "model \"%s\" has a fixed batch; give it max_batch in the manifest",
                         weft_bundle_model_name(bundle, model));
    if (items < 0 || items > facts->max_batch)
        return weft_fail(
            out_error,
            "model \"%s\" takes a batch of up to %d, not %d; run it in parts, or raise "
            "its max_batch",
            weft_bundle_model_name(bundle, model), facts->max_batch, items);
    if (!check_idle(instance, out_error))
        return false;
    for (size_t other = 0; other < bundle->model_count; other++)
        if (bundle->roles[other].batch_region == bundle->roles[model].batch_region)
            instance->paces[other].batch = items;
    return true;
}

size_t weft_present_bytes(const WeftInstance *instance, size_t tensor) {
    const WeftTensor *facts = &instance->resident->bundle->tensors[tensor];
    return facts->has_batch
               ? facts->bytes / (size_t)facts->dims[0] * (size_t)instance->paces[facts->model].batch
               : facts->bytes;
}

int64_t weft_output_frame(const WeftInstance *instance, int model) {
    return (size_t)model < instance->resident->bundle->model_count ? instance->paces[model].shown
                                                                   : -1;
}

bool weft_pipeline_allows(const WeftInstance *instance, uint64_t models, Queue queue,
                          WeftError *out_error) {
    const WeftBundle *bundle = instance->resident->bundle;
    for (size_t model = 0; queue.is_captured && model < bundle->model_count; model++)
        if (models >> model & 1 && bundle->facts[model].every > 1)
            return weft_fail(out_error,
                             "model \"%s\" does other work in each run, which a captured graph "
                             "cannot; enqueue it outside the capture",
                             weft_bundle_model_name(bundle, (int)model));
    return true;
}

// The first run computes a slow model whole, which leaves nothing for the rest of that period.
static void step_pace(WeftInstance *instance, size_t model) {
    const WeftBundle *bundle = instance->resident->bundle;
    Pace *pace = &instance->paces[model];
    int every = bundle->facts[model].every;
    pace->phase = !pace->runs || every == 1 ? ALL_PHASES
                  : pace->runs < every      ? every
                                            : (int)(pace->runs % every);
    pace->runs++;
    if (pace->phase <= 0) {
        pace->taken = instance->frames;
        for (uint64_t rest = bundle->roles[model].feeders; rest; rest &= rest - 1) {
            int64_t frame = instance->paces[__builtin_ctzll(rest)].shown;
            pace->taken = frame < pace->taken ? frame : pace->taken;
        }
    }
    if (pace->phase == ALL_PHASES || pace->phase == every - 1)
        pace->shown = pace->taken;
    if (every > 1)
        instance->launch.regions[bundle->roles[model].phase_region] = (uint64_t)pace->phase;
}

// A captured graph sets the batch that it was captured with, unseen, whenever it is replayed.
static bool send_batch(WeftInstance *instance, size_t model, Queue queue, WeftError *out_error) {
    const WeftBundle *bundle = instance->resident->bundle;
    const Pace *pace = &instance->paces[model];
    uint32_t region = bundle->roles[model].batch_region;
    if (pace->sent_batch == pace->batch && !queue.is_captured && !instance->order.has_captured)
        return true;
    for (size_t other = 0; other < bundle->model_count; other++)
        if (bundle->roles[other].batch_region == region)
            instance->paces[other].sent_batch = queue.is_captured ? -1 : pace->batch;
    return CALL(instance->resident, "setting a batch",
                cuMemsetD32Async(instance->own[region], (unsigned)pace->batch, 1, queue.stream));
}

bool weft_pipeline_advance(WeftInstance *instance, Queue queue, WeftError *out_error) {
    const WeftBundle *bundle = instance->resident->bundle;
    for (uint64_t rest = instance->launch.models; rest; rest &= rest - 1) {
        size_t model = (size_t)__builtin_ctzll(rest);
        step_pace(instance, model);
        if (bundle->roles[model].max_batch && !send_batch(instance, model, queue, out_error))
            return false;
    }
    instance->frames++;
    return true;
}

bool weft_pipeline_remember(const WeftInstance *instance, CUstream stream, WeftError *out_error) {
    const WeftBundle *bundle = instance->resident->bundle;
    for (const BundleDelay *it = bundle->delays; it < bundle->delays + bundle->delay_count; it++) {
        const BundleTensor *output = &bundle->records[it->tensor];
        size_t bytes = weft_present_bytes(instance, it->tensor);
        if (instance->launch.models >> output->model & 1 && bytes &&
            !CALL(instance->resident, "keeping a state",
                  cuMemcpyDtoDAsync_v2(instance->own[it->region],
                                       instance->launch.regions[output->region], bytes, stream)))
            return false;
    }
    return true;
}
