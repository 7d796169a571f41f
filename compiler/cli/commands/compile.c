// weft compile: ONNX models to a bundle's folder.
#include "compiler/cli/commands/commands.h"

#include "compiler/cli/folder/contents.h"
#include "compiler/cli/folder/depfile.h"
#include "compiler/cli/folder/permissions.h"
#include "compiler/cli/folder/precisions.h"
#include "compiler/cli/folder/staging.h"
#include "compiler/cli/manifest/model_sources.h"
#include "compiler/cli/manifest/target_gpu.h"
#include "compiler/cli/tuning/profile.h"
#include "compiler/cli/tuning/tuner.h"
#include "runtime/format.h"
#include "support/terminal/console.h"

#include <stdio.h>
#include <string.h>

static Status override_number(Arguments *arguments, const char *name, Arena *arena,
                              int64_t *number) {
    return option_values(arguments, name).count ? option_number(arguments, name, arena, number)
                                                : OK;
}

static Status read_operands(Arguments *arguments, Arena *arena, Manifest *out_manifest) {
    *out_manifest = manifest_new(arena);
    FOR_EACH (const char *, operand, arguments->operands) {
        if (!path_is_manifest(*operand))
            continue;
        if (arguments->operands.count > 1)
            return MISUSE(arguments,
                          "%s is a manifest, which lists all the models itself; give it alone",
                          *operand);
        TRY(manifest_read(*operand, arena, out_manifest));
        return model_sources_override(arguments, out_manifest->models, arena);
    }
    return model_sources_parse(arguments, arena, &out_manifest->models);
}

static Status read_plan(Arguments *arguments, Arena *arena, Manifest *manifest) {
    const char *plan = option_value(arguments, "--plan", NULL);
    if (plan && !plan_request_parse(plan, &manifest->plan))
        return MISUSE(arguments, "--plan takes auto, fused or separate, not %s",
                      quoted(arena, plan));
    Words left_out = option_values(arguments, "--without");
    uint64_t without = 0;
    for (int i = 0; i < left_out.count; i++)
        without |= technique_bit(left_out.items[i]);
    bool has_goals =
        needs_fused_kernel(manifest->goals, manifest->models.count, manifest->max_sms, without);
    return manifest->plan == REQUEST_SEPARATE && has_goals
               ? refuse_separate_kernels("compile with --plan fused")
               : OK;
}

static Status read_pixels(Arguments *arguments, Arena *arena, Manifest *manifest) {
    Bindings bindings;
    TRY(option_bindings(arguments, "--pixels", arena, &bindings));
    FOR_EACH (Binding, binding, bindings) {
        ModelSource *model;
        TRY_AT(model_sources_find(manifest->models, binding->model, arena, &model), "--pixels");
        if (!pixel_scaling_parse(binding->value, &(PixelScaling){0}))
            return MISUSE(arguments, "--pixels takes imagenet, bgr or [bgr:]MEAN/STD, not %s",
                          quoted(arena, binding->value));
        PUSH(arena, &manifest->feeds->requests[model - manifest->models.items].pixels,
             (PixelChoice){binding->tensor, binding->value});
    }
    return OK;
}

// The manifest or the list of models, and then the options, which win.
static Status read_request(Arguments *arguments, Arena *arena, Manifest *out_manifest) {
    TRY(read_operands(arguments, arena, out_manifest));
    TRY(override_number(arguments, "--seed", arena, &out_manifest->seed));
    TRY(override_number(arguments, "--trials", arena, &out_manifest->trials));
    out_manifest->name = option_value(arguments, "--name", out_manifest->name);
    out_manifest->samples = option_value(arguments, "--samples", out_manifest->samples);
    TRY(read_pixels(arguments, arena, out_manifest));
    Words gpus = option_values(arguments, "--gpu");
    if (gpus.count)
        out_manifest->gpus.count = 0;
    FOR_EACH (const char *, gpu, gpus)
        PUSH(arena, &out_manifest->gpus, *gpu);
    TRY(check_bundle_name(out_manifest->name, arena));
    TRY(tuner_read_goals(arguments, arena, out_manifest));
    return read_plan(arguments, arena, out_manifest);
}

