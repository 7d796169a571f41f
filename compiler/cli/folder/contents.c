#include "compiler/cli/folder/contents.h"

#include "compiler/cli/folder/analysis.h"
#include "compiler/cli/folder/precisions.h"
#include "compiler/frontend/tensors/image.h"
#include "support/terminal/arguments.h"
#include "support/terminal/console.h"

#include <string.h>

enum { LARGEST_GPU_FILE_BYTES = 1 << 20 };

static void on_progress(const char *message) {
    say_progress("%s", message);
}

static void on_notice(const char *message) {
    say_note("%s", message);
}

CompileOptions manifest_options(const Manifest *manifest) {
    return (CompileOptions){.models = manifest->models.items,
                            .model_count = manifest->models.count,
                            .precisions = manifest->precisions,
                            .feeds = manifest->feeds,
                            .search = {(uint64_t)manifest->seed, .goals = manifest->goals},
                            .plan = manifest->plan,
                            .progress = on_progress,
                            .notice = on_notice};
}

static Status resolve_pixels(const Connection *model, PixelChoice *choice, Arena *arena) {
    Words names = {0};
    const Link *found = NULL;
    FOR_EACH (const Link, input, model->inputs) {
        PUSH(arena, &names, input->tensor.name);
        found = !choice->input || !strcmp(choice->input, input->tensor.name) ? input : found;
    }
    if (!found || (!choice->input && names.count > 1))
        return FAIL("put `pixels` under one of its `inputs`, which are %s", listed(arena, names));
    choice->input = found->tensor.name;
    if (found->kind == PORT_LINKED || found->kind == PORT_DELAYED)
        return FAIL("input %s has `pixels`, and an output feeds it as it is; leave them out",
                    quoted(arena, choice->input));
    if (!shape_takes_image(&found->declared))
        return FAIL("input %s has `pixels`, and its shape %s takes no picture",
                    quoted(arena, choice->input), shape_text(arena, &found->declared));
    return OK;
}

// An option comes after what the manifest says of the same input.
static void keep_last_choices(PixelChoices *choices) {
    int kept = 0;
    for (int i = 0; i < choices->count; i++) {
        int later = i + 1;
        while (later < choices->count &&
               strcmp(choices->items[later].input, choices->items[i].input))
            later++;
        if (later == choices->count)
            choices->items[kept++] = choices->items[i];
    }
    choices->count = kept;
}

Status contents_resolve_pixels(Contents *contents, Arena *arena) {
    for (int i = 0; i < contents->program.models.count; i++) {
        Feeds *feeds = contents->manifest.feeds;
        FOR_EACH (PixelChoice, choice, feeds->requests[i].pixels)
            TRY_AT(resolve_pixels(&feeds->connections[i], choice, arena), "model %s",
                   quoted(arena, contents->program.models.items[i].name));
        keep_last_choices(&feeds->requests[i].pixels);
    }
    return OK;
}

static const char *precision_of(ModelSources models) {
    FOR_EACH (const ModelSource, model, models)
        if (model->precision != models.items[0].precision)
            return "mixed";
    return precision_name(models.count ? models.items[0].precision : PRECISION_FP16);
}

Report contents_report(const Contents *contents, const GpuPart *part, Arena *arena) {
    const Gpu *gpu = part->compiled.target.gpu;
    const ModelSources *models = &contents->manifest.models;
    Report report = {.gpu = gpu->name,
                     .gpu_product = gpu->product,
                     .architecture = gpu->architecture,
                     .is_cross_compiled = contents->deploy.compiler,
                     .precision = precision_of(contents->manifest.models),
                     .seed = contents->manifest.seed,
                     .model_count = models->count,
                     .model_names = NEW(arena, const char *, models->count),
                     .summary = part->compiled.summary};
    for (int i = 0; i < models->count; i++)
        report.model_names[i] = models->items[i].name;
    return report;
}

static const char *subfolder_of(const Contents *contents, const GpuPart *part, Arena *arena) {
    return gpu_subfolder(arena, (int)(part - contents->gpus.items),
                         part->compiled.target.gpu->name);
}

static Status write_text(const char *folder, const char *name, const char *text, Arena *arena) {
    return file_write(path_join(arena, folder, name), text, strlen(text));
}

