#include "compiler/frontend/precision/calibration.h"

#include "compiler/frontend/precision/families.h"
#include "compiler/frontend/precision/histogram.h"
#include "compiler/frontend/precision/rules.h"
#include "ir/reference/reference.h"
#include "support/core/text.h"
#include "support/numbers.h"
#include "support/terminal/console.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_KEPT_SAMPLES = 32, MOST_PROBES = 8 };

// For all the runs that tell what each family costs, which take one sample at the least.
static const double MULTIPLICATIONS_FOR_PROBES = 2e11;

// A family stays in fp16 if it has at least that share of the squared error, and that many times
// its share of the multiplications. Together they have at most that share of the multiplications.
static const double NOTABLE_SHARE = 0.08, NOTABLE_RATIO = 3, MOST_KEPT_SHARE = 0.1;
static const double HARMLESS_ERROR = 5e-3;

typedef struct {
    Graph *graph;
    Families families;
    const PrecisionChoice *choice;
    void ***answers; // by sample, and then by output
    Arena *arena;
} Calibration;

static Status observe(const Calibration *c, int sample, Histogram *histograms, Arena *scratch) {
    const Graph *graph = c->graph;
    ReferenceRun run = reference_begin(graph, c->choice->samples.items[sample].inputs, scratch);
    Status status = OK;
    for (int i = NO_NODE; i < graph->nodes.count && !failed(status); i++) {
        status = i == NO_NODE ? OK : reference_step(&run, &graph->nodes.items[i]);
        FOR_EACH (const int, made, i == NO_NODE ? graph->inputs : graph->nodes.items[i].outputs)
            if (is_source_of_family(&c->families, *made))
                histogram_add(&histograms[c->families.heads[*made]], &run.tensors[*made]);
    }
    c->answers[sample] = NEW(c->arena, void *, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count && !failed(status); i++) {
        const Tensor *output = &run.tensors[graph->outputs.items[i]];
        c->answers[sample][i] = arena_copy(c->arena, output->data, tensor_host_bytes(output));
    }
    reference_end(&run);
    return status;
}

// Gives the quantisers their steps and zero points.
static Status calibrate(const Calibration *c, Quantization *quantization) {
    Histogram *histograms = NEW(c->arena, Histogram, c->graph->tensors.count);
    for (int i = 0; i < c->graph->tensors.count; i++)
        if (c->families.heads[i] == i)
            histograms[i] = histogram_new(c->arena);
    for (int i = 0; i < c->choice->samples.count; i++) {
        Arena scratch = {0};
        Status status = observe(c, i, histograms, &scratch);
        arena_free(&scratch);
        TRY_AT(status, "on %s", c->choice->samples.items[i].name);
    }
    FOR_EACH (Quantizer, quantizer, quantization->quantizers) {
        int head = quantizer->tensor;
        *quantizer = histogram_quantizer(&histograms[head]);
        quantizer->tensor = head;
    }
    return OK;
}

// Of one output, over some samples.
typedef struct {
    double error_squares, squares;
    int64_t rows, agreements; // on the largest of each row, in an output of one or two axes
} Damage;

static int64_t top_class(const Tensor *scores, int64_t first, int64_t count) {
    int64_t top = first;
    for (int64_t i = first; i < first + count; i++)
        top = tensor_element(scores, i) > tensor_element(scores, top) ? i : top;
    return top;
}

static void add_damage(const Tensor *answer, const Tensor *result, Damage *damage) {
    int64_t count = shape_elements(&answer->shape);
    for (int64_t i = 0; i < count; i++)
        if (isfinite(tensor_element(answer, i))) {
            damage->error_squares += pow(tensor_element(result, i) - tensor_element(answer, i), 2);
            damage->squares += pow(tensor_element(answer, i), 2);
        }
    int axis = answer->shape.rank > 1;
    int64_t classes = answer->shape.rank ? answer->shape.dims[axis] : 1;
    if (!type_is_float(answer->type) || classes < 2 ||
        shape_span(&answer->shape, axis, answer->shape.rank) != classes)
        return;
    for (int64_t first = 0; first < count; first += classes, damage->rows++)
        damage->agreements +=
            top_class(answer, first, classes) == top_class(result, first, classes);
}

