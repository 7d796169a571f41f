// A bundle file, as it is and with its size and checksum mended, which no mutation would guess.
#include "runtime/bundle.h"
#include "compiler/cli/deploy/interface.h"
#include "tests/fuzz/target.h"

static void touch(const WeftBundle *bundle, BundleSection section) {
    if (section.bytes)
        (void)((const volatile char *)bundle->file)[section.offset + section.bytes - 1];
}

static void follow_launches(const WeftBundle *bundle, BundleKernels kernels, Text *text) {
    static uint64_t regions[PATCH_TENSOR_MAP + 1],
        argument[BUNDLE_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i < kernels.count; i++) {
        const BundleLaunch *launch = &kernels.launches[i];
        text_printf(text, "%s%s", bundle->strings + launch->kernel_name,
                    bundle->strings + bundle->models[launch->model].name);
        memcpy(argument, kernels.arguments + launch->argument.first, launch->argument.count);
        for (size_t n = 0; n < launch->patches.count; n++) {
            BundlePatch patch = kernels.patches[launch->patches.first + n];
            argument[patch.word] += ++regions[patch.region];
        }
        for (size_t n = 0; n < launch->barriers.count; n++)
            if (n >= WEFT_MAX_MODELS || kernels.barriers[launch->barriers.first + n] >= i)
                abort();
    }
}

// Follows all that the runtime trusts once a bundle is open.
static void load(const void *data, size_t size) {
    WeftBundle *bundle;
    WeftError error;
    if (!weft_bundle_open_memory(data, size, &bundle, &error))
        return;
    Arena arena = {0};
    Text text = text_new(&arena);
    interface_write(bundle, "fuzz", &text, &text);
    for (const BundleStep *step = bundle->steps; step < bundle->steps + bundle->step_count; step++)
        text_printf(&text, "%s%s", bundle->strings + step->name,
                    weft_bundle_model_name(bundle, (int)step->model));
    for (size_t i = 0; i < bundle->target_count; i++) {
        text_printf(&text, "%s", weft_bundle_gpu_name(bundle, (int)i));
        touch(bundle, bundle->targets[i].fatbin);
        follow_launches(bundle, bundle_kernels(bundle, &bundle->targets[i]), &text);
        for (size_t region = 0; region < bundle->region_count; region++)
            touch(bundle, bundle_regions(bundle, &bundle->targets[i])[region].contents);
    }
    arena_free(&arena);
    weft_bundle_close(bundle);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    load(data, size);
    BundleSeal *seal = size >= sizeof *seal ? malloc(size) : NULL;
    if (seal) {
        memcpy(seal, data, size);
        seal->file_bytes = size;
        seal->checksum = bundle_checksum(seal, size);
        load(seal, size);
    }
    free(seal);
    return 0;
}
