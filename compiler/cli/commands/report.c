// weft report: a page and a trace that show how a bundle runs.
#include "compiler/cli/commands/commands.h"

#include "compiler/cli/energy/plot.h"
#include "compiler/cli/rebuild/rebuild.h"
#include "compiler/cli/report/outputs.h"
#include "compiler/cli/session/inputs.h"
#include "compiler/cli/tuning/profile.h"
#include "support/terminal/console.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Status record(Session *profiled, int device, Tensor *values, const Schedule *schedule,
                     json_t *analysis) {
    Arena *arena = profiled->arena;
    TRY(session_start(profiled, device));
    const WeftDevice *facts = weft_instance_device(profiled->instance);
    TRY(session_launch(profiled, POISON_NAN, arena, values));
    TaskSpans spans;
    TRY(profile_instance(profiled->instance, schedule, false, arena, &spans));
    json_t *timeline =
        analysis_timeline(plan_name(schedule->plan), facts->is_virtual ? "simulated" : "measured",
                          spans, schedule, arena);
    json_object_set_new(timeline, "device", json_string(facts->name));
    json_array_insert_new(json_object_get(analysis, "timelines"), 0, timeline);
    return OK;
}

// The folder's analysis is of steps that the profile no longer has.
static Status describe_new_steps(const Session *session, Contents *contents, int gpu,
                                 json_t *analysis) {
    const GpuPart *part = &contents->gpus.items[gpu];
    say_note("the page shows the models as they are lowered now, which a refit makes the bundle's");
    TRY(rebuild_predictions(session, contents, gpu));
    Report report = contents_report(contents, part, session->arena);
    json_object_update_new(analysis,
                           analysis_pack(&contents->program, &part->compiled, session->arena));
    return json_object_set_new(analysis, "report", report_pack(&report, json_array()))
               ? FAIL("a prediction is not finite; check the figures in the GPU's description")
               : OK;
}

static Status profile(Session *session, Arguments *arguments, int gpu, json_t *analysis) {
    Arena *arena = session->arena;
    int device;
    Inputs inputs;
    Tensor *values;
    Contents contents;
    TRY(option_device(arguments, arena, &device));
    TRY(inputs_from_options(session, arguments, &inputs));
    TRY(inputs_load(session, &inputs, arena, &values));
    TRY(rebuild_unchanged(session, &contents));
    Target *target = &contents.gpus.items[gpu].compiled.target;
    say_progress("compiling the profiling build");
    TRY(codegen_profiling_kernel(&contents.program, &target->schedule, target->gpu, arena,
                                 &target->kernel));
    if (contents.gpus.items[gpu].has_new_schedule)
        TRY(describe_new_steps(session, &contents, gpu, analysis));
    Bytes file = codegen_bundle_of(&contents.program, target, 1, arena);

    setenv("WEFT_VIRTUAL_TIMING", "1", true);
    unsetenv("WEFT_VIRTUAL_CHECKS"); // a checked launch has no clock
    Session profiled = *session;
    profiled.folder = session_gpu_folder(session, gpu);
    WeftError error;
    if (!weft_bundle_open_memory(file.data, file.size, &profiled.bundle, &error))
        return FAIL("%s", error.message);
    Status status = record(&profiled, device, values, &target->schedule, analysis);
    weft_instance_destroy(profiled.instance);
    weft_bundle_close(profiled.bundle);
    return status;
}

static Status add_energy_plot(const Session *session, int gpu, json_t *analysis) {
    EnergyPlan plan;
    Text plot = text_new(session->arena);
    TRY(plan_predict(session, gpu, NULL, VARY_CORE, (EnergyGoal){0}, &plan));
    append_energy_plot(&plot, &plan);
    json_object_set_new(analysis, "energy_plot", json_string(plot.data));
    return OK;
}

static Status write_outputs(Session *session, Arguments *arguments, int gpu, json_t *analysis) {
    Arena *arena = session->arena;
    const char *folder = option_value(arguments, "--output", session->folder);
    const char *page = path_join(arena, folder, PAGE_FILE),
               *trace = path_join(arena, folder, TRACE_FILE);
    TRY(folder_create(folder, arena));
    if (option_values(arguments, "--profile").count)
        TRY(profile(session, arguments, gpu, analysis));
    TRY(trace_write(analysis, trace, arena));
    TRY(add_energy_plot(session, gpu, analysis));
    TRY(page_write(analysis, page, arena));
    printf("Wrote %s, and %s for ui.perfetto.dev.\n", shown(arena, page), shown(arena, trace));
    return OK;
}

static Status report_session(Session *session, Arguments *arguments) {
    static const char *const profile_options[] = {"--device", "--input", "--pixels", "--seed"};
    for (int i = 0; i < COUNT_OF(profile_options); i++)
        if (option_values(arguments, profile_options[i]).count &&
            !option_values(arguments, "--profile").count)
            return MISUSE(arguments, "%s is for --profile; without that, nothing runs",
                          profile_options[i]);
    int gpu;
    json_t *analysis;
    TRY(session_find_gpu(session, option_value(arguments, "--gpu", NULL), &gpu));
    TRY(analysis_read(session_gpu_folder(session, gpu), session->arena, &analysis));
    Status status = write_outputs(session, arguments, gpu, analysis);
    json_decref(analysis);
    return status;
}

static Status report(Arguments *arguments, Arena *arena) {
    return session_run_operand(report_session, arguments, arena);
}

const Command report_command = {
    .name = "report",
    .synopsis = "DIR [--profile] [OPTIONS]",
    .summary = "Draw a bundle's timeline, layers and memory, as a page and a Perfetto trace",
    .details =
        "Writes " PAGE_FILE ", which needs no network, and " TRACE_FILE
        ". Their times are predicted.\n"
        "--profile adds a timeline that the device records itself, with a profiling build of the\n"
        "kernel; the bundle does not change.\n",
    .options =
        (const Option[]){
            {.name = "--profile", .help = "also record a timeline on the device"},
            {.name = "--gpu",
             .value = "NAME",
             .help = "of a bundle for several; default the first"},
            {.name = "--output",
             .alias = "-o",
             .value = "FOLDER",
             .help = "for the two files; default DIR"},
            INPUT_OPTIONS,
            DEVICE_OPTION,
            {0},
        },
    .run = report,
    .takes_long = true,
};
