// The inputs that every row gets, and the outputs that it must give.
#pragma once

#include "bench/harness/outcome.h"
#include "compiler/cli/verify/references.h"

typedef struct {
    const Session *session;
    const Tensor *values; // by tensor number, with the inputs' data
    References *references;
} Samples;

// Records the error in `outcome`, or its failure if `weft verify` would fail the output.
void judge_output(const Samples *samples, int tensor, const Tensor *output, bool is_peer,
                  Outcome *outcome);

// Makes a failed status the outcome's failure, and releases it.
void note_failure(const Samples *samples, Status status, Outcome *outcome);
