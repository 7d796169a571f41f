// weft refit: retrained weights into a compiled bundle, which keeps its schedule.
#include "compiler/cli/commands/commands.h"

#include "codegen/tables/layout.h"
#include "compiler/cli/folder/permissions.h"
#include "compiler/cli/folder/staging.h"
#include "compiler/cli/manifest/model_sources.h"
#include "compiler/cli/rebuild/rebuild.h"
#include "compiler/cli/rebuild/recompile.h"
#include "compiler/cli/session/kept_models.h"
#include "ir/graph/text/structure.h"
#include "runtime/bundle.h"
#include "support/terminal/console.h"

#include <stdio.h>

// As compile would read them, which has more options for a model than a refit can allow.
static Status model_arguments(const Arguments *arguments, Arena *arena, Arguments *out_arguments) {
    static const Option options[] = {MODEL_OPTIONS, {0}};
    static const Command command = {.name = "refit", .options = options};
    Words words = {0}, binds = option_values(arguments, "--bind");
    FOR_EACH (const char *, bind, binds)
        PUSH(arena, &words, arena_printf(arena, "--bind=%s", *bind));
    TRY(arguments_parse(&command, words.count, (char **)words.items, arena, out_arguments));
    for (int i = 1; i < arguments->operands.count; i++)
        PUSH(arena, &out_arguments->operands, arguments->operands.items[i]);
    return OK;
}

static Status check_structure(const Session *session, const Manifest *manifest, int model,
                              Arena *scratch) {
    const ModelSource *newcomer = &manifest->models.items[model];
    Graph old, new;
    Manifest kept;
    Notices said_when_lowered = {0};
    TRY_AT(import_fed_model(manifest->feeds, manifest->models.items, model, scratch,
                            &said_when_lowered, &new),
           "with the settings that %s was compiled with", session->folder);
    TRY(kept_manifest(session, &kept));
    TRY(import_kept_model(session, &kept, model, scratch, &old));
    const char *difference = structure_difference(&old, &new, scratch);
    return difference ? FAIL("more than weights has changed since %s was compiled, so compile "
                             "again: %s: %s",
                             session->folder, newcomer->path, difference)
                      : OK;
}

// Each newcomer takes the place, and the settings, of the model with its name.
static Status swap_models(Session *session, Arguments *arguments, Manifest *manifest) {
    Arguments rest;
    ModelSources newcomers;
    TRY(model_arguments(arguments, session->arena, &rest));
    Words known = {0};
    FOR_EACH (ModelSource, model, manifest->models)
        PUSH(session->arena, &known, model->name);
    Status status = model_sources_parse_among(&rest, known, session->arena, &newcomers);
    arguments->is_misused = rest.is_misused;
    TRY(status);
    Words names = {0};
    FOR_EACH (ModelSource, newcomer, newcomers)
        PUSH(session->arena, &names, newcomer->name);
    TRY_AT(session_select(session, names), "write MODEL=FILE.onnx");
    session->models = 0; // those that change, without what they need
    FOR_EACH (ModelSource, newcomer, newcomers) {
        int index = weft_bundle_find_model(session->bundle, newcomer->name);
        ModelSource *model = &manifest->models.items[index];
        session->models |= WEFT_MODEL(index);
        model->path = newcomer->path;
        model->binds = newcomer->binds;
        manifest->precisions[model - manifest->models.items].is_settled = false;
        Arena scratch = {0};
        status = check_structure(session, manifest, index, &scratch);
        arena_free(&scratch);
        TRY(status);
    }
    return OK;
}

static bool same_tensors(const WeftBundle *old, const WeftBundle *new) {
    bool is_same = old->tensor_count == new->tensor_count;
    for (size_t i = 0; is_same && i < old->tensor_count; i++) {
        const WeftTensor *a = &old->tensors[i], *b = &new->tensors[i];
        is_same = !strcmp(a->name, b->name) && a->model == b->model && a->type == b->type &&
                  a->is_output == b->is_output && a->rank == b->rank &&
                  !memcmp(a->dims, b->dims, sizeof a->dims);
    }
    return is_same;
}

static bool same_bytes(const WeftBundle *old, BundleSection a, const WeftBundle *new,
                       BundleSection b) {
    return a.bytes == b.bytes && !memcmp(old->file + a.offset, new->file + b.offset, a.bytes);
}

