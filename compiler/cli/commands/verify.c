// weft verify: a bundle's outputs against the CPU reference of the models that it keeps.
#include "compiler/cli/commands/commands.h"

#include "compiler/cli/verify/diagnosis.h"
#include "compiler/cli/verify/references.h"
#include "compiler/cli/verify/tally.h"
#include "ir/accuracy/seeds.h"
#include "support/core/text.h"
#include "support/terminal/console.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The second launch has another poison, so an element that is never written differs between the
// two even where the reference is NaN.
enum { POISON_LARGE = 0x7b };

// One output on one set of inputs.
typedef struct {
    Verdict verdict;
    bool repeats;
    int64_t non_finite_references;
    const char *seeds; // the set, where it is not the first
} Finding;

typedef struct {
    Session *session;
    References *references;
    int device;
    const char *causes[WEFT_MAX_MODELS]; // from the first sample that each model fails
    Tally *tallies;                      // by tensor number
    int checked, wrong;
    double worst_error, loosest;
    bool has_allowances; // an output is right although its norm is beyond the tolerance
} Verification;

// One sample as it is checked. Both arrays are by tensor number.
typedef struct {
    const Sample *sample;
    uint64_t seeded; // a bit for each model that has none of its inputs from it
    Tensor *values;
    Finding *findings; // the worst over the sets of inputs
    Arena *arena;
} Check;

static int model_of(const Session *session, int tensor) {
    return weft_bundle_tensor(session->bundle, tensor)->model;
}

static bool is_right(const Finding *finding) {
    return finding->repeats && finding->verdict.excess <= 1;
}

static const char *remarks(const Finding *finding, Arena *arena) {
    Text text = text_new(arena);
    if (finding->seeds && !is_right(finding))
        text_printf(&text, " on %s", finding->seeds);
    if (!finding->repeats)
        text_printf(&text, "; two launches differ");
    if (finding->verdict.remark)
        text_printf(&text, "; %s", finding->verdict.remark);
    if (finding->non_finite_references)
        text_printf(&text, "; the reference is not finite in %s",
                    counted(arena, finding->non_finite_references, "element"));
    return text.data;
}

static Status find_cause(Verification *all, int model) {
    References *references = all->references;
    FOR_EACH (const Judged, item, references->present[model]) {
        Patient patient = {all->session, &references->manifest, model, *item,
                           references->tolerances[model]};
        if (!all->causes[model])
            TRY(diagnose(&patient, all->session->arena, &all->causes[model]));
    }
    return OK;
}

// An overflow fails the launch, and leaves no outputs to judge. It has a cause all the same.
static Status launch(Verification *all, uint8_t poison, Arena *arena, Tensor *values) {
    const Session *session = all->session;
    WeftError error;
    if (!all->references->last_run && !weft_reset(session->instance, &error))
        return FAIL("%s", error.message);
    Status status = session_launch(session, poison, arena, values);
    if (!failed(status) || weft_check(session->instance, &error) ||
        error.code != WEFT_ERROR_OVERFLOW)
        return status;
    for (int model = 0; model < weft_bundle_model_count(session->bundle); model++) {
        if (session->models >> model & 1 &&
            weft_bundle_model(session->bundle, model)->needs == WEFT_MODEL(model))
            status_free(find_cause(all, model));
        if (all->causes[model])
            printf("%s: %s\n", shown(arena, weft_bundle_model_name(session->bundle, model)),
                   all->causes[model]);
    }
    return status;
}

// `again` is a second launch on the same inputs, or NULL.
static Status judge_launch(Verification *all, const Tensor *values, const Tensor *again,
                           Arena *arena, Finding *findings) {
    TRY(references_follow(all->references, values, arena));
    Ints outputs = session_tensors(all->session, RUNNING_MODELS, OUTPUT);
    FOR_EACH (int, output, outputs) {
        const Tensor *value = &values[*output];
        const Tensor answer = references_answer(all->references, *output, value, arena);
        Finding *finding = &findings[*output];
        TRY(references_judge(all->references, *output, value, arena, &finding->verdict));
        finding->repeats =
            !again || !memcmp(value->data, again[*output].data, tensor_host_bytes(value));
        for (int64_t i = 0, count = shape_elements(&answer.shape); i < count; i++)
            finding->non_finite_references += !isfinite(tensor_element(&answer, i));
        int model = model_of(all->session, *output);
        if (!finding->repeats || is_right(finding) || all->causes[model])
            continue;
        TRY(find_cause(all, model));
        if (!all->causes[model])
            all->causes[model] = "rounding, as simulated on the CPU, does not explain this. If "
                                 "--precision fp32 fails too, please report it.";
    }
    return OK;
}

