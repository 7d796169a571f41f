// The kept models' answers, which `verify` and `bench` hold a bundle's outputs to. No pass runs on
// the models, so the reference shares none of the passes' mistakes.
//
// A model that others feed is judged on what the device gave it. So each answers for itself, and a
// box that rounding has moved by a pixel is no fault of the model that reads its crop.
#pragma once

#include "compiler/cli/manifest/manifest.h"
#include "compiler/cli/session/inputs.h"
#include "ir/accuracy/judge.h"

// One item of a model's batch, or the whole of a model that has none.
typedef struct {
    const void **inputs; // in its graph's order
    Judge *judge;
} Judged;

// Each array is by model.
typedef struct {
    const Session *session;
    Manifest manifest;
    Graph graphs[WEFT_MAX_MODELS];
    double tolerances[WEFT_MAX_MODELS];
    ARRAY(Judged) present[WEFT_MAX_MODELS]; // for the latest inputs
    uint64_t seeded;                        // as seeded_models() gave it for those
    const Tensor *last_run;                 // by tensor number: what a delay gives; NULL for zeros
} References;

// Imports the running models into the session's arena.
MUST_CHECK Status references_open(const Session *session, References **out_references);

// A bit for each running model that has no file for any of its inputs, or of its feeders'.
uint64_t seeded_models(const Session *session, const Inputs *inputs);

// Whether the model's graph has just the inputs that the bundle shows for it, and needs no other.
bool stands_alone(const References *references, int model);

// Runs the references of the running models that read no output. `values` are by tensor number.
MUST_CHECK Status references_compute(References *references, const Tensor *values, uint64_t seeded,
                                     Arena *arena);

// Those of the others, once `values` has a launch's outputs too.
MUST_CHECK Status references_follow(References *references, const Tensor *values, Arena *arena);

// `tensor` is an output's number in the bundle, and `result` has its shape in this run.
Tensor references_answer(const References *references, int tensor, const Tensor *result,
                         Arena *arena);

// The verdict is that of the worst item.
MUST_CHECK Status references_judge(const References *references, int tensor, const Tensor *result,
                                   Arena *arena, Verdict *out_verdict);