// By output, on so many samples, which are spread over all of them.
static Status find_damage(const Calibration *c, const Quantizer *quantizers, int count, int samples,
                          Damage **out_damages) {
    Arena arena = {0};
    Graph graph;
    Status status = quantized_graph(&c->families, quantizers, count, &arena, &graph);
    *out_damages = NEW(c->arena, Damage, graph.outputs.count);
    for (int64_t i = 0; i < samples && !failed(status); i++) {
        Arena scratch = {0};
        int64_t sample = i * c->choice->samples.count / samples;
        void **results = NEW(&scratch, void *, graph.outputs.count);
        status = reference_run(&graph, c->choice->samples.items[sample].inputs, &scratch, results);
        for (int j = 0; j < graph.outputs.count && !failed(status); j++) {
            Tensor answer = graph.tensors.items[graph.outputs.items[j]], result = answer;
            answer.data = c->answers[sample][j];
            result.data = results[j];
            add_damage(&answer, &result, &(*out_damages)[j]);
        }
        arena_free(&scratch);
    }
    arena_free(&arena);
    return status;
}

static double squared_error(const Damage *damage) {
    return damage->squares > 0 ? damage->error_squares / damage->squares : 0;
}

// By quantiser: the outputs' squared errors when it is the only one. Such errors about add up.
static Status probe(const Calibration *c, const Quantization *quantization, double work,
                    double *out_errors) {
    int count = quantization->quantizers.count;
    int samples = (int)fmax(fmin(MULTIPLICATIONS_FOR_PROBES / (work * count),
                                 fmin(c->choice->samples.count, MOST_PROBES)),
                            1);
    for (int i = 0; i < count; i++) {
        Damage *damages;
        TRY(find_damage(c, &quantization->quantizers.items[i], 1, samples, &damages));
        for (int j = 0; j < c->graph->outputs.count; j++)
            out_errors[i] += squared_error(&damages[j]);
    }
    return OK;
}

static Status spare_the_worst(const Calibration *c, Quantization *quantization) {
    Quantizer *all = quantization->quantizers.items;
    int count = quantization->quantizers.count, layers = 0;
    double *errors = NEW(c->arena, double, count), total = 0, work = 0, spared = 0;
    FOR_EACH (const Node, node, c->graph->nodes)
        work += node_multiplications(c->graph, node);
    TRY(probe(c, quantization, work, errors));
    for (int i = 0; i < count; i++)
        total += errors[i];
    const char *first = NULL;
    for (double left = total; count && left > HARMLESS_ERROR * HARMLESS_ERROR;) {
        int worst = -1;
        for (int i = 0; i < count; i++) {
            double share = c->families.multiplications[all[i].tensor] / work;
            if (errors[i] >= total * fmax(NOTABLE_SHARE, NOTABLE_RATIO * share) &&
                spared + share <= MOST_KEPT_SHARE && (worst < 0 || errors[i] > errors[worst]))
                worst = i;
        }
        if (worst < 0)
            break;
        int head = all[worst].tensor;
        first = first ? first : first_quantized_layer(&c->families, head);
        layers += count_quantized_layers(&c->families, head);
        spared += c->families.multiplications[head] / work;
        left -= errors[worst];
        all[worst] = all[--count];
        errors[worst] = errors[count];
    }
    quantization->quantizers.count = count;
    if (first)
        graph_note(c->graph, "left %s in fp16, since int8 hurts most there",
                   name_nodes(c->arena, first, layers));
    return OK;
}