static bool same_region(const WeftBundle *old, const WeftBundle *new, size_t target, int region) {
    return same_bytes(old, bundle_regions(old, &old->targets[target])[region].contents, new,
                      bundle_regions(new, &new->targets[target])[region].contents);
}

// All that can be compared where the kernel is compiled again.
static bool same_plan(const WeftBundle *old, const WeftBundle *new, size_t target) {
    const BundleTarget *a = &old->targets[target], *b = &new->targets[target];
    return a->flags == b->flags && same_bytes(old, a->barriers, new, b->barriers);
}

static bool same_tasks(const WeftBundle *old, const WeftBundle *new, size_t target) {
    return same_region(old, new, target, REGION_TASKS) &&
           same_bytes(old, old->targets[target].launches, new, new->targets[target].launches);
}

// The same code, tasks and weights are what keep the other models' outputs the same to the bit.
static Status check_unchanged(const Session *session, const Contents *contents,
                              const WeftBundle *new) {
    const WeftBundle *old = session->bundle;
    const Program *program = &contents->program;
    if (!same_tensors(old, new))
        return FAIL("the new model's inputs or outputs differ from the bundle's in name, type or "
                    "shape; give any --bind again, or compile again");
    for (size_t target = 0; target < old->target_count; target++) {
        const GpuPart *part = &contents->gpus.items[target];
        if ((!part->has_new_schedule && !same_plan(old, new, target)) ||
            (part->state == KERNEL_KEPT && !same_tasks(old, new, target)))
            return FAIL("%s: its schedule has been edited; compile again with --schedule",
                        session->folder);
    }
    if (contents->gpus.items[0].state != KERNEL_KEPT)
        return OK; // the same weights may be packed otherwise now
    if (old->region_count != new->region_count)
        return FAIL("%s: its " BUNDLE_FILE " is not of its models; compile again", session->folder);
    Layout layout =
        layout_of(program, &contents->gpus.items[0].compiled.target.schedule, session->arena);
    uint64_t checked = session->models;
    for (int i = 0; i < program->buffers.count; i++) {
        const Buffer *buffer = &program->buffers.items[i];
        if (buffer->kind != BUFFER_CONSTANT || checked >> buffer->model & 1)
            continue;
        checked |= WEFT_MODEL(buffer->model);
        if (!same_region(old, new, 0, layout.locations[i].region))
            return FAIL("%s: has changed since it was compiled; name it too, to take its weights",
                        contents->manifest.models.items[buffer->model].path);
    }
    return OK;
}

static Status check_bundle(const Session *session, const Contents *contents, Bytes file) {
    WeftBundle *new;
    WeftError error;
    if (!weft_bundle_open_memory(file.data, file.size, &new, &error))
        return FAIL("%s", error.message);
    Status status = check_unchanged(session, contents, new);
    weft_bundle_close(new);
    return status;
}

// Only new weights may be why a kernel changes, and not an edit to the folder.
static Status check_folder(const Session *session, const Contents *contents) {
    FOR_EACH (const GpuPart, part, contents->gpus)
        if (part->state == KERNEL_CHANGED) {
            Contents kept;
            TRY(rebuild_unchanged(session, &kept));
            FOR_EACH (const GpuPart, own, kept.gpus)
                if (own->state == KERNEL_OUTDATED)
                    return OK; // there is no kernel to make its bundle with
            return check_bundle(session, &kept, contents_bundle(&kept, session->arena));
        }
    return OK;
}

static bool is_binary(const char *file, const char *name, Arena *arena) {
    return !strcmp(file, name) || !strcmp(file, arena_printf(arena, "lib%s.a", name)) ||
           !strcmp(file, arena_printf(arena, "lib%s.so", name));
}

// What `weft report` drew of steps that are gone.
static bool is_stale(const char *file, const Contents *contents) {
    FOR_EACH (const GpuPart, part, contents->gpus)
        if (part->has_new_schedule && (!strcmp(file, PAGE_FILE) || !strcmp(file, TRACE_FILE)))
            return true;
    return false;
}

