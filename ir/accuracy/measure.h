// The error of a result against one answer, in the unit that suits the output's kind.
#pragma once

#include "ir/accuracy/judge.h"
#include "ir/accuracy/norm.h"
#include "ir/accuracy/traits.h"

// All but the tolerances start at zero, and grow with what further runs of the reference show.
typedef struct {
    double tolerance, pixel_tolerance;
    Floor floor;
    double pixels;        // that the network's own rounding moves a coordinate by, at most
    const float *spreads; // and each coordinate, where that is known
    double cascade;       // the error that near ties in quantisers make, in the 2-norm
    double cascade_reach; // and in the worst element
} Allowance;

OutputKind output_kind(const Traits *traits, const Tensor *reference);

double largest_difference(const Tensor *a, const Tensor *b); // among the finite ones

Verdict measure(const Tensor *result, const Tensor *answer, OutputKind kind, const Traits *traits,
                const Allowance *allowance, Arena *arena);
