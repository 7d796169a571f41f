#include "ir/accuracy/trials.h"

#include "ir/graph/operator.h"
#include "support/numbers.h"

#include <math.h>

// Two orders of an fp32 sum differ by up to this share of its terms' size.
#define SUM_ROUNDOFF 0x1p-21

// What counts as near zero: for a probability; beside a rectifier's input; beside the same output
// on other inputs.
#define FAINT_PROBABILITY 0.01
#define FAINT_RECTIFIED 0.05
#define FAINT_BESIDE_OTHERS 0.1

// An output of very few elements may be near zero on one set of other inputs too.
enum { DRAWS_FOR_FEW = 4 };

Tensor copy_tensor(const Tensor *tensor, Arena *arena) {
    Tensor copy = *tensor;
    if (tensor->data)
        copy.data = arena_copy(arena, tensor->data, tensor_host_bytes(tensor));
    return copy;
}

double root_mean_square(const Tensor *tensor) {
    int64_t count = shape_elements(&tensor->shape);
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = tensor_element(tensor, i);
        squares += isfinite(value) ? value * value : 0;
    }
    return count ? sqrt(squares / (double)count) : 0;
}

double unit_roundoff(const Subject *subject) {
    return subject->tolerance > precision_tolerance(PRECISION_FP32) ? 0x1p-11 : SUM_ROUNDOFF;
}

Status run_trial(const Graph *graph, const void *const *inputs, Stepper *stepper, void *context,
                 Arena *arena, Tensor **out_outputs) {
    Arena whole_run = {0};
    ReferenceRun run = reference_begin(graph, inputs, &whole_run);
    Status status = OK;
    for (int i = 0; i < graph->nodes.count && !failed(status); i++) {
        Arena scratch = {0};
        const Node *node = &graph->nodes.items[i];
        status = stepper ? stepper(context, &run, node, &scratch) : reference_step(&run, node);
        arena_free(&scratch);
    }
    *out_outputs = NEW(arena, Tensor, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count && !failed(status); i++)
        (*out_outputs)[i] = copy_tensor(&run.tensors[graph->outputs.items[i]], arena);
    reference_end(&run);
    arena_free(&whole_run);
    return status;
}

typedef struct {
    const Subject *subject;
    int number;
    const Roundings *roundings;
    bool spares_activations;
    Arena *arena;
    Random random;
} Trial;

// Veltkamp's splitting keeps the leading bits.
static double shortened(double value, double roundoff) {
    double spread = value * (0x1p53 * roundoff + 1);
    return spread - (spread - value);
}

// Each trial has a grid of its own. As in real rounding, equal values stay equal, and those that
// already fit stay as they are.
static void round_elements(const Trial *trial, const Tensor *tensor) {
    double roundoff = unit_roundoff(trial->subject), stretch = 1 + 0.173 * (trial->number + 1);
    bool is_rounded = type_is_float(tensor->type) && tensor->type != TYPE_F64;
    float *values = tensor->data;
    for (int64_t i = 0, count = is_rounded ? shape_elements(&tensor->shape) : 0; i < count; i++) {
        float value = values[i],
              rounded = (float)(shortened(value * stretch, roundoff) * (1 / stretch));
        bool stays = !(fabsf(value) < INFINITY) | ((float)shortened(value, roundoff) == value);
        values[i] = stays ? value : rounded;
    }
}

// The first two trials turn every near tie between them, and the others a random half.
static void nudge_elements(Trial *trial, const Tensor *tensor, double roundoff) {
    double scale = root_mean_square(tensor);
    int64_t count = type_is_float(tensor->type) ? shape_elements(&tensor->shape) : 0;
    for (int64_t i = 0; i < count; i++) {
        double value = tensor_element(tensor, i), nudge = roundoff * (fabs(value) + scale);
        bool is_up = trial->number < 2 ? trial->number : random_below(&trial->random, 2);
        if (isfinite(value))
            tensor_set(tensor, i, is_up ? value + nudge : value - nudge);
    }
}

void widen_spreads(const Tensor *moved, const Tensor *exact, float *spreads) {
    for (int64_t i = 0, count = shape_elements(&exact->shape); i < count; i++) {
        float distance = (float)fabs(tensor_element(moved, i) - tensor_element(exact, i));
        if (isfinite(distance))
            spreads[i] = fmaxf(spreads[i], distance);
    }
}

