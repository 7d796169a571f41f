#include "search/learning/learned_model.h"

#include "search/learning/starting_model.h"
#include "support/embedded.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

extern const EmbeddedFile starting_models[];

// Labels and guesses are logarithms of the true latency over the analytic one.
static const float MOST_CORRECTION = 1.4f;
// Trees agree about what none of them has seen, so any task without a record is this uncertain too.
static const float UNSEEN_SPREAD = 0.1f;

static Examples examples_of(Records records, Arena *arena, float **out_labels) {
    Features *features = NEW(arena, Features, records.count);
    float *labels = *out_labels = NEW(arena, float, records.count);
    for (int i = 0; i < records.count; i++) {
        features[i] = records.items[i].features;
        labels[i] = (float)log(records.items[i].latency_us / analytic_latency_us(&features[i]));
    }
    return (Examples){(const float *)features, records.count, FEATURE_COUNT, .labels = labels};
}

Status starting_model_fit(Records records, Arena *arena, Bytes *out_json) {
    float *labels;
    Learner learner;
    if (!records.count)
        return FAIL("there are no records to learn from");
    TRY(learner_fit(examples_of(records, arena, &labels),
                    (Fitting){.members = 1, .trees = 80, .depth = 6}, &learner));
    Status status = learner_save(&learner, arena, out_json);
    learner_free(&learner);
    return status;
}

static int by_task(const void *a, const void *b) {
    return strcmp(((const Record *)a)->task, ((const Record *)b)->task);
}

static int by_task_and_time(const void *left, const void *right) {
    const Record *a = left, *b = right;
    int order = by_task(a, b);
    return order ? order : (a->latency_us > b->latency_us) - (a->latency_us < b->latency_us);
}

// One for each task: the mean of those from the best source.
static Records best_records(Records all, Arena *arena) {
    bool any_is_measured = false;
    FOR_EACH (Record, record, all)
        any_is_measured |= record->is_measured;
    Records sorted = {0}, merged = {0};
    FOR_EACH (Record, record, all)
        if (record->is_measured == any_is_measured)
            PUSH(arena, &sorted, *record);
    if (sorted.count)
        qsort(sorted.items, (size_t)sorted.count, sizeof(Record), by_task_and_time);
    FOR_EACH (Record, record, sorted) {
        Record *last = merged.count ? &merged.items[merged.count - 1] : NULL;
        if (!last || by_task(last, record)) {
            PUSH(arena, &merged, *record);
            continue;
        }
        last->runs = (int)min_i64((int64_t)last->runs + record->runs, INT32_MAX);
        last->latency_us += (record->latency_us - last->latency_us) * record->runs / last->runs;
    }
    return merged;
}

// The local trees learn what the starting model still gets wrong.
static Status fit_local(LearnedModel *learned, Arena *scratch) {
    float *labels;
    Examples examples = examples_of(learned->records, scratch, &labels);
    Guess *guesses = NEW(scratch, Guess, examples.count);
    TRY(learner_guess(&learned->starting, examples, guesses));
    for (int i = 0; i < examples.count; i++)
        labels[i] -= guesses[i].mean;
    return learner_fit(examples, local_fitting(0), &learned->local);
}

Status learned_model_open(Records records, float exploration, uint64_t seed, Arena *arena,
                          LearnedModel *out_learned) {
    *out_learned = (LearnedModel){
        .records = best_records(records, arena), .exploration = exploration, .random = {seed}};
    const char *json = starting_models[0].text;
    if (*json)
        TRY(learner_load((Bytes){(const uint8_t *)json, strlen(json)}, &out_learned->starting));
    Arena scratch = {0};
    out_learned->failure = fit_local(out_learned, &scratch);
    arena_free(&scratch);
    return failed(out_learned->failure) ? learned_model_close(out_learned) : OK;
}

Status learned_model_close(LearnedModel *learned) {
    learner_free(&learned->starting);
    learner_free(&learned->local);
    return learned->failure;
}

static const Record *find_record(const LearnedModel *learned, const Problem *problem,
                                 const Candidate *candidate, Arena *scratch) {
    if (!learned->records.count)
        return NULL;
    Record wanted = {.task = task_key(problem, candidate, scratch)};
    return bsearch(&wanted, learned->records.items, (size_t)learned->records.count, sizeof wanted,
                   by_task);
}

static Status correct(LearnedModel *learned, const Machine *machine, const Problem *problem,
                      Candidate *candidates, int count, Arena *scratch) {
    Features *features = NEW(scratch, Features, count);
    for (int i = 0; i < count; i++)
        features[i] = task_features(machine, problem, &candidates[i]);
    Examples examples = {(const float *)features, count, .width = FEATURE_COUNT};
    Guess *starting = NEW(scratch, Guess, count), *local = NEW(scratch, Guess, count);
    TRY(learner_guess(&learned->starting, examples, starting));
    TRY(learner_guess(&learned->local, examples, local));
    for (int i = 0; i < count; i++) {
        const Record *record = find_record(learned, problem, &candidates[i], scratch);
        Guess guess = {starting[i].mean + local[i].mean, local[i].spread + UNSEEN_SPREAD};
        float hope =
            guess_hope(guess, learned->exploration * 2 * (float)random_unit(&learned->random));
        task_cost_scale(&candidates[i].cost,
                        record ? record->latency_us / analytic_latency_us(&features[i])
                               : expf(fminf(fmaxf(hope, -MOST_CORRECTION), MOST_CORRECTION)));
    }
    return OK;
}

void learned_model_correct(void *context, const Machine *machine, const Problem *problem,
                           Candidate *candidates, int count) {
    LearnedModel *learned = context;
    Arena scratch = {0};
    if (!failed(learned->failure))
        learned->failure = correct(learned, machine, problem, candidates, count, &scratch);
    arena_free(&scratch);
}
