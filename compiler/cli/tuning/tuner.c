#include "compiler/cli/tuning/tuner.h"

#include "compiler/cli/session/session.h"
#include "compiler/cli/tuning/profile.h"
#include "support/paths.h"
#include "support/terminal/console.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_TRIALS = 100000 };

static Status find_goal(Manifest *manifest, const Binding *binding, Arena *arena,
                        ModelGoal **out_goal) {
    Words names = {0};
    for (int i = 0; i < manifest->models.count; i++) {
        PUSH(arena, &names, manifest->models.items[i].name);
        *out_goal = &manifest->goals[i];
        if (!binding->tensor && !strcmp(binding->model, names.items[i]))
            return OK;
    }
    return FAIL("there is no model %s; the models are %s", quoted(arena, binding->model),
                listed(arena, names));
}

static Status read_goal(Arguments *arguments, const char *option, Arena *arena,
                        Manifest *manifest) {
    Bindings bindings;
    TRY(option_bindings(arguments, option, arena, &bindings));
    bool is_priority = !strcmp(option, "--priority");
    FOR_EACH (Binding, binding, bindings) {
        ModelGoal *goal;
        TRY_AT(find_goal(manifest, binding, arena, &goal), "%s", option);
        char *end;
        double number =
            is_priority ? (double)strtol(binding->value, &end, 10) : strtod(binding->value, &end);
        if (end == binding->value || *end ||
            !(number <= 1e6 && number >= (is_priority ? -1e6 : 1e-6)))
            return MISUSE(arguments, "%s takes %s, not %s", option,
                          is_priority ? "a whole number" : "milliseconds above 0",
                          quoted(arena, binding->value));
        if (is_priority)
            goal->priority = (int)number;
        else
            goal->deadline_us = 1000 * number;
    }
    return OK;
}

Status tuner_read_goals(Arguments *arguments, Arena *arena, Manifest *manifest) {
    TRY(read_goal(arguments, "--priority", arena, manifest));
    TRY(read_goal(arguments, "--deadline", arena, manifest));
    if (option_values(arguments, "--max-sms").count) {
        TRY(option_number(arguments, "--max-sms", arena, &manifest->max_sms));
        if (!manifest->max_sms)
            return MISUSE(arguments, "--max-sms takes at least 1");
    }
    if (option_values(arguments, "--schedule").count)
        manifest->trials = 0; // there is nothing to choose between
    if (manifest->trials > MOST_TRIALS)
        return FAIL("a compile runs at most %d trials", MOST_TRIALS);
    if (manifest->trials && manifest->gpus.count > 1)
        return FAIL("trials run on one GPU; tune for each by itself, and then compile for all with "
                    "--trials 0");
    return OK;
}