static void add_spread(const Trial *trial, int tensor, const Tensor *moved, const Tensor *exact) {
    float **spreads = &trial->roundings->spreads[tensor];
    if (!*spreads)
        *spreads = NEW(trial->arena, float, shape_elements(&exact->shape));
    widen_spreads(moved, exact, *spreads);
}

static Status repeat_choice(const Trial *trial, ReferenceRun *run, const Node *node) {
    const Tensor *exact = trial->roundings->exact;
    FOR_EACH (const int, input, node->inputs)
        if (!trial->spares_activations)
            add_spread(trial, *input, &run->tensors[*input], &exact[*input]);
    TRY(reference_step(run, node));
    FOR_EACH (const int, output, node->outputs)
        run->tensors[*output].data = exact[*output].data;
    return OK;
}

static Status step_rounded(void *context, ReferenceRun *run, const Node *node, Arena *scratch) {
    Trial *trial = context;
    const Graph *graph = trial->subject->graph;
    const Traits *traits = trial->subject->traits, *result = &traits[node->outputs.items[0]];
    if (node_chooses(graph, traits, node))
        return repeat_choice(trial, run, node);
    // Between quantisers the factors are small integers, so a right product is all but exact.
    bool rounds = node->op->reads_halves && !result->feeds_angle &&
                  !traits[node->inputs.items[0]].largest_step;
    bool nudges = !trial->spares_activations && node_quantizes(graph, node);
    int count = rounds ? (int)min_i64(node->inputs.count, 2) : nudges;
    void *originals[2];
    for (int i = 0; i < count; i++) {
        Tensor *input = &run->tensors[node->inputs.items[i]];
        originals[i] = input->data;
        if (trial->spares_activations && traits[node->inputs.items[i]].follows_product)
            continue;
        *input = copy_tensor(input, scratch);
        if (rounds)
            round_elements(trial, input);
        else // what Weft quantises itself may have passed through fp16
            nudge_elements(trial, input,
                           node->may_be_quantized ? unit_roundoff(trial->subject) : SUM_ROUNDOFF);
    }
    TRY(reference_step(run, node));
    while (count--)
        run->tensors[node->inputs.items[count]].data = originals[count];
    if (rounds && !trial->spares_activations)
        round_elements(trial, &run->tensors[node->outputs.items[0]]);
    return OK;
}

static void keep(const Trial *trial, const ReferenceRun *run, int tensor) {
    if (!trial->roundings->exact[tensor].data)
        trial->roundings->exact[tensor] = copy_tensor(&run->tensors[tensor], trial->arena);
}

static Status step_keeping(void *context, ReferenceRun *run, const Node *node,
                           __attribute__((unused)) Arena *scratch) {
    const Trial *trial = context;
    const Traits *traits = trial->subject->traits;
    bool chooses = node_chooses(trial->subject->graph, traits, node);
    FOR_EACH (const int, input, node->inputs)
        if (*input != NO_TENSOR && traits[node->outputs.items[0]].is_chosen &&
            (chooses || !traits[*input].is_chosen))
            keep(trial, run, *input);
    TRY(reference_step(run, node));
    for (int i = 0; chooses && i < node->outputs.count; i++)
        keep(trial, run, node->outputs.items[i]);
    return OK;
}

static bool has_choices(const Subject *subject) {
    FOR_EACH (const Node, node, subject->graph->nodes)
        if (subject->traits[node->outputs.items[0]].is_chosen)
            return true;
    return false;
}

Status try_another_rounding(const Subject *subject, const Roundings *roundings, int number,
                            Arena *arena, Tensor **out_outputs) {
    Arena scratch = {0};
    Roundings own = {.exact = roundings->exact,
                     .spreads = NEW(&scratch, float *, subject->graph->tensors.count)};
    Trial trial = {subject, ROUNDING_TRIALS + number, &own, .arena = &scratch};
    Status status =
        run_trial(subject->graph, subject->inputs, step_rounded, &trial, arena, out_outputs);
    arena_free(&scratch);
    return status;
}

Status try_roundings(const Subject *subject, Arena *arena, Roundings *out_roundings) {
    const Graph *graph = subject->graph;
    size_t bytes = (size_t)graph->tensors.count * sizeof(Tensor);
    *out_roundings = (Roundings){.exact = arena_copy(arena, graph->tensors.items, bytes),
                                 .spreads = NEW(arena, float *, graph->tensors.count)};
    Trial trial = {subject, .roundings = out_roundings, .arena = arena};
    Tensor *outputs;
    if (has_choices(subject))
        TRY(run_trial(graph, subject->inputs, step_keeping, &trial, arena, &outputs));
    for (; trial.number < ROUNDING_TRIALS; trial.number++) {
        TRY(run_trial(graph, subject->inputs, step_rounded, &trial, arena, &outputs));
        out_roundings->outputs[trial.number] = outputs;
        for (int i = 0; i < graph->outputs.count; i++)
            add_spread(&trial, graph->outputs.items[i], &outputs[i], &subject->outputs[i]);
    }
    return OK;
}

