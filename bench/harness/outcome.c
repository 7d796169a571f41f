#include "bench/harness/outcome.h"

#include "compiler/cli/energy/plan.h"
#include "ir/schedule/schedule.h"
#include "support/core/text.h"
#include "support/terminal/console.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1 };

static const char *const SOURCE_NAMES[] = {"predicted", "simulated", "measured"};

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double quantile(double *values, int count, double share) {
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    double place = share * (count - 1), low = values[(int)floor(place)];
    return low + (values[(int)ceil(place)] - low) * (place - floor(place));
}

static double time_at(const Outcome *outcome, double share) {
    return quantile(outcome->times_us.items, outcome->times_us.count, share);
}

static double spread(const Outcome *outcome) {
    return (time_at(outcome, 0.75) - time_at(outcome, 0.25)) / time_at(outcome, 0.5);
}

static double throughput_per_s(const Outcome *outcome) {
    double total_us = 0;
    FOR_EACH (double, time_us, outcome->times_us)
        total_us += *time_us;
    return 1e6 * outcome->times_us.count / total_us;
}

// NaN where the two cannot be compared.
static double ratio(const Outcome *outcome, const Outcome *fused) {
    if (!has_figures(outcome) || !has_figures(fused) || outcome->source != fused->source)
        return NAN;
    return time_at(outcome, 0.5) / time_at(fused, 0.5);
}

static const Outcome *best_rival(const Outcomes *outcomes) {
    const Outcome *fused = outcomes->items, *best = NULL;
    FOR_EACH (Outcome, outcome, *outcomes)
        if (outcome != fused && ratio(outcome, fused) < (best ? ratio(best, fused) : INFINITY))
            best = outcome;
    return best;
}

static void add_cells(Table *table, const Outcome *outcome, const Outcome *fused) {
    bool varies = outcome->times_us.count > 1;
    Arena *arena = table->arena;
    table_cell(table, "%s", outcome->name);
    table_cell(table, "%s", SOURCE_NAMES[outcome->source]);
    table_cell(table, "%.1f us", time_at(outcome, 0.5));
    table_cell(table, "%s", varies ? arena_printf(arena, "%.1f us", time_at(outcome, 0.99)) : "-");
    table_cell(table, "%s", varies ? arena_printf(arena, "%.1f%%", 100 * spread(outcome)) : "-");
    table_cell(table, "%.0f", throughput_per_s(outcome));
    table_cell(table, "%s",
               outcome->device_bytes ? readable_bytes(arena, outcome->device_bytes) : "-");
    table_cell(table, "%s",
               outcome->energy_mj > 0 ? readable_energy(outcome->energy_mj, arena) : "-");
    table_cell(table, "%.1e", outcome->error);
    double times = ratio(outcome, fused);
    table_cell(table, "%s", isnan(times) ? "not comparable" : arena_printf(arena, "%.2fx", times));
}

static void print_finishes(const Session *session, const Outcomes *outcomes) {
    int models = weft_bundle_model_count(session->bundle);
    char *alignment = memset(NEW(session->arena, char, models + 2), 'r', (size_t)models + 1);
    alignment[0] = 'l';
    Table table = {session->arena, .alignment = alignment};
    table_cell(&table, "done at");
    for (int m = 0; m < models; m++)
        table_cell(&table, "%s", shown(session->arena, weft_bundle_model_name(session->bundle, m)));
    FOR_EACH (Outcome, outcome, *outcomes) {
        if (!has_figures(outcome) || !outcome->finishes_us)
            continue;
        table_cell(&table, "%s (%s)", outcome->name, SOURCE_NAMES[outcome->source]);
        for (int m = 0; m < models; m++)
            table_cell(&table, "%.1f us", outcome->finishes_us[m]);
        for (int run = 0; run < outcome->later_finishes_us.count; run++) {
            table_cell(&table, "  in run %d", run + 1);
            for (int m = 0; m < models; m++)
                table_cell(&table, "%.1f us", outcome->later_finishes_us.items[run][m]);
        }
    }
    putchar('\n');
    table_print(&table);
}

static void print_what_if(const Session *session, const Outcomes *outcomes) {
    Table table = {session->arena, .alignment = "lrr"};
    table_cell(&table, "counters doubled, launches halved");
    table_cell(&table, "simulated");
    table_cell(&table, "over %s", outcomes->items[0].name);
    FOR_EACH (Outcome, outcome, *outcomes) {
        if (!has_figures(outcome) || outcome->what_if_us <= 0)
            continue;
        table_cell(&table, "%s", outcome->name);
        table_cell(&table, "%.1f us", outcome->what_if_us);
        table_cell(&table, "%.2fx", outcome->what_if_us / outcomes->items[0].what_if_us);
    }
    putchar('\n');
    table_print(&table);
}

// What the bundle gains over a stream for each model, unless it is that.
static void print_gain(const Outcomes *outcomes) {
    const Outcome *emitted = NULL, *baseline = NULL;
    FOR_EACH (Outcome, outcome, *outcomes)
        if (outcome->is_emitted)
            emitted = outcome;
        else if (!strcmp(outcome->name, plan_name(PLAN_MULTI_STREAM)))
            baseline = outcome;
    if (emitted && baseline && !isnan(ratio(baseline, emitted)))
        printf("The emitted plan, %s, runs at %.2fx the speed of %s (%s).\n", emitted->name,
               ratio(baseline, emitted), baseline->name, SOURCE_NAMES[baseline->source]);
}