static Status check_first_set(Verification *all, Check *check) {
    Session *session = all->session;
    Arena *arena = check->arena;
    const Inputs *inputs = &check->sample->inputs;
    TRY(inputs_load(session, inputs, arena, &check->values));
    Tensor *first = check->values;
    for (int model = 0; model < weft_bundle_model_count(session->bundle); model++) {
        Ints own = session_tensors(session, model, INPUT);
        for (int i = 0;
             session->models >> model & 1 && stands_alone(all->references, model) && i < own.count;
             i++)
            if (!inputs->sources[own.items[i]].path)
                seed_for_use(&all->references->graphs[model], i, (uint64_t)inputs->seed, arena,
                             &first[own.items[i]]);
    }
    TRY(references_compute(all->references, first, check->seeded, arena));
    if (!session->instance)
        TRY(session_start(session, all->device));

    Tensor *second = arena_copy(arena, first, (size_t)session->tensor_count * sizeof *first);
    // The checks are slow, and the later launches run the same code.
    setenv("WEFT_VIRTUAL_CHECKS", "all", true);
    say_progress("launch 1 of 2");
    TRY(launch(all, POISON_NAN, arena, first));
    unsetenv("WEFT_VIRTUAL_CHECKS");
    say_progress("launch 2 of 2");
    TRY(launch(all, POISON_LARGE, arena, second));
    TRY(judge_launch(all, first, second, arena, check->findings));
    Ints outputs = session_tensors(session, RUNNING_MODELS, OUTPUT);
    FOR_EACH (int, output, outputs) {
        Tensor answer = references_answer(all->references, *output, &first[*output], arena);
        tally_sample(&all->tallies[*output], check->sample->name,
                     check->findings[*output].verdict.error, &first[*output], &answer);
    }
    return OK;
}

// One more launch of the session's models, on `values`, which is what `name` says.
static Status check_further_launch(Verification *all, Check *check, const char *name,
                                   Tensor *values) {
    const Session *session = all->session;
    Arena *arena = check->arena;
    TRY(references_compute(all->references, values, check->seeded, arena));
    say_progress("a launch on %s", name);
    TRY(launch(all, POISON_NAN, arena, values));
    Finding *findings = NEW(arena, Finding, session->tensor_count);
    TRY(judge_launch(all, values, NULL, arena, findings));
    Ints outputs = session_tensors(session, RUNNING_MODELS, OUTPUT);
    FOR_EACH (int, output, outputs) {
        Finding *worst = &check->findings[*output];
        findings[*output].seeds = name;
        if (is_right(worst) && findings[*output].verdict.excess > worst->verdict.excess)
            *worst = findings[*output];
    }
    return OK;
}

static Tensor *copy_values(const Verification *all, const Check *check) {
    return arena_copy(check->arena, check->values,
                      (size_t)all->session->tensor_count * sizeof(Tensor));
}

// Runs the session's one model on another set of inputs.
static Status check_further_set(Verification *all, Check *check, int model, const Seeds *seeds) {
    Tensor *values = copy_values(all, check);
    Ints inputs = session_tensors(all->session, model, INPUT);
    for (int i = 0; i < inputs.count; i++)
        values[inputs.items[i]].data = (void *)seeds->inputs[i];
    return check_further_launch(all, check, seeds->name, values);
}

// The run after the first, of the models that have a state and need no slow one.
static Status check_states(Verification *all, Check *check) {
    Session *session = all->session;
    const Feeds *feeds = all->references->manifest.feeds;
    uint64_t running = session->models, slow = 0, wanted = 0;
    for (int model = 0; model < WEFT_MAX_MODELS; model++)
        slow |= feeds->requests[model].every ? WEFT_MODEL(model) : 0;
    for (int model = 0; model < weft_bundle_model_count(session->bundle); model++) {
        uint64_t needs = weft_bundle_model(session->bundle, model)->needs;
        FOR_EACH (const Feed, feed, feeds->requests[model].inputs)
            wanted |= feed->is_delayed && running >> model & 1 && !(needs & slow) ? needs : 0;
    }
    if (!wanted)
        return OK;
    session->models = wanted;
    all->references->last_run = check->values;
    Status status =
        check_further_launch(all, check, "the first run's state", copy_values(all, check));
    all->references->last_run = NULL;
    session->models = running;
    return status;
}

static Status check_further_sets(Verification *all, Check *check, int model) {
    Session *session = all->session;
    Seeds sets[SEED_SET_COUNT];
    TRY(seed_further_sets(&all->references->graphs[model],
                          all->references->present[model].items->inputs,
                          (uint64_t)check->sample->inputs.seed, check->arena, sets));
    for (int i = 0; i < SEED_SET_COUNT; i++) {
        if (!sets[i].name)
            continue;
        uint64_t running = session->models;
        session->models = (uint64_t)1 << model;
        Status status = check_further_set(all, check, model, &sets[i]);
        session->models = running;
        TRY_AT(status, "on %s", sets[i].name);
    }
    return OK;
}

static void print_findings(Verification *all, const Check *check) {
    Arena *arena = check->arena;
    Table table = {.arena = arena, .alignment = "llll"};
    Ints outputs = session_tensors(all->session, RUNNING_MODELS, OUTPUT);
    FOR_EACH (int, output, outputs) {
        const Finding *finding = &check->findings[*output];
        double tolerance = all->references->tolerances[model_of(all->session, *output)];
        table_cell(&table, "%s", session_label(all->session, *output));
        table_cell(&table, "%s", shape_text(arena, &check->values[*output].shape));
        table_cell(&table, "error %.1e", finding->verdict.error);
        table_cell(&table, "%s%s", is_right(finding) ? "ok" : "FAILED", remarks(finding, arena));
        all->checked++;
        all->wrong += !is_right(finding);
        all->loosest = fmax(all->loosest, tolerance);
        all->worst_error = fmax(all->worst_error, finding->verdict.error);
        all->has_allowances |= finding->verdict.error > tolerance;
    }
    if (check->sample->name)
        printf("%s\n", shown(arena, check->sample->name));
    table_print(&table);
}

