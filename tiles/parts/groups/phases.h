// The cost of a group's task, which is phases with barriers between them. Those that return a
// number return cycles.
#pragma once

#include "tiles/parts/groups/layers.h"

// Instructions that work out addresses and trip counts. Constant sizes spare two in five.
static inline double indexing(const Work *work, double instructions) {
    return work->tiling->tile.is_specialized ? 0.6 * instructions : instructions;
}

double copy_instructions(const Work *work, double rows, double chunks); // of a warp in copy_rows()

// Adds a product's weights to the set-up.
void count_weights(Work *work, double columns, double chunks);

// From the wait until the rows have landed.
double count_input(Work *work, double rows, double chunks);

// Of `count` pieces of work for a warp.
double count_phase(Work *work, double count, double instructions, double stall_cycles);

typedef struct {
    double rows, columns, turns;
    double warp_rows, warp_columns, planes;
    double finishing; // instructions for each fragment of 16 x 16
    double conflicts; // further passes through shared memory that the rows take, for each one
    bool uses_wgmma;
} ProductPhase;

double count_product(Work *work, ProductPhase phase);
double count_projection(Work *work, int rows, int columns, int chunks); // project()
double count_group_epilogue(Work *work, double rows, double columns, double planes);