static Status choose_gpus(const Manifest *manifest, Arena *arena, Contents *contents) {
    if (manifest->gpus.count > BUNDLE_MAX_TARGETS)
        return FAIL("a bundle serves at most %d GPUs", BUNDLE_MAX_TARGETS);
    for (int i = 0; i == 0 || i < manifest->gpus.count; i++) {
        const char *requested = manifest->gpus.count ? manifest->gpus.items[i] : NULL;
        Gpu *gpu = NEW(arena, Gpu, 1);
        bool is_file;
        TRY(target_gpu_choose(requested, arena, gpu, &is_file));
        FOR_EACH (GpuPart, other, contents->gpus)
            if (!strcmp(other->compiled.target.gpu->name, gpu->name))
                return FAIL("two of the GPUs are named %s; give each once",
                            quoted(arena, gpu->name));
        if (i && (strchr(gpu->name, '/') || *gpu->name == '.'))
            return FAIL(
                "%s: its name is also a folder's, so it holds no slash and starts with no dot",
                requested);
        PUSH(arena, &contents->gpus,
             (GpuPart){is_file ? requested : NULL, .compiled.target.gpu = gpu});
    }
    return OK;
}

static Status write_depfile(const Arguments *arguments, const Contents *contents, Arena *arena) {
    const char *bundle = path_join(arena, option_value(arguments, "--output", NULL), BUNDLE_FILE);
    const char *first = arguments->operands.items[0];
    return depfile_write(option_value(arguments, "--depfile", NULL),
                         option_value(arguments, "--depfile-target", bundle),
                         path_is_manifest(first) ? first : NULL, contents, arena);
}

// A schedule fits the precisions that it was searched with, so those are tried first.
static Status prepare_precisions(const char *schedule_path, Contents *contents, Arena *arena) {
    Manifest *manifest = &contents->manifest;
    TRY(precisions_read(schedule_path ? path_parent(arena, schedule_path) : NULL, false, arena,
                        manifest));
    if (!manifest->samples)
        return OK;
    InputPorts ports;
    TRY(import_input_ports(manifest, arena, &ports));
    return precisions_load_samples(&ports, arena, manifest, &contents->model_files);
}

static void print_dump(const char *text) {
    fputs(text, stdout);
}

static Status check_stage(Arguments *arguments, const char *stage, Arena *arena) {
    StageNames stages = stage_names(arena);
    for (int i = 0; i < stages.count; i++)
        if (!strcmp(stage, stages.items[i]))
            return OK;
    return MISUSE(arguments, "--dump-after takes one of %s, not %s",
                  listed(arena, (Words){stages.items, stages.count, 0}), quoted(arena, stage));
}

static Status run_pipeline(Arguments *arguments, Contents *contents, Arena *arena) {
    const char *schedule_path = option_value(arguments, "--schedule", NULL);
    TRY(prepare_precisions(schedule_path, contents, arena));
    CompileOptions options = manifest_options(&contents->manifest);
    options.schedule_path = schedule_path;
    options.dump_after = option_value(arguments, "--dump-after", NULL);
    options.dump = print_dump;
    options.stops_after_dump = !option_values(arguments, "--output").count;
    ModelSummary *models;
    hold_interrupts(true);
    Status chosen = choose_gpus(&contents->manifest, arena, contents);
    hold_interrupts(false);
    TRY(chosen);
    TRY(compile_program(&options, arena, &contents->program, &models));
    if (options.stops_after_dump && strcmp(options.dump_after, "search") != 0)
        return OK;
    TRY(contents_resolve_pixels(contents, arena));
    FOR_EACH (GpuPart, part, contents->gpus) {
        const Gpu *gpu = part->compiled.target.gpu;
        TRY(tuner_prepare(arguments, &contents->manifest, &contents->program, gpu,
                          part->description_path ? part->description_path : gpu->name, arena,
                          &options));
        TRY(compile_for_gpu(&options, &contents->program, models, gpu, arena, &part->compiled));
    }
    return OK;
}

static Status build(Arguments *arguments, Contents *contents, const Staging *staging,
                    Arena *arena) {
    TRY(run_pipeline(arguments, contents, arena));
    TRY(contents_write(contents, staging->folder, arena));
    TRY(folder_restrict(staging->folder, contents->model_files, NULL, arena));
    return staging_commit(staging, arena);
}

