// How a group of steps is cut into tasks.
//
// A tile is some rows (M) by some columns (N), each a sum over the depth (K). The tiles of the same
// rows form a strip. A few strips form a band, whose tasks share their waits and raise one counter.
#pragma once

#include "ir/program/footprint.h"

typedef struct {
    int warps, blocks_per_sm;
} KernelShape;

static inline int kernel_threads(KernelShape shape) {
    return 32 * shape.warps;
}

// A run of steps that one task computes: see group.h.
typedef struct {
    int first_step, step_count;
} Group;

// What a tile method is asked to compute.
typedef struct {
    const Program *program;
    Group group;
    const Step *step; // the group's last, whose rows and columns are cut into tiles
} Problem;

static inline Problem group_ending_at(const Program *program, int step, int step_count) {
    return (Problem){program, {step + 1 - step_count, step_count}, &program->steps.items[step]};
}

// The group of that step alone.
static inline Problem problem_of(const Program *program, int step) {
    return group_ending_at(program, step, 1);
}

typedef struct {
    int rows, columns;
    int warps_m, warps_n, warps_k; // that share the rows, the columns and the depth
    int stages;                    // of a pipeline
    int rounds;                    // in which the warps take the rows; 0 counts as 1
    bool is_padded;                // its input has gaps in shared memory, against bank conflicts
    bool is_specialized; // its sizes are constants in the code, which then serves no other layer
    bool uses_wgmma;     // in a method that has both this and mma.sync
    int width;           // of the pixels that it takes from each row of an image; 0 for all
} Tile;

static inline int tile_rounds(const Tile *tile) {
    return tile->rounds > 1 ? tile->rounds : 1;
}

static inline int round_rows(const Tile *tile) {
    return tile->rows / tile_rounds(tile);
}

typedef struct TileMethod TileMethod;

typedef struct {
    const TileMethod *method;
    Tile tile;
    int splits; // tasks that share a tile's sum (split-K)
    int strips_per_band;
    bool is_streamed;  // weights are read as they are needed, and L2 is not asked for them first
    bool is_flagged;   // the splits' sums are their own flags: see tiles/parts/device/splits.cuh
    bool signals_late; // as a kernel of its own, it lets the next start only from its epilogue on
    int earlier_steps; // in its group
} Tiling;

static inline Problem tiled_problem(const Program *program, int step, const Tiling *tiling) {
    return group_ending_at(program, step, tiling->earlier_steps + 1);
}

typedef ARRAY(Tiling) Tilings;

// How a step runs as a kernel of its own.
typedef struct {
    int step;
    KernelShape shape;
    Tiling tiling;
} StepChoice;

// A step's tasks are numbered by strip, then by tile, then by split.
typedef struct {
    int strips_per_batch, strips, tiles_per_strip;
    int tasks_per_strip, tasks_per_band, tasks, bands;
} TileGrid;

enum {
    MAX_TASKS = 1 << 24,
    MOST_BLOCKS_PER_SM = 4,
    STATIC_SHARED_BYTES = 1280, // the running task's description
};

MUST_CHECK Status kernel_shape_check(KernelShape shape);
MUST_CHECK Status tiling_check(const Problem *problem, const Tiling *tiling, KernelShape shape);

// The most splits that leave each one something to sum.
int tiling_most_splits(const Step *step);

// The rest are for a tiling that has passed the check, and `step` is the last of its group.
TileGrid tile_grid(const Step *step, const Tiling *tiling);
Span strip_rows(const Step *step, const Tiling *tiling, int strip);
Span band_strips(const Step *step, const Tiling *tiling, int band);
Span band_rows(const Step *step, const Tiling *tiling, int band);

int64_t tiling_split_depth(const Step *step, const Tiling *tiling);   // that each split takes
int64_t tiling_split_bytes(const Step *step, const Tiling *tiling);   // of one task's sums
int64_t tiling_partial_bytes(const Step *step, const Tiling *tiling); // of all the splits' sums
int tiling_shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape);