void print_table(const Session *session, const char *device, const Outcomes *outcomes) {
    static const char *const headings[] = {"row",    "source", "median", "p99",  "spread",
                                           "runs/s", "memory", "energy", "error"};
    printf("%s on %s\n\n",
           counted(session->arena, weft_bundle_model_count(session->bundle), "model"), device);
    Table table = {session->arena, .alignment = "llrrrrrrrr"},
          remarks = {session->arena, .alignment = "ll"};
    for (int i = 0; i < COUNT_OF(headings); i++)
        table_cell(&table, "%s", headings[i]);
    table_cell(&table, "over %s", outcomes->items[0].name);
    FOR_EACH (Outcome, outcome, *outcomes) {
        if (has_figures(outcome))
            add_cells(&table, outcome, outcomes->items);
        const char *remark = outcome->skipped   ? outcome->skipped
                             : outcome->failure ? outcome->failure
                                                : outcome->note;
        if (!remark)
            continue;
        table_cell(&remarks, "%s", outcome->name);
        table_cell(&remarks, "%s%s",
                   outcome->skipped      ? "skipped: "
                   : outcome->failure    ? "FAILED: "
                   : outcome->is_emitted ? "the emitted plan: "
                                         : "",
                   remark);
    }
    table_print(&table);
    if (weft_bundle_model_count(session->bundle) > 1)
        print_finishes(session, outcomes);
    if (outcomes->items[0].what_if_us > 0)
        print_what_if(session, outcomes);
    putchar('\n');
    table_print(&remarks);

    const Outcome *best = best_rival(outcomes);
    if (best)
        printf("\nfused runs at %.2fx the speed of the best other row, %s (%s).\n",
               ratio(best, outcomes->items), best->name, SOURCE_NAMES[best->source]);
    print_gain(outcomes);
}

// A driver's or a peer's message need not be valid UTF-8.
static json_t *json_text(Arena *arena, const char *text) {
    json_t *json = text ? json_string(text) : json_null();
    return json ? json : json_string(quoted(arena, text));
}

static json_t *json_finishes(const Session *session, const double *finishes_us) {
    json_t *finishes = finishes_us ? json_object() : json_null();
    for (int m = 0; finishes_us && m < weft_bundle_model_count(session->bundle); m++)
        json_object_set_new(finishes, weft_bundle_model_name(session->bundle, m),
                            json_real(finishes_us[m]));
    return finishes;
}

static json_t *json_row(const Session *session, const Outcome *outcome, const Outcome *fused) {
    json_t *later = outcome->later_finishes_us.count ? json_array() : NULL;
    for (int run = 0; run < outcome->later_finishes_us.count; run++)
        json_array_append_new(later, json_finishes(session, outcome->later_finishes_us.items[run]));
    double times = ratio(outcome, fused);
    // clang-format off
    return json_pack("{ss sf ss sf sf si sf so so so so so* sf so so}",
        "name", outcome->name,
        "latency_us", time_at(outcome, 0.5),
        "source", SOURCE_NAMES[outcome->source],
        "p99_us", time_at(outcome, 0.99),
        "spread", spread(outcome),
        "runs", outcome->source == SOURCE_PREDICTED ? 0 : outcome->times_us.count,
        "throughput_per_s", throughput_per_s(outcome),
        "what_if_us", outcome->what_if_us > 0 ? json_real(outcome->what_if_us) : json_null(),
        "device_bytes", outcome->device_bytes ? json_integer((json_int_t)outcome->device_bytes) : json_null(),
        "energy_mj", outcome->energy_mj > 0 ? json_real(outcome->energy_mj) : json_null(),
        "finishes_us", json_finishes(session, outcome->finishes_us),
        "later_finishes_us", later,
        "error", outcome->error,
        "note", json_text(session->arena, outcome->note),
        "ratio", isnan(times) ? json_null() : json_real(times));
    // clang-format on
}

void print_json(const Session *session, const char *device, const char *gpu,
                const Outcomes *outcomes) {
    json_t *models = json_array(), *rows = json_array(), *skipped = json_array(),
           *failures = json_array();
    for (int m = 0; m < weft_bundle_model_count(session->bundle); m++)
        json_array_append_new(
            models, json_text(session->arena, weft_bundle_model_name(session->bundle, m)));
    const char *emitted = NULL;
    FOR_EACH (Outcome, outcome, *outcomes) {
        emitted = outcome->is_emitted ? outcome->name : emitted;
        if (has_figures(outcome))
            json_array_append_new(rows, json_row(session, outcome, outcomes->items));
        else
            json_array_append_new(
                outcome->skipped ? skipped : failures,
                json_pack("{ss so}", "name", outcome->name, "reason",
                          json_text(session->arena,
                                    outcome->skipped ? outcome->skipped : outcome->failure)));
    }
    const Outcome *best = best_rival(outcomes);
    json_t *headline =
        best ? json_pack("{ss sf ss}", "baseline", best->name, "ratio",
                         ratio(best, outcomes->items), "source", SOURCE_NAMES[best->source])
             : json_null();
    // clang-format off
    json_t *json = json_pack("{si so so so so so so so so}",
        "format_version", FORMAT_VERSION,
        "device", json_text(session->arena, device),
        "gpu", json_text(session->arena, gpu),
        "models", models,
        "emitted", json_text(session->arena, emitted),
        "rows", rows,
        "skipped", skipped,
        "failed", failures,
        "headline", headline);
    // clang-format on
    json_dumpf(json, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(json);
}