static Status compile(Arguments *arguments, Arena *arena) {
    const char *folder = option_value(arguments, "--output", NULL);
    const char *nvrtc = option_value(arguments, "--nvrtc", NULL);
    if (!arguments->operands.count)
        return MISUSE(arguments, "compile needs at least one ONNX model, or a manifest");
    const char *stage = option_value(arguments, "--dump-after", NULL);
    if (stage)
        TRY(check_stage(arguments, stage, arena));
    if (!folder && !stage)
        return MISUSE(arguments, "compile needs -o DIR, the folder for the bundle");
    Contents contents = {
        .deploy = {.compiler = option_value(arguments, "--cc", NULL),
                   .is_source_only = option_values(arguments, "--no-libraries").count}};
    TRY(read_request(arguments, arena, &contents.manifest));
    if (!folder)
        return run_pipeline(arguments, &contents, arena);
    TRY(deploy_choose(&contents.deploy, arena));
    if (nvrtc)
        TRY_AT(use_nvrtc(nvrtc, arena), "--nvrtc");

    Staging staging;
    TRY(staging_begin(folder, arena, &staging));
    Status status = build(arguments, &contents, &staging, arena);
    staging_end(&staging);
    TRY(status);
    if (option_values(arguments, "--depfile").count)
        TRY(write_depfile(arguments, &contents, arena));

    FOR_EACH (GpuPart, part, contents.gpus) {
        Report report = contents_report(&contents, part, arena);
        report_print(&report, arena);
        printf("\n");
    }
    printf("Wrote %s. Check it with `weft verify %s`.\n", shown(arena, folder),
           shown(arena, folder));
    return OK;
}

const Command compile_command = {
    .name = "compile",
    .synopsis = "[NAME=]MODEL.onnx... | bundle.yaml -o DIR [OPTIONS]",
    .summary = "Compile ONNX models into one kernel; needs no GPU",
    .details =
        "A model's name defaults to its file's stem. An open batch defaults to 1.\n"
        "Options win over what a manifest says.\n"
        "DIR appears whole or not at all. It may be new, empty or an older bundle; one that\n"
        "holds anything else is refused.\n\n"
        "Example:\n"
        "  weft compile resnet18.onnx faces=detector.onnx --shape faces=1x3x240x320 -o out\n",
    .options =
        (const Option[]){
            {.name = "--output", .alias = "-o", .value = "DIR", .help = "the bundle's folder"},
            {.name = "--gpu",
             .value = "NAME|FILE.yaml",
             .help = "the target, or each of several; default this machine's GPU, else h100",
             .repeats = true},
            MODEL_OPTIONS,
            {.name = "--samples",
             .value = "FOLDER",
             .help = "real inputs for auto and int8, as for verify --inputs"},
            {.name = "--pixels",
             .value = "MODEL:INPUT=SCALING",
             .repeats = true,
             .help = "how a picture becomes that input, as for run"},
            {.name = "--plan",
             .value = "auto|fused|separate",
             .help = "one kernel, or one for each operator; default the faster"},
            {.name = "--schedule",
             .value = "FILE",
             .help = "use this schedule instead of searching"},
            {.name = "--seed", .value = "N", .help = "for the search; default 0"},
            SEARCH_OPTIONS,
            {.name = "--name",
             .value = "NAME",
             .help = "of the header, libraries and executable; default bundle"},
            {.name = "--cc",
             .value = "COMMAND",
             .help = "the C compiler for those, such as aarch64-linux-gnu-gcc"},
            {.name = "--no-libraries", .help = "write only the header and its source"},
            {.name = "--nvrtc",
             .value = "FILE",
             .help = "a libnvrtc in place of the one that suits the target's driver"},
            {.name = "--dump-after",
             .value = "STAGE",
             .help = "print the IR after import, a pass, lower or search; without -o, stop there"},
            {.name = "--depfile",
             .value = "FILE",
             .help = "list the files that were read, for make or ninja"},
            {.name = "--depfile-target",
             .value = "FILE",
             .help = "what depends on them; default DIR/bundle.weft"},
            {0},
        },
    .run = compile,
    .takes_long = true,
};
