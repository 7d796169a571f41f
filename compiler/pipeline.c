#include "compiler/pipeline.h"

#include "compiler/frontend/passes/passes.h"
#include "ir/program/program_text.h"

#include <string.h>

enum { REGISTERS_PER_RETRY = 16, MOST_RETRIES = 2 };

static bool runs_again(const Pass *pass) {
    for (const Pass *later = pass + 1; later->name; later++)
        if (!strcmp(later->name, pass->name))
            return true;
    return false;
}

StageNames stage_names(Arena *arena) {
    static const char *const after_passes[] = {"precision", "lower", "search"};
    StageNames names = {0};
    PUSH(arena, &names, "import");
    for (const Pass *pass = graph_passes; pass->name; pass++)
        if (!runs_again(pass))
            PUSH(arena, &names, pass->name);
    for (int i = 0; i < COUNT_OF(after_passes); i++)
        PUSH(arena, &names, after_passes[i]);
    return names;
}

static bool is_dumped(const CompileOptions *options, const char *stage) {
    return options->dump_after && !strcmp(options->dump_after, stage);
}

static void dump_graph(const CompileOptions *options, const char *stage, const Graph *graph,
                       Arena *scratch) {
    if (is_dumped(options, stage))
        options->dump(arena_printf(scratch, "model %s\n%s", quoted(scratch, graph->name),
                                   graph_text(graph, scratch)));
}

static Status add_model(const CompileOptions *options, Feeds *feeds, int model, Arena *scratch,
                        Program *program, ModelSummary *out_summary) {
    const ModelSource *source = &options->models[model];
    options->progress(arena_printf(scratch, "reading %s", source->path));
    Graph graph;
    Notices notices = {0};
    TRY(import_fed_model(feeds, options->models, model, scratch, &notices, &graph));
    for (int i = 0; i < notices.count; i++)
        options->notice(notices.items[i]);
    out_summary->node_count = graph.nodes.count;
    dump_graph(options, "import", &graph, scratch);

    for (const Pass *pass = graph_passes; pass->name; pass++) {
        TRY_AT(run_pass(pass, &graph), "%s", source->path);
        if (!runs_again(pass))
            dump_graph(options, pass->name, &graph, scratch);
    }

    PrecisionChoice *choice =
        options->precisions ? &options->precisions[model] : &(PrecisionChoice){.arena = scratch};
    TRY_AT(pass_samples_on(feeds, model, &graph, choice), "%s", source->path);
    TRY_AT(choose_precision(&graph, choice, options->progress), "%s", source->path);
    for (int i = 0; i < graph.notices.count; i++)
        options->notice(arena_printf(scratch, "%s: %s", source->path, graph.notices.items[i]));
    dump_graph(options, "precision", &graph, scratch);

    TRY(add_boxes(feeds, model, &graph));
    return status_at(lower_fed_model(feeds, model, &graph, program), "%s", source->path);
}

// One graph at a time: its fp32 weights are the largest thing that the compiler holds.
Status compile_program(const CompileOptions *options, Arena *arena, Program *out_program,
                       ModelSummary **out_models) {
    *out_program = (Program){.arena = arena};
    *out_models = NEW(arena, ModelSummary, options->model_count);
    Feeds *feeds = options->feeds ? options->feeds : feeds_new(arena);
    for (int i = 0; i < options->model_count; i++) {
        Arena scratch = {0};
        Status status = add_model(options, feeds, i, &scratch, out_program, *out_models + i);
        arena_free(&scratch);
        TRY(status);
        TRY(codegen_check_limits(out_program));
    }
    link_delays(feeds, out_program);
    if (is_dumped(options, "lower"))
        options->dump(program_text(out_program, arena));
    return status_at(program_verify(out_program), "a fault in Weft's lowering; please report it");
}

// What the stages for one GPU are given. None changes it.
typedef struct {
    const CompileOptions *options;
    const Program *program;
    const Gpu *gpu;
    Arena *arena;
} Job;

static bool has_goals(const Job *job) {
    const SearchOptions *search = &job->options->search;
    return needs_fused_kernel(search->goals, job->program->models.count, search->most_sms,
                              search->without);
}

// `out_given` gets no tilings where there is no file.
static Status read_given_schedule(const Job *job, Schedule *out_given) {
    const CompileOptions *options = job->options;
    const char *path = options->schedule_path;
    Target given = {.gpu = job->gpu};
    *out_given = given.schedule;
    if (!path)
        return OK;
    TRY(read_schedule_file(options, path, SCHEDULE_GIVEN, job->program, job->arena, &given, NULL));
    *out_given = given.schedule;
    if (options->plan == (is_separate(out_given) ? REQUEST_FUSED : REQUEST_SEPARATE))
        return FAIL("%s: is a schedule of %s, and the plan asked for is \"%s\"; give --plan auto",
                    path, is_separate(out_given) ? "separate kernels" : "the fused kernel",
                    plan_request_name(options->plan));
    if (is_separate(out_given) && has_goals(job))
        return status_at(
            refuse_separate_kernels("give the " FUSED_SCHEDULE_FILE " that was written beside it"),
            "%s", path);
    return OK;
}