static Status read_without(Arguments *arguments, Arena *arena, uint64_t *out_without) {
    Words names = {0}, given = option_values(arguments, "--without");
    for (int bit = 0; bit < TECHNIQUE_BITS; bit++)
        if (technique_name(bit))
            PUSH(arena, &names, technique_name(bit));
    *out_without = 0;
    FOR_EACH (const char *, word, given) {
        if (!technique_bit(*word))
            return MISUSE(arguments, "--without takes one of %s, not %s", listed(arena, names),
                          quoted(arena, *word));
        *out_without |= technique_bit(*word);
    }
    return OK;
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

Status search_haste(Arena *arena, int *out_haste) {
    const char *text = setting("WEFT_SEARCH_EFFORT");
    int64_t percent = 100;
    if (text && (!parse_number(text, &percent) || percent < 1 || percent > 100))
        return FAIL("WEFT_SEARCH_EFFORT is a percentage from 1 to 100, not %s",
                    quoted(arena, text));
    *out_haste = (int)((100 + percent / 2) / percent) - 1;
    return OK;
}

static const char *unless_none(const char *path) {
    return strcmp(path, "none") ? path : NULL;
}

const char *default_records_path(Arena *arena) {
    if (setting("WEFT_RECORDS"))
        return unless_none(setting("WEFT_RECORDS"));
    if (setting("XDG_DATA_HOME"))
        return path_join(arena, setting("XDG_DATA_HOME"), "weft/records.sqlite");
    return setting("HOME") ? path_join(arena, setting("HOME"), ".local/share/weft/records.sqlite")
                           : NULL;
}

const char *records_path(const Arguments *arguments, Arena *arena) {
    const char *path = option_value(arguments, "--records", NULL);
    return path ? unless_none(path) : default_records_path(arena);
}

Status records_for(const char *path, const Gpu *gpu, Arena *arena, Records *out_records) {
    *out_records = (Records){0};
    if (path)
        TRY(records_load((RecordFile){path, gpu->name}, arena, out_records));
    if (out_records->count)
        say_progress("using %s from %s", counted(arena, out_records->count, "tuning record"),
                     shown(arena, path));
    return OK;
}

// A signal handler takes no arguments, hence the globals.
static volatile sig_atomic_t was_interrupted;
static struct sigaction earlier_action;

// A second Ctrl-C ends the program as usual.
static void on_interrupt(__attribute__((unused)) int number) {
    static const char message[] = "\nweft: finishing with the best so far; Ctrl-C again gives up\n";
    int saved = errno;
    was_interrupted = true;
    sigaction(SIGINT, &earlier_action, NULL);
    if (write(STDERR_FILENO, message, sizeof message - 1) < 0)
        errno = saved;
}

static bool is_interrupted(void) {
    return was_interrupted;
}

static void show_best(double best_us) {
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\033[Kweft: best so far %.1f us, predicted\r", best_us);
}

typedef struct {
    const Program *program;
    const Gpu *gpu;
    RecordFile file;
    int device, count;
    bool is_measured;
} Tuner;

static Status measure(void *context, const Schedule *schedule, Arena *arena,
                      Timeline *out_timeline) {
    Tuner *tuner = context;
    TRY(profile_schedule(tuner->program, schedule, tuner->gpu, tuner->device, arena, out_timeline));
    tuner->is_measured = out_timeline->is_measured;
    return OK;
}

static Status keep(void *context, int trial, Records records, double total_us, double best_us) {
    const Tuner *tuner = context;
    if (tuner->file.path)
        TRY(records_add(tuner->file, records));
    say_progress("trial %d of %d: %.1f us, best so far %.1f us (%s)", trial + 1, tuner->count,
                 total_us, best_us, tuner->is_measured ? "measured" : "simulated");
    return OK;
}

static Status time_finalist(void *context, const Target *target, double *out_us,
                            bool *out_is_measured) {
    const Tuner *tuner = context;
    TRY(time_target(tuner->program, target, tuner->device, out_us, out_is_measured));
    say_progress("%s%s: %.1f us (%s)", plan_name(target->schedule.plan),
                 target->schedule.starts_early ? ", with programmatic dependent launch" : "",
                 *out_us, *out_is_measured ? "measured" : "simulated");
    return OK;
}

// The file is made first, so that a bad path costs no trial.
static Status prepare_trials(Arguments *arguments, const char *description, Arena *arena,
                             Tuner *tuner) {
    TRY(option_device(arguments, arena, &tuner->device));
    if (tuner->file.path) {
        TRY(folder_create(path_parent(arena, tuner->file.path), arena));
        TRY(records_add(tuner->file, (Records){0}));
    }
    setenv("WEFT_VIRTUAL_TIMING", "1", true);
    unsetenv("WEFT_VIRTUAL_CHECKS"); // a checked launch has no clock
    hold_interrupts(true);
    tuner->device = choose_device(tuner->device, description, arena);
    hold_interrupts(false);
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART};
    if (sigaction(SIGINT, NULL, &earlier_action) == 0 && earlier_action.sa_handler != SIG_IGN)
        sigaction(SIGINT, &action, NULL);
    return OK;
}

Status tuner_prepare(Arguments *arguments, const Manifest *manifest, const Program *program,
                     const Gpu *gpu, const char *description, Arena *arena,
                     CompileOptions *options) {
    SearchOptions *search = &options->search;
    const char *path = records_path(arguments, arena);
    TRY(read_without(arguments, arena, &search->without));
    TRY(search_haste(arena, &search->haste));
    TRY(records_for(path, gpu, arena, &search->records));
    search->most_sms = manifest->max_sms < gpu->sm_count ? (int)manifest->max_sms : 0;
    search->progress = show_best;
    if (!manifest->trials)
        return OK;
    Tuner *tuner = NEW(arena, Tuner, 1);
    *tuner = (Tuner){program, gpu, {path, gpu->name}, .count = (int)manifest->trials};
    search->is_interrupted = is_interrupted;
    options->trials = (Trials){tuner->count, measure, keep, .context = tuner};
    options->time_target = time_finalist;
    return prepare_trials(arguments, description, arena, tuner);
}
