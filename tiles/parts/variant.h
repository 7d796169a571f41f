// A variant is one instance of a method's device code. A kernel holds those that its steps need,
// and codegen writes the switches that call them.
#pragma once

#include "ir/schedule/schedule.h"
#include "tiles/parts/device/tables.h"

enum { MOST_TEMPLATE_ARGUMENTS = 22 };

// The names are of functions in the method's kernel.cuh, and NULL where it has none.
struct Variant {
    // template <class Kernel, int... ARGUMENTS, class Turn> bool run(const Job &, Turn &)
    // It calls turn.wait_for_inputs() and turn.begin_epilogue() itself, so it can load weights
    // before the wait. It returns false if the wait gave up.
    const char *run;
    int arguments[MOST_TEMPLATE_ARGUMENTS]; // up to the first 0
    // template <class Kernel> void stage(const Job &)
    // In place of `run`: what the block's threads do together after the wait.
    const char *stage;
    // Vector value(const Job &, Cell, const Point &)
    // What the generic epilogue stores. Without it, that takes the sums in the workspace.
    const char *value;
    bool is_limited; // it is large and one of many, so a fused kernel holds only a few such

    // These may differ between steps that share the code.
    Epilogue epilogue;
    int traits; // TRAIT_ bits
};

typedef ARRAY(Variant) Variants;

static inline Variant tiling_variant(const Problem *problem, const Tiling *tiling,
                                     KernelShape shape) {
    return tiling->method->variant(problem, tiling, shape);
}

Variant step_variant(const Program *program, const Schedule *schedule, int step);

// The same for variants that share their code, and never 0.
uint64_t variant_id(const Variant *variant);

// Its place among the variants, where it is added unless one has the same code.
int add_variant(Variants *variants, Variant variant, Arena *arena);

int count_limited_variants(const Program *program, const Schedule *schedule);

Divisor divisor_for(int64_t divisor);