// Trials add their records to `search`.
static Status find_fused(const Job *job, const Schedule *given, SearchOptions *search,
                         Schedule *out_schedule) {
    const CompileOptions *options = job->options;
    if (given->tilings && !is_separate(given)) {
        *out_schedule = *given;
        return OK;
    }
    options->progress(
        arena_printf(job->arena, "searching schedules for %d steps", job->program->steps.count));
    return options->trials.count && options->plan != REQUEST_SEPARATE
               ? search_with_trials(job->program, job->gpu, search, options->trials, job->arena,
                                    out_schedule)
               : search_schedule(job->program, job->gpu, *search, job->arena, out_schedule);
}

// Predicts every plan, and gives the best of those with separate kernels.
static Status find_separate(const Job *job, const Schedule *given, const Schedule *fused,
                            SearchOptions search, Prediction *out_prediction,
                            Schedule *out_schedule) {
    job->options->progress("tuning the plans of separate kernels");
    search.is_interrupted = NULL; // plans cut short would flatter the fused one
    TRY(predict(job->program, fused, job->gpu, search, job->arena, out_prediction));
    *out_schedule = is_separate(given) ? *given : out_prediction->best_separate;
    return is_separate(given)
               ? predict_again(job->program, given, job->gpu, search, job->arena, out_prediction)
               : OK;
}

static PlanChoice choose_plan(const Job *job, const Schedule *given, const Schedule *fused,
                              const Schedule *separate, const Prediction *prediction) {
    if (given->tilings)
        return (PlanChoice){is_separate(given), "as the given schedule says"};
    if (job->options->plan != REQUEST_AUTO)
        return (PlanChoice){job->options->plan == REQUEST_SEPARATE, "as asked"};
    if (has_goals(job))
        return (PlanChoice){false,
                            "which alone heeds priorities, deadlines, --max-sms and --without"};
    return choose_by_prediction(prediction->fused, prediction->by_plan[separate->plan],
                                doubt_of_fused(job->program, fused, job->gpu), job->arena);
}

static Status compile_kernel(const Job *job, Target *target) {
    TRY_AT(schedule_verify(job->program, &target->schedule),
           "a fault in Weft's search; please report it");
    job->options->progress(arena_printf(job->arena, "compiling the kernel%s for sm_%d",
                                        is_separate(&target->schedule) ? "s" : "",
                                        job->gpu->architecture));
    return codegen_kernel(job->program, &target->schedule, job->gpu, job->arena, &target->kernel);
}

// A kernel that spills or serialises wgmma is searched again with smaller tiles, unless its
// schedule was given.
static Status compile_fused(const Job *job, SearchOptions search, Target *target,
                            Prediction *prediction) {
    int retries = job->options->schedule_path ? 0 : MOST_RETRIES;
    TRY(compile_kernel(job, target));
    for (int retry = 1; retry <= retries && !kernel_is_sound(&target->kernel); retry++) {
        if (target->kernel.serialises_wgmma && retry == retries) {
            job->options->progress("ptxas serialises wgmma; searching again without it");
            search.without |= wgmma_techniques();
        } else {
            job->options->progress(
                "the kernel is short of registers; searching again with smaller tiles");
            search.registers_held_back += REGISTERS_PER_RETRY;
        }
        TRY(search_schedule(job->program, job->gpu, search, job->arena, &target->schedule));
        if (prediction)
            TRY(predict_again(job->program, &target->schedule, job->gpu, search, job->arena,
                              prediction));
        TRY(compile_kernel(job, target));
    }
    return OK;
}

Status compile_without_spills(const CompileOptions *options, const Program *program,
                              SearchOptions search, Arena *arena, Target *target) {
    return compile_fused(&(Job){options, program, target->gpu, arena}, search, target, NULL);
}

// Waiting blocks hold SMs that another stream could use, so starting early is tried both ways.
static Status time_separate(const Job *job, SearchOptions search, Target *target,
                            Prediction *prediction, double *out_us) {
    const CompileOptions *options = job->options;
    Target other = *target;
    other.schedule.starts_early ^= true;
    double other_us;
    bool is_measured;
    TRY(options->time_target(options->trials.context, target, out_us, &is_measured));
    if (job->gpu->architecture < 90)
        return OK;
    TRY(options->time_target(options->trials.context, &other, &other_us, &is_measured));
    if (other_us >= *out_us)
        return OK;
    *out_us = other_us;
    *target = other;
    return predict_again(job->program, &other.schedule, job->gpu, search, job->arena, prediction);
}

