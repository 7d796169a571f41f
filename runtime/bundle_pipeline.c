// The part of a bundle file that says how its models feed each other, and at what rates.
#include "runtime/bundle.h"

static bool is_own_region(const WeftBundle *bundle, uint32_t region, uint64_t bytes) {
    bool is_sound = region >= FIXED_REGION_COUNT && region < bundle->region_count;
    for (size_t i = 0; is_sound && i < bundle->target_count; i++) {
        const BundleRegion *own = &bundle_regions(bundle, &bundle->targets[i])[region];
        is_sound = own->bytes == bytes && !own->contents.bytes;
    }
    return is_sound;
}

static bool is_sound_role(const WeftBundle *bundle, size_t model) {
    const BundleRole *role = &bundle->roles[model];
    return role->feeders < WEFT_MODEL(model) && !(role->delayed_feeders & ~all_models(bundle)) &&
           role->every <= BUNDLE_MAX_EVERY && role->max_batch <= INT32_MAX &&
           (role->every <= 1 || is_own_region(bundle, role->phase_region, 0)) &&
           (!role->max_batch || is_own_region(bundle, role->batch_region, sizeof(int32_t))) &&
           (!role->has_source || role->source < bundle->tensor_count);
}

static bool read_use(const WeftBundle *bundle, const BundleUse *use, WeftTensor *tensor) {
    tensor->models |= use->readers;
    tensor->is_source = use->is_source;
    tensor->has_batch = use->has_batch;
    return !(use->readers & ~all_models(bundle)) &&
           (!use->has_batch || (tensor->rank && tensor->dims[0] &&
                                tensor->dims[0] == bundle->roles[tensor->model].max_batch));
}

uint64_t weft_needed_models(const WeftBundle *bundle, uint64_t models) {
    for (uint64_t before = 0; before != models;) {
        before = models;
        for (size_t model = 0; model < bundle->model_count; model++)
            if (models >> model & 1)
                models |= bundle->roles[model].feeders | bundle->roles[model].delayed_feeders;
    }
    return models;
}

static WeftModel facts_of(const WeftBundle *bundle, size_t model) {
    const BundleRole *role = &bundle->roles[model];
    int owner = 0;
    while (bundle->roles[owner].batch_region != role->batch_region)
        owner++;
    return (WeftModel){weft_needed_models(bundle, WEFT_MODEL(model)),
                       role->every ? (int)role->every : 1,
                       (int)role->max_batch,
                       owner,
                       role->has_source ? (int)role->source : -1,
                       role->has_source ? role->scales[0] : 1,
                       role->has_source ? role->scales[1] : 1,
                       role->offsets[0],
                       role->offsets[1]};
}

bool weft_bundle_read_pipeline(WeftBundle *bundle) {
    const BundleHeader *header = &bundle->header;
    size_t role_count, use_count;
    const BundleRole *roles =
        weft_bundle_records(bundle, header->roles, sizeof *roles, &role_count);
    const BundleUse *uses = weft_bundle_records(bundle, header->uses, sizeof *uses, &use_count);
    bundle->delays =
        weft_bundle_records(bundle, header->delays, sizeof(BundleDelay), &bundle->delay_count);
    if (!roles || !uses || !bundle->delays || role_count > bundle->model_count ||
        use_count > bundle->tensor_count)
        return false;
    memcpy(bundle->roles, roles, role_count * sizeof *roles);
    bool is_sound = true;
    for (size_t i = 0; i < bundle->model_count; i++) {
        is_sound &= is_sound_role(bundle, i);
        bundle->facts[i] = facts_of(bundle, i);
    }
    for (size_t i = 0; i < use_count; i++)
        is_sound &= read_use(bundle, &uses[i], &bundle->tensors[i]);
    for (const BundleDelay *it = bundle->delays; it < bundle->delays + bundle->delay_count; it++)
        is_sound &= it->tensor < bundle->tensor_count &&
                    is_own_region(bundle, it->region, bundle->tensors[it->tensor].bytes);
    return is_sound;
}

const WeftModel *weft_bundle_model(const WeftBundle *bundle, int model) {
    return (size_t)model < bundle->model_count ? &bundle->facts[model] : NULL;
}

int weft_bundle_find_source(const WeftBundle *bundle, const char *source) {
    for (size_t i = 0; i < bundle->tensor_count; i++)
        if (bundle->tensors[i].is_source && !strcmp(bundle->tensors[i].name, source))
            return (int)i;
    return -1;
}
