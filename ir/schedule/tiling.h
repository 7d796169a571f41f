// How one step is cut into tasks.
//
// A tile is some rows by some columns. The tiles across the same rows form a strip. A few strips
// form a band, whose tasks share their waits and raise one counter.
#pragma once

#include "ir/program/footprint.h"
#include "ir/schedule/variants.h"

typedef struct {
    Variant tile; // METHOD_VECTORS uses only `rows` and `columns`
    int splits;   // tasks that share a tile's sum (split-K)
    int strips_per_band;
    bool is_streamed; // weights are read as they are needed, and L2 is not asked for them first
} Tiling;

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
MUST_CHECK Status tiling_check(const Program *program, const Step *step, const Tiling *tiling,
                               KernelShape shape);

// For a tiling that has passed the check.
TileGrid tile_grid(const Step *step, const Tiling *tiling);
Span strip_rows(const Step *step, const Tiling *tiling, int strip);
Span band_strips(const Step *step, const Tiling *tiling, int band);
Span band_rows(const Step *step, const Tiling *tiling, int band);

// The most splits that leave each one something to sum, and how much of the depth each one takes.
int tiling_most_splits(const Step *step);
int64_t tiling_split_depth(const Step *step, const Tiling *tiling);

int tiling_shared_bytes(const Step *step, const Tiling *tiling, KernelShape shape);
int64_t tiling_partial_bytes(const Step *step, const Tiling *tiling); // split-K's room in the arena

// A depthwise step of a common shape is taken in runs: see codegen/device/plain/depthwise.cuh.
enum { MOST_RUN_COLUMNS = 256 }; // so that the smallest block has a thread for each pair
bool step_has_runs(const Program *program, const Step *step);
int runs_per_row(const Step *step);
unsigned tiling_run_shape(const Program *program, const Step *step, const Tiling *tiling); // or 0

// Whether the task takes codegen/device/plain, or a product its plain_epilogue.cuh.
bool tiling_has_plain_epilogue(const Program *program, const Step *step, const Tiling *tiling);