static Status choose_on_device(const Job *job, const Target *fused, double separate_us,
                               PlanChoice *out_choice) {
    double fused_us;
    bool is_measured;
    TRY(job->options->time_target(job->options->trials.context, fused, &fused_us, &is_measured));
    *out_choice = choose_by_trial(fused_us, separate_us, is_measured, job->arena);
    return OK;
}

static void warn_of_deadlines(const CompileOptions *options, const Program *program,
                              const Prediction *prediction, Arena *arena) {
    for (int i = 0; options->search.goals && i < program->models.count; i++) {
        double deadline_us = options->search.goals[i].deadline_us;
        if (deadline_us > 0 && prediction->model_finishes[PLAN_FUSED][i] > deadline_us)
            options->notice(arena_printf(
                arena,
                "model %s misses its deadline of %g ms: the best that %s is %.3f ms (predicted); "
                "allow that much, or relax the other models' goals",
                quoted(arena, program->models.items[i].name), deadline_us / 1000,
                options->schedule_path ? "this schedule does" : "the search found",
                prediction->model_finishes[PLAN_FUSED][i] / 1000));
    }
}

static void note_assumptions(const CompileOptions *options, const Program *program, Arena *arena) {
    FOR_EACH (const Model, model, program->models) {
        const Repetition *repetition = &model->repetition;
        if (repetition->count != COUNT_FIXED)
            options->notice(arena_printf(
                arena, "model %s is tuned, and its time predicted, for %d of its %d items",
                quoted(arena, model->name), usual_items(repetition), repetition->items));
        if (repetition->every > 1)
            options->notice(
                arena_printf(arena, "the predictions are of a first run, which does model %s whole",
                             quoted(arena, model->name)));
    }
}

static void dump_schedule(const Job *job, const Schedule *schedule) {
    if (!is_dumped(job->options, "search"))
        return;
    Text text = text_new(job->arena);
    schedule_print(job->program, schedule, &text);
    job->options->dump(text.data);
}

Status compile_for_gpu(const CompileOptions *options, const Program *program,
                       const ModelSummary *models, const Gpu *gpu, Arena *arena,
                       Compiled *out_compiled) {
    const Job job = {options, program, gpu, arena};
    *out_compiled = (Compiled){.target.gpu = gpu};
    Prediction *prediction = &out_compiled->prediction;
    SearchOptions search = options->search;
    search.out_milestones = &out_compiled->milestones;

    Schedule given;
    Target fused = {.gpu = gpu}, separate = {.gpu = gpu};
    TRY(read_given_schedule(&job, &given));
    TRY(find_fused(&job, &given, &search, &fused.schedule));
    TRY(find_separate(&job, &given, &fused.schedule, search, prediction, &separate.schedule));
    PlanChoice choice = choose_plan(&job, &given, &fused.schedule, &separate.schedule, prediction);
    if (options->stops_after_dump) {
        dump_schedule(&job, choice.is_separate ? &separate.schedule : &fused.schedule);
        return OK;
    }

    bool has_trials = options->trials.count && !(search.is_interrupted && search.is_interrupted());
    bool tries_both = has_trials && options->plan == REQUEST_AUTO && !has_goals(&job);
    if (!choice.is_separate || tries_both) {
        TRY(compile_fused(&job, search, &fused, prediction));
        choice = choose_plan(&job, &given, &fused.schedule, &separate.schedule,
                             prediction); // it may have spilled
    }
    double separate_us = 0;
    if (choice.is_separate || tries_both) {
        TRY(compile_kernel(&job, &separate));
        if (has_trials)
            TRY(time_separate(&job, search, &separate, prediction, &separate_us));
    }
    if (tries_both)
        TRY(choose_on_device(&job, &fused, separate_us, &choice));

    out_compiled->target = choice.is_separate ? separate : fused;
    out_compiled->fused = fused.schedule;
    out_compiled->summary =
        summarize(program, models, &out_compiled->target, prediction, choice.reason, arena);
    dump_schedule(&job, &out_compiled->target.schedule);
    note_assumptions(options, program, arena);
    warn_of_deadlines(options, program, prediction, arena);
    return OK;
}

Status predict_kept_schedules(const CompileOptions *options, const Program *program,
                              const ModelSummary *models, Arena *arena, Compiled *compiled) {
    const Target *target = &compiled->target;
    const Job job = {options, program, target->gpu, arena};
    SearchOptions search = options->search;
    Schedule kept_fused = compiled->fused, separate;
    TRY(find_fused(&job, &kept_fused, &search, &compiled->fused));
    TRY(find_separate(&job, &target->schedule, &compiled->fused, search, &compiled->prediction,
                      &separate));
    compiled->summary = summarize(program, models, target, &compiled->prediction,
                                  "as the folder's schedule says", arena);
    warn_of_deadlines(options, program, &compiled->prediction, arena);
    return OK;
}