static Status check_sample(Verification *all, const Sample *sample, bool is_first, Arena *arena) {
    const Session *session = all->session;
    Check check = {sample, seeded_models(session, &sample->inputs),
                   .findings = NEW(arena, Finding, session->tensor_count), .arena = arena};
    TRY(check_first_set(all, &check));
    TRY(check_states(all, &check));
    for (int model = 0; is_first && model < weft_bundle_model_count(session->bundle); model++)
        if (check.seeded >> model & 1 && stands_alone(all->references, model))
            TRY(check_further_sets(all, &check, model));
    print_findings(all, &check);
    return OK;
}

static void print_tallies(const Verification *all, int sample_count) {
    Arena *arena = all->session->arena;
    Table table = {.arena = arena, .alignment = "ll"};
    Ints outputs = session_tensors(all->session, RUNNING_MODELS, OUTPUT);
    FOR_EACH (int, output, outputs) {
        const char *text = tally_text(&all->tallies[*output], arena);
        if (*text) {
            table_cell(&table, "%s", session_label(all->session, *output));
            table_cell(&table, "%s", text);
        }
    }
    if (table.cells.count)
        printf("Over %s:\n", counted(arena, sample_count, "sample"));
    table_print(&table);
}

static Status conclude(const Verification *all) {
    Arena *arena = all->session->arena;
    for (int model = 0; model < WEFT_MAX_MODELS; model++)
        if (all->causes[model])
            printf("%s: %s\n", shown(arena, weft_bundle_model_name(all->session->bundle, model)),
                   all->causes[model]);
    if (all->wrong)
        return FAIL("%d of %s failed: each must be within %.0e of the CPU reference (%.0e in "
                    "fp32), or as close as its kind asks, and the same in two launches",
                    all->wrong, counted(arena, all->checked, "output"),
                    precision_tolerance(PRECISION_FP16), precision_tolerance(PRECISION_FP32));
    const WeftDevice *taken = weft_instance_device(all->session->instance);
    printf("Verified %s on %s%s: within %.0e of the CPU reference%s (worst %.1e), and two "
           "launches agree bit for bit.\n",
           counted(arena, all->checked, "output"), taken->name,
           taken->is_virtual ? " with every check on" : "", all->loosest,
           all->has_allowances ? " except as remarked" : "", all->worst_error);
    return OK;
}

static Status verify_session(Session *session, Arguments *arguments) {
    Verification all = {session, .tallies = NEW(session->arena, Tally, session->tensor_count)};
    Inputs given;
    FolderSamples samples;
    const char *folder = option_value(arguments, "--inputs", NULL);
    TRY(option_device(arguments, session->arena, &all.device));
    TRY(session_select(session, option_values(arguments, "--only")));
    TRY(inputs_from_options(session, arguments, &given));
    InputPorts ports = session_input_ports(session, &given);
    TRY(samples_in_folder(&ports, folder, &given, session->arena, &samples));
    TRY(references_open(session, &all.references));
    FOR_EACH (Sample, sample, samples) {
        Arena scratch = {0};
        Status status = check_sample(&all, sample, sample == samples.items, &scratch);
        arena_free(&scratch);
        TRY(status);
    }
    if (folder)
        print_tallies(&all, samples.count);
    return conclude(&all);
}

static Status verify(Arguments *arguments, Arena *arena) {
    return session_run_operand(verify_session, arguments, arena);
}

const Command verify_command = {
    .name = "verify",
    .synopsis = "DIR [--inputs FOLDER] [OPTIONS]",
    .summary = "Check a bundle's outputs against the CPU reference",
    .details =
        "An output passes if |out - ref| / |ref| is at most 1e-2 (1e-4 in fp32) and two launches\n"
        "agree bit for bit. Indices and whole numbers must be exact but for near ties, "
        "coordinates\n"
        "within 0.25 pixel, and quantised values within a step. On the virtual GPU all of its\n"
        "checks are on as well. For a model that fails, it names the first node that overflows or\n"
        "drifts, and the --precision that cures it.\n\n"
        "FOLDER holds MODEL.npy, MODEL/TENSOR.npy or MODEL/input_0.pb (any may be .npy, .pb or\n"
        "a picture); or many samples: pictures, tensors, or a folder like that for each. Inputs\n"
        "that are not given are seeded, at several scales if a model is given none.\n",
    .options =
        (const Option[]){
            {.name = "--inputs", .value = "FOLDER", .help = "take the inputs from this folder"},
            INPUT_OPTIONS,
            ONLY_OPTION,
            DEVICE_OPTION,
            {0},
        },
    .run = verify,
    .takes_long = true,
};
