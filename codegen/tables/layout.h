// What the kernel's text and its tables must agree on: the numbers of variants, formulas and
// regions, and where each buffer lies.
#pragma once

#include "codegen/formulas/formulas.h"
#include "codegen/tables/describe.h"
#include "ir/schedule/schedule.h"

typedef struct {
    const Program *program;
    const Schedule *schedule;
    Variants variants;    // of a fused kernel
    int *variant_numbers; // by step
    Formulas formulas;
    Location *locations;           // by slot
    ARRAY(int64_t) region_bytes;   // 0 for the tables
    int *first_counters;           // by step, and one more for the end
    int phase_regions[MAX_MODELS]; // 0 for a model that runs whole
} Layout;

// Fails where the program has more models, inputs and outputs than one launch can name.
MUST_CHECK Status codegen_check_limits(const Program *program);

Layout layout_of(const Program *program, const Schedule *schedule, Arena *arena);

static inline int counter_count(const Layout *layout) {
    return layout->first_counters[layout->program->steps.count];
}

size_t control_bytes(const Layout *layout); // Control, the counters and the flagged sums

// A bit for each model whose tasks may be left out or cut short.
uint64_t guarded_models(const Program *program);
DeviceGuard describe_guard(const Layout *layout, int index); // of the last step of a group
