#include "compiler/cli/verify/diagnosis.h"

#include "compiler/cli/session/kept_models.h"
#include "ir/lower/rounding.h"
#include "support/core/text.h"
#include "support/numbers.h"
#include "support/terminal/console.h"

#include <math.h>
#include <string.h>

// With more than this, a setting for the whole model is the better advice.
enum { MOST_NAMED_NODES = 12, MOST_ROUNDS = 4 };

typedef struct {
    Precision precision;
    bool is_for_all;
    Words nodes;
} Setting;

typedef struct {
    Graph graph;
    Rounding rounding;
    bool passes;
} Trial;

static bool names(const Words *nodes, const char *name) {
    FOR_EACH (const char *, node, *nodes)
        if (!strcmp(*node, name))
            return true;
    return false;
}

static int first_overflow(const Trial *trial) {
    for (int i = 0; i < trial->graph.nodes.count; i++)
        if (trial->rounding.nodes[i].largest > HALF_MAX)
            return i;
    return NO_NODE;
}

static Status try_setting(const Patient *patient, const Setting *setting, Arena *arena,
                          Trial *out_trial) {
    Graph *graph = &out_trial->graph;
    TRY(import_kept_model(patient->session, patient->manifest, patient->model, arena, graph));
    FOR_EACH (Node, node, graph->nodes)
        if (node->precision < setting->precision &&
            (setting->is_for_all || names(&setting->nodes, node->name)))
            node->precision = setting->precision;
    TRY(prepare_kept_model(patient->session, patient->manifest, patient->model, graph));
    TRY(trace_rounding(graph, patient->item.inputs, arena, &out_trial->rounding));
    out_trial->passes = first_overflow(out_trial) == NO_NODE;
    for (int i = 0; i < graph->outputs.count; i++) {
        Verdict verdict;
        TRY(judge_result(patient->item.judge, i, out_trial->rounding.outputs[i], arena, &verdict));
        out_trial->passes &= verdict.excess <= 1;
    }
    return OK;
}

// The first past the tolerance, else the worst: an output may also fail in only some of its
// channels.
static int first_drift(const Trial *trial, double tolerance) {
    const NodeRounding *nodes = trial->rounding.nodes;
    int worst = 0;
    for (int i = 0; i < trial->graph.nodes.count && nodes[worst].error <= tolerance; i++)
        worst = nodes[i].error > nodes[worst].error ? i : worst;
    return worst;
}

static void add_name(Setting *setting, const Node *node, Arena *arena) {
    if (!names(&setting->nodes, node->name))
        PUSH(arena, &setting->nodes, arena_printf(arena, "%s", node->name));
}

// A node drifts by what it is given, too.
static void add_with_sources(const Graph *graph, int index, int depth, Setting *setting,
                             Arena *arena) {
    const Node *node = &graph->nodes.items[index];
    add_name(setting, node, arena);
    FOR_EACH (const int, input, node->inputs)
        if (depth && setting->nodes.count <= MOST_NAMED_NODES && *input != NO_TENSOR &&
            graph->tensors.items[*input].producer != NO_NODE)
            add_with_sources(graph, graph->tensors.items[*input].producer, depth - 1, setting,
                             arena);
}

static void widen_setting(const Patient *patient, const Trial *trial, int round, Setting *setting,
                          Arena *arena) {
    const Graph *graph = &trial->graph;
    if (first_overflow(trial) == NO_NODE) {
        setting->precision = PRECISION_FP32; // tf32 rounds as fp16 does
        add_with_sources(graph, first_drift(trial, patient->tolerance), round, setting, arena);
    }
    for (int i = 0; i < graph->nodes.count && setting->nodes.count <= MOST_NAMED_NODES; i++)
        if (trial->rounding.nodes[i].largest > HALF_MAX)
            add_name(setting, &graph->nodes.items[i], arena);
}

static const char *describe_fault(const Patient *patient, const Trial *trial, Arena *arena) {
    int overflow = first_overflow(trial);
    int index = overflow == NO_NODE ? first_drift(trial, patient->tolerance) : overflow;
    const char *name = quoted(arena, trial->graph.nodes.items[index].name);
    if (overflow != NO_NODE)
        return arena_printf(
            arena, "node %s is the first to overflow: it meets %.3g, and fp16 ends at 65504", name,
            trial->rounding.nodes[index].largest);
    return arena_printf(arena, "node %s is the first to drift: rounding puts it off by %.1e", name,
                        trial->rounding.nodes[index].error);
}

static const char *as_options(const Patient *patient, const Setting *setting, Arena *arena) {
    const char *model = weft_bundle_model_name(patient->session->bundle, patient->model);
    const char *precision = precision_name(setting->precision);
    Text text = text_new(arena);
    for (int i = 0; i < (setting->is_for_all ? 1 : setting->nodes.count); i++) {
        const char *scope = setting->is_for_all
                                ? model
                                : arena_printf(arena, "%s:%s", model, setting->nodes.items[i]);
        text_printf(&text, " --precision %s",
                    shell_word(arena, arena_printf(arena, "%s=%s", scope, precision)));
    }
    return text.data;
}

// Names more nodes in each round, and then tries the whole model.
static Status find_cure(const Patient *patient, Trial *trial, Arena *trial_arena, Arena *arena,
                        const char **out_cure) {
    Setting setting = {.precision = PRECISION_TF32};
    for (int round = 0; !setting.is_for_all || setting.precision != PRECISION_FP32; round++) {
        if (setting.is_for_all)
            setting.precision = PRECISION_FP32;
        else
            widen_setting(patient, trial, round, &setting, arena);
        if (!setting.is_for_all && (round == MOST_ROUNDS || setting.nodes.count > MOST_NAMED_NODES))
            setting = (Setting){PRECISION_TF32, .is_for_all = true};
        arena_free(trial_arena);
        TRY(try_setting(patient, &setting, trial_arena, trial));
        if (trial->passes) {
            *out_cure = arena_printf(arena, "Simulated on the CPU, this cures it:%s",
                                     as_options(patient, &setting, arena));
            return OK;
        }
    }
    *out_cure = "No precision cures it in a simulation on the CPU.";
    return OK;
}

static Status examine(const Patient *patient, Arena *trial_arena, Arena *arena,
                      const char **out_finding) {
    Trial trial;
    TRY(try_setting(patient, &(Setting){0}, trial_arena, &trial));
    *out_finding = NULL;
    if (trial.passes || !trial.graph.nodes.count)
        return OK;
    const char *fault = describe_fault(patient, &trial, arena), *cure = "";
    bool is_automatic = false;
    FOR_EACH (const Node, node, trial.graph.nodes)
        is_automatic |= node->is_automatic;
    if (is_automatic)
        cure = "The precision was chosen for other inputs. Compile again with these as --samples.";
    else
        TRY(find_cure(patient, &trial, trial_arena, arena, &cure));
    *out_finding = arena_printf(arena, "%s.\n  %s", fault, cure);
    return OK;
}

Status diagnose(const Patient *patient, Arena *arena, const char **out_finding) {
    say_progress("looking for the cause on the CPU");
    Arena trial_arena = {0};
    Status status = examine(patient, &trial_arena, arena, out_finding);
    arena_free(&trial_arena);
    return status;
}
