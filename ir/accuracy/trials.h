// Further runs of the CPU reference, each disturbed in a way that a right result may be too.
#pragma once

#include "ir/accuracy/traits.h"
#include "ir/reference/reference.h"

// A model on one set of inputs.
typedef struct {
    const Graph *graph;
    const void *const *inputs;
    const Traits *traits;
    const Tensor *outputs; // the reference's, in the graph's order
    double tolerance;
    double loosest; // that the tolerance may grow to, however ill-conditioned the inputs
    double pixel_tolerance;
} Subject;

// Runs one node in the place of reference_step().
typedef Status Stepper(void *context, ReferenceRun *run, const Node *node, Arena *scratch);

// With no stepper, it is the plain reference. The outputs go to `arena`, in the graph's order.
MUST_CHECK Status run_trial(const Graph *graph, const void *const *inputs, Stepper *stepper,
                            void *context, Arena *arena, Tensor **out_outputs);

Tensor copy_tensor(const Tensor *tensor, Arena *arena);
double root_mean_square(const Tensor *tensor); // of its finite elements

// The largest relative error of rounding once, at the precision that the tolerance is for.
double unit_roundoff(const Subject *subject);

enum { ROUNDING_TRIALS = 4, FURTHER_TRIALS = 20, WEIGHT_TRIALS = 2 };

// Products round their factors and results, with no limit on range, and quantisers break their near
// ties both ways. What feeds an angle is not rounded, and every choice stays the reference's.
typedef struct {
    Tensor *outputs[ROUNDING_TRIALS];
    Tensor *exact;   // by tensor; has data around the choices, and for what their users read
    float **spreads; // by tensor, for outputs and what choices read: how far each element moved
} Roundings;

MUST_CHECK Status try_roundings(const Subject *subject, Arena *arena, Roundings *out_roundings);

// Raises each to the distance between the two tensors' elements.
void widen_spreads(const Tensor *moved, const Tensor *exact, float *spreads);

// One of FURTHER_TRIALS more, which leave the spreads as they are.
MUST_CHECK Status try_another_rounding(const Subject *subject, const Roundings *roundings,
                                       int number, Arena *arena, Tensor **out_outputs);

// The same, but only the products' weights and the model's inputs are rounded.
MUST_CHECK Status try_rounded_weights(const Subject *subject, const Roundings *roundings, int trial,
                                      Arena *arena, Tensor **out_outputs);

// By output and element, the size below which it counts as near zero. That is a small share of what
// it would be on other inputs, or with its dead rectifiers and sigmoids alive.
MUST_CHECK Status find_usual_sizes(const Subject *subject, Arena *arena, float ***out_sizes);
