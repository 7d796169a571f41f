// Whether a result is the model's answer on one set of inputs.
//
//     Judge *judge;
//     TRY(judge_create(&graph, inputs, (Standard){.tolerance = 1e-2}, arena, &judge));
//     Verdict verdict;
//     TRY(judge_result(judge, 0, result, arena, &verdict));
//     bool is_right = verdict.excess <= 1;
//
// A result is compared with the CPU reference in the way that suits its kind. Only if that fails is
// the reference run again, to learn whether this input leaves the output near zero or on a near
// tie. Those runs are kept for later results.
#pragma once

#include "ir/graph/graph.h"

typedef enum {
    OUTPUT_VALUES,      // judged by |out - ref| / |ref| in the 2-norm
    OUTPUT_COORDINATES, // by that, and each element in pixels
    OUTPUT_WHOLE,       // indices, labels, truth values and whole numbers kept as floats: exact
    OUTPUT_QUANTIZED,   // in steps
} OutputKind;

typedef struct {
    double tolerance; // in the 2-norm, from precision_tolerance()
    // The inputs are noise, on which a trained model can be far worse conditioned than on its data.
    // The tolerance then grows with what rounding does to the reference of a deep model.
    bool is_noise;
    double margin; // the share of the tolerance, and of a coordinate's, that must be left unused
} Standard;

typedef struct {
    OutputKind kind;
    bool is_chosen; // it depends on a ranking or a threshold, which a near tie can turn
    bool follows_quantizer;
    double excess;      // the error as a multiple of what is allowed; never NaN
    double error;       // in the 2-norm, or the share that differ if whole; may be infinite
    const char *remark; // what decided it, where that is not simply the norm; else NULL
} Verdict;

typedef struct Judge Judge;

// Runs the reference. `inputs` follow the graph's order, in the host form. They and the graph must
// last as long as the judge, which lives in `arena`.
MUST_CHECK Status judge_create(const Graph *graph, const void *const *inputs, Standard standard,
                               Arena *arena, Judge **out_judge);

// `output` counts along the graph's outputs.
const Tensor *judge_reference(const Judge *judge, int output);

// `result` is in the host form. The remark goes to `arena`.
MUST_CHECK Status judge_result(Judge *judge, int output, const void *result, Arena *arena,
                               Verdict *out_verdict);