static Status note_damage(const Calibration *c, const Quantization *quantization) {
    Graph *graph = c->graph;
    Damage *damages;
    int layers = 0, samples = c->choice->samples.count;
    FOR_EACH (const Quantizer, quantizer, quantization->quantizers)
        layers += count_quantized_layers(&c->families, quantizer->tensor);
    TRY(find_damage(c, quantization->quantizers.items, quantization->quantizers.count, samples,
                    &damages));
    graph_note(graph, "quantised %s to int8, from %s", counted(c->arena, layers, "layer"),
               counted(c->arena, samples, "sample"));
    for (int i = 0; i < graph->outputs.count; i++)
        graph_note(graph, "on those, int8 puts output %s off by %.1e%s",
                   quoted(c->arena, graph->tensors.items[graph->outputs.items[i]].name),
                   sqrt(squared_error(&damages[i])),
                   damages[i].rows
                       ? arena_printf(c->arena, ", and its top class agrees %ld times in %ld",
                                      (long)damages[i].agreements, (long)damages[i].rows)
                       : "");
    return OK;
}

Status check_int8_samples(const Graph *graph, const PrecisionChoice *choice) {
    if (!choice->samples.count)
        return FAIL("the precision int8 sets each tensor's range from real inputs, and noise would "
                    "give wrong ones; give --samples FOLDER with inputs for this model");
    FOR_EACH (const InputSample, sample, choice->samples)
        for (int i = 0; i < graph->inputs.count; i++)
            if (!sample->inputs[i])
                return FAIL(
                    "%s has no file for input %s, and the precision int8 needs one for each",
                    sample->name,
                    quoted(graph->arena, graph->tensors.items[graph->inputs.items[i]].name));
    return OK;
}

// One that was read from a file may have been edited.
static bool fits(const Quantization *quantization, const Families *families) {
    bool is_sound = quantization->structure == structure_of(families->graph);
    FOR_EACH (const Quantizer, own, quantization->quantizers)
        is_sound &= own->tensor >= 0 && own->tensor < families->graph->tensors.count &&
                    families->heads[own->tensor] == own->tensor;
    return is_sound;
}

// New weights keep the choice of families, and so the steps of the program.
static Status choose_quantizers(Calibration *c, PrecisionChoice *choice) {
    Quantization *quantization = &choice->quantization;
    bool has_earlier = fits(quantization, &c->families);
    TRY(check_int8_samples(c->graph, choice));
    if (!has_earlier)
        *quantization = (Quantization){.structure = structure_of(c->graph)};
    for (int i = 0; !has_earlier && i < c->graph->tensors.count; i++)
        if (c->families.heads[i] == i)
            PUSH(choice->arena, &quantization->quantizers, (Quantizer){.tensor = i});
    c->answers = NEW(c->arena, void **, choice->samples.count);
    TRY(calibrate(c, quantization));
    if (!has_earlier && quantization->quantizers.count)
        TRY(spare_the_worst(c, quantization));
    for (int64_t i = 0; i < MOST_KEPT_SAMPLES; i++)
        choice->samples.items[i * choice->samples.count / MOST_KEPT_SAMPLES].is_telling = true;
    return note_damage(c, quantization);
}

Status quantize_layers(Graph *graph, PrecisionChoice *choice, bool is_settled,
                       void (*progress)(const char *message)) {
    Arena scratch = {0};
    Calibration calibration = {graph, find_families(graph, &scratch), choice, .arena = &scratch};
    const Quantization *chosen = &choice->quantization;
    Status status = OK;
    if (!is_settled || !fits(chosen, &calibration.families)) {
        progress("calibrating int8 on the samples");
        status = choose_quantizers(&calibration, choice);
    }
    Graph quantized;
    if (!failed(status))
        status = quantized_graph(&calibration.families, chosen->quantizers.items,
                                 chosen->quantizers.count, graph->arena, &quantized);
    if (!failed(status))
        *graph = quantized;
    arena_free(&scratch);
    return status;
}
