// weft-study: the half of each study that needs the compiler's insides.
// `python -m bench.studies` drives it.
#pragma once

#include "gpus/gpu.h"
#include "ir/graph/precision.h"
#include "ir/program/program.h"
#include "support/terminal/arguments.h"

typedef struct {
    Program program;
    Gpu gpu;
} Subject;

// Lowers the models that end `words`, and makes the virtual GPU a timed one of that description.
MUST_CHECK Status subject_load_as(Precision precision, const char *gpu, Words words,
                                  int first_model, Arena *arena, Subject *out_subject);

static inline MUST_CHECK Status subject_load(const char *gpu, Words words, int first_model,
                                             Arena *arena, Subject *out_subject) {
    return subject_load_as(PRECISION_FP16, gpu, words, first_model, arena, out_subject);
}

MUST_CHECK Status sample_schedules(Words words, Arena *arena);   // RECORDS GPU RUNS MODEL.onnx...
MUST_CHECK Status fit_starting_model(Words words, Arena *arena); // RECORDS OUT.json
MUST_CHECK Status replay_table(Words words, Arena *arena);       // TABLE.npy SEEDS
MUST_CHECK Status guess_table(Words words, Arena *arena);        // KNOWN.npy UNSEEN.npy
MUST_CHECK Status time_bundle(Words words, Arena *arena); // GPU TECHNIQUE|priority MODEL.onnx...
MUST_CHECK Status print_variant_schedules(Words words, Arena *arena); // GPU MODEL.onnx
MUST_CHECK Status list_layers(Words words, Arena *arena);             // GPU MODEL.onnx...
MUST_CHECK Status time_layers(Words words, Arena *arena);             // GPU TECHNIQUE MODEL.onnx...
MUST_CHECK Status time_quantized_layers(Words words, Arena *arena);   // the same