// It names only files in the folder, and the shapes that the inputs came to have.
static Status write_manifest(const Contents *contents, const char *folder, Arena *arena) {
    Manifest kept = contents->manifest;
    memset(&kept.gpus, 0, sizeof kept.gpus);
    FOR_EACH (GpuPart, part, contents->gpus)
        PUSH(arena, &kept.gpus,
             part->description_path
                 ? path_join(arena, subfolder_of(contents, part, arena), GPU_FILE)
                 : part->compiled.target.gpu->name);
    kept.samples = path_is_folder(path_join(arena, folder, SAMPLES_FOLDER)) ? SAMPLES_FOLDER : NULL;
    kept.models = (ModelSources){0};
    for (int i = 0; i < contents->manifest.models.count; i++) {
        ModelSource model = contents->manifest.models.items[i];
        model.path = kept_model_file(arena, model.name);
        memset(&model.shapes, 0, sizeof model.shapes);
        FOR_EACH (const Link, input, kept.feeds->connections[i].inputs)
            PUSH(arena, &model.shapes, (ShapeChoice){input->tensor.name, .shape = input->declared});
        PUSH(arena, &kept.models, model);
    }
    Text text = text_new(arena);
    manifest_print(&kept, &text);
    return write_text(folder, MANIFEST_FILE, text.data, arena);
}

Bytes contents_bundle(const Contents *contents, Arena *arena) {
    Target *targets = NEW(arena, Target, contents->gpus.count);
    for (int i = 0; i < contents->gpus.count; i++)
        targets[i] = contents->gpus.items[i].compiled.target;
    return codegen_bundle_of(&contents->program, targets, contents->gpus.count, arena);
}

// With the copies of the models, verify and refit need nothing outside the folder.
Status contents_write_models(Contents *contents, const char *folder, Arena *arena) {
    TRY(folder_create(path_join(arena, folder, MODELS_FOLDER), arena));
    FOR_EACH (ModelSource, model, contents->manifest.models)
        TRY(import_copy_model(model, path_join(arena, folder, kept_model_file(arena, model->name)),
                              arena, &contents->model_files));
    return precisions_write(&contents->manifest, folder, arena);
}

Status contents_write_bundle(const Contents *contents, Bytes bundle, const char *folder,
                             Arena *arena) {
    TRY(file_write(path_join(arena, folder, BUNDLE_FILE), bundle.data, bundle.size));
    WeftBundle *opened;
    WeftError error;
    if (!weft_bundle_open_memory(bundle.data, bundle.size, &opened, &error))
        return FAIL("a fault in Weft's bundle writer; please report it: %s", error.message);
    DeployOptions deploy = contents->deploy;
    deploy.name = contents->manifest.name;
    Status status = deploy_write(opened, &deploy, folder, arena);
    weft_bundle_close(opened);
    return status;
}

static Status write_schedule(const Program *program, const Schedule *schedule, const char *folder,
                             const char *name, Arena *arena) {
    Text text = text_new(arena);
    schedule_print(program, schedule, &text);
    return write_text(folder, name, text.data, arena);
}

Status contents_write_part(const Contents *contents, const GpuPart *part, const char *folder,
                           Arena *arena) {
    const Target *target = &part->compiled.target;
    folder = path_join(arena, folder, subfolder_of(contents, part, arena));
    TRY(folder_create(folder, arena));
    TRY(write_text(folder, CUDA_FILE, target->kernel.cuda, arena));
    TRY(write_text(folder, PTX_FILE, target->kernel.ptx, arena));
    TRY(write_schedule(&contents->program, &target->schedule, folder, SCHEDULE_FILE, arena));
    if (is_separate(&target->schedule))
        TRY(write_schedule(&contents->program, &part->compiled.fused, folder, FUSED_SCHEDULE_FILE,
                           arena));
    TRY(analysis_write(&contents->program, &part->compiled, folder, arena));
    if (part->description_path) {
        Bytes description;
        TRY(file_read(part->description_path, LARGEST_GPU_FILE_BYTES, arena, &description));
        TRY(file_write(path_join(arena, folder, GPU_FILE), description.data, description.size));
    }
    Report report = contents_report(contents, part, arena);
    return report_write(&report, folder, arena);
}

Status contents_write(Contents *contents, const char *folder, Arena *arena) {
    // Copying a model takes memory, so it comes before the bundle is in memory too.
    TRY(contents_write_models(contents, folder, arena));
    TRY(contents_write_bundle(contents, contents_bundle(contents, arena), folder, arena));
    TRY(write_manifest(contents, folder, arena));
    // The first GPU's report lists the whole folder, so it comes last.
    for (int i = contents->gpus.count - 1; i >= 0; i--)
        TRY(contents_write_part(contents, &contents->gpus.items[i], folder, arena));
    return OK;
}
