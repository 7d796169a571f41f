// Why a model is off its reference: the first node that overflows or drifts, and a setting of
// --precision that cures it. Both come from simulating the rounding on the CPU.
#pragma once

#include "compiler/cli/verify/references.h"

typedef struct {
    const Session *session;
    Manifest *manifest;
    int model;
    Judged item;
    double tolerance;
} Patient;

// A line or two for the user; NULL where rounding explains nothing.
MUST_CHECK Status diagnose(const Patient *patient, Arena *arena, const char **out_finding);