// What does not depend on the weights, as far as it is still there.
static Status copy_the_rest(const char *from, const char *to, const Contents *contents,
                            Arena *arena) {
    Paths files = report_own_files(from, arena);
    FOR_EACH (const char *, file, files) {
        const char *source = path_join(arena, from, *file), *target = path_join(arena, to, *file);
        if (!path_is_file(source) || path_is_file(target) || strstr(*file, "../") ||
            is_binary(*file, contents->manifest.name, arena) || is_stale(*file, contents))
            continue;
        Bytes bytes;
        TRY(file_read(source, SIZE_MAX / 2, arena, &bytes));
        TRY(folder_create(path_parent(arena, target), arena));
        TRY(file_write(target, bytes.data, bytes.size));
    }
    return OK;
}

static Status choose_compiler(const Session *session, const Arguments *arguments,
                              Contents *contents) {
    Report report;
    TRY(report_read(session->folder, session->arena, &report));
    contents->deploy.compiler = option_value(arguments, "--cc", NULL);
    contents->deploy.is_source_only = true;
    Paths files = report_own_files(session->folder, session->arena);
    FOR_EACH (const char *, file, files)
        contents->deploy.is_source_only &=
            !is_binary(*file, contents->manifest.name, session->arena);
    if (report.is_cross_compiled && !contents->deploy.is_source_only && !contents->deploy.compiler)
        return FAIL("%s: its libraries were built with --cc; give the same one", session->folder);
    return deploy_check(&contents->deploy, session->arena);
}

static Status rebuild(Session *session, Arguments *arguments, const Staging *staging) {
    Arena *arena = session->arena;
    Contents contents;
    TRY(rebuild_manifest(session, &contents));
    TRY(swap_models(session, arguments, &contents.manifest));
    TRY(choose_compiler(session, arguments, &contents));
    TRY(rebuild_targets(session, &contents));
    TRY(check_folder(session, &contents));
    TRY(recompile_kernels(session, &contents, option_value(arguments, "--nvrtc", NULL)));
    Bytes bundle = contents_bundle(&contents, arena);
    TRY(check_bundle(session, &contents, bundle));
    TRY(contents_write_models(&contents, staging->folder, arena));
    TRY(contents_write_bundle(&contents, bundle, staging->folder, arena));
    TRY(copy_the_rest(session->folder, staging->folder, &contents, arena));
    TRY(write_recompiled_parts(&contents, staging->folder, arena));
    TRY(folder_restrict(staging->folder, contents.model_files, session->folder, arena));
    return staging_commit(staging, arena);
}

static Status refit_session(Session *session, Arguments *arguments) {
    Staging staging;
    TRY(staging_begin(session->folder, session->arena, &staging));
    Status status = rebuild(session, arguments, &staging);
    staging_end(&staging);
    TRY(status);
    const char *folder = shown(session->arena, session->folder);
    printf("Gave %s the weights of %s. Check it with `weft verify %s`.\n", folder,
           counted(session->arena, arguments->operands.count - 1, "model"), folder);
    return OK;
}

static Status refit(Arguments *arguments, Arena *arena) {
    if (arguments->operands.count < 2)
        return MISUSE(arguments, "refit needs a bundle's folder and at least one model");
    return session_run(arguments->operands.items[0], refit_session, arguments, arena);
}

const Command refit_command = {
    .name = "refit",
    .synopsis = "DIR [MODEL=]FILE.onnx... [OPTIONS]",
    .summary = "Swap in a model's retrained weights, with no search",
    .details =
        "The new file has the old one's structure, inputs and outputs. The schedule and the\n"
        "machine code stay, and the other models' outputs stay the same to the bit. Only if the\n"
        "new weights need other code, such as a wider precision, is the kernel compiled again.\n"
        "DIR changes whole or not at all.\n\n"
        "Example:\n  weft refit out detector=epoch-90.onnx\n",
    .options =
        (const Option[]){
            {.name = "--bind",
             .value = "MODEL:INPUT=FILE",
             .repeats = true,
             .help = "as compile was given it, for a new file"},
            {.name = "--cc", .value = "COMMAND", .help = "the C compiler that compile was given"},
            {.name = "--nvrtc",
             .value = "FILE",
             .help = "as for compile, if the kernel is compiled again"},
            {0},
        },
    .run = refit,
    .takes_long = true,
};