Status try_rounded_weights(const Subject *subject, const Roundings *roundings, int trial,
                           Arena *arena, Tensor **out_outputs) {
    return run_trial(subject->graph, subject->inputs, step_rounded,
                     &(Trial){subject, trial, roundings, .spares_activations = true}, arena,
                     out_outputs);
}

// A gate inside the network is woken only if all of it is dead, since the layers after it would
// amplify the change.
static Status step_awake(void *context, ReferenceRun *run, const Node *node,
                         __attribute__((unused)) Arena *scratch) {
    const Subject *subject = context;
    double faint = 0;
    if (node_is_among(node, " Sigmoid HardSigmoid Softplus "))
        faint = FAINT_PROBABILITY;
    else if (node_is_among(node, " Relu Clip Gelu HardSwish Mish Swish ThresholdedRelu "))
        faint = FAINT_RECTIFIED * root_mean_square(&run->tensors[node->inputs.items[0]]);
    TRY(reference_step(run, node));
    const Tensor *output = &run->tensors[node->outputs.items[0]];
    if (!faint || !type_is_float(output->type) ||
        (subject->traits[node->outputs.items[0]].feeds_product && root_mean_square(output) > faint))
        return OK;
    for (int64_t i = 0, count = shape_elements(&output->shape); i < count; i++)
        if (fabs(tensor_element(output, i)) < faint)
            tensor_set(output, i, faint);
    return OK;
}

// Floats are drawn again from among themselves, which keeps their scale.
static const void **resampled_inputs(const Subject *subject, int draw, Arena *arena) {
    const Graph *graph = subject->graph;
    const void **inputs = NEW(arena, const void *, graph->inputs.count);
    Random random = {(uint64_t)draw};
    for (int i = 0; i < graph->inputs.count; i++) {
        Tensor given = graph->tensors.items[graph->inputs.items[i]];
        given.data = (void *)subject->inputs[i];
        Tensor drawn = copy_tensor(&given, arena);
        int count = type_is_float(given.type) ? (int)shape_elements(&given.shape) : 0;
        for (int j = 0; j < count; j++)
            tensor_set(&drawn, j, tensor_element(&given, random_below(&random, count)));
        inputs[i] = drawn.data;
    }
    return inputs;
}

static float finite_size(double value) {
    return isfinite((float)value) ? fabsf((float)value) : 0;
}

static Status compare_sizes(const Subject *subject, Arena *scratch, Arena *arena, float **sizes) {
    const Graph *graph = subject->graph;
    Tensor *outputs;
    int draws = 1;
    TRY(run_trial(graph, subject->inputs, step_awake, (void *)subject, scratch, &outputs));
    for (int i = 0; i < graph->outputs.count; i++) {
        const Tensor *exact = &subject->outputs[i];
        int64_t count = shape_elements(&exact->shape);
        sizes[i] = NEW(arena, float, count);
        for (int64_t j = 0; j < count; j++)
            sizes[i][j] = finite_size(tensor_element(&outputs[i], j) - tensor_element(exact, j));
        draws = count < DRAWS_FOR_FEW ? DRAWS_FOR_FEW : draws;
    }
    for (int draw = 0; draw < draws; draw++) {
        TRY(run_trial(graph, resampled_inputs(subject, draw, scratch), NULL, NULL, scratch,
                      &outputs));
        for (int i = 0; i < graph->outputs.count; i++)
            for (int64_t j = 0, count = shape_elements(&outputs[i].shape); j < count; j++)
                sizes[i][j] = fmaxf(
                    sizes[i][j], finite_size(FAINT_BESIDE_OTHERS * tensor_element(&outputs[i], j)));
    }
    return OK;
}

Status find_usual_sizes(const Subject *subject, Arena *arena, float ***out_sizes) {
    Arena scratch = {0};
    float **sizes = NEW(arena, float *, subject->graph->outputs.count);
    Status status = compare_sizes(subject, &scratch, arena, sizes);
    arena_free(&scratch);
    TRY(status);
    *out_sizes = sizes;
    return OK;
}
