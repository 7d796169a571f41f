// What the methods share that give each warp a part of a tile on the tensor cores: the host's side
// of product.cuh and warp_tile.cuh.
#pragma once

#include "tiles/parts/method.h"

enum {
    FRAGMENT = 16, // a warp's tile is whole 16x16 fragments, and so is its share of the depth
    MIN_STAGES = 2,
};

enum { PRODUCT_OPERANDS = BIT(OPERAND_F16) | BIT(OPERAND_I8) };

// The passes through shared memory that a line of a stage takes.
static const double LINE_PASSES = 2.0 * DEPTH_TILE / SHARED_BYTES_PER_CYCLE;

// Every size of tile with every layout of the block's warps, valid or not.
void for_each_layout(TilingList *out, void (*offer)(TilingList *, Tile));

// Offers a tile that may take rounds: with powers of two of them, and with as many as make one task
// for each SM and for each block.
void offer_rounds(TilingList *out, Tile tile, void (*offer)(TilingList *, Tile));

// Both are NULL for a valid tile. The first leaves the rows to the method.
const char *layout_fault(const Tile *tile, int depth_at_a_time, KernelShape shape);
const char *product_fault(const Problem *problem, const Tile *tile, KernelShape shape);

int accumulators(const Tile *tile); // of a thread

// Whether a fast epilogue takes the sums straight from registers.
bool holds_vectors(const Tile *tile);

// The sums, two sets of fragments, three words for each of `own_rows` that a thread loads or reads,
// and the loop's own state.
int product_registers(const Tile *tile, int own_rows);

// The finished sums are staged where the inputs were, in a plane for each of `warps_k`.
int64_t staging_bytes(const Tile *tile);

// The end of a task's shared memory holds its scales and biases, if it has scales.
int64_t scales_bytes(const Problem *problem, const Tile *tile);

// Adds the operand type as the first argument, the epilogue and the traits to a variant that has
// its `run` and its arguments.
Variant product_variant(const Problem *problem, Variant variant);
void describe_product(const Problem *problem, const Tiling *tiling, DeviceStep *device);

// Whether each row's window is just the pixel of the same number, and also whether those are
// evenly spaced.
bool step_has_one_tap(const Step *step);
bool step_is_pointwise(const Step *step);

double weights_trip_cycles(const Work *work);
double copy_stall_cycles(const Gpu *gpu);

// For pipeline.cuh: what a warp spends on filling a stage; and all but the tail of a task whose
// stages take `stage_cycles` when their lines are there, and keep a unit busy for `busiest_cycles`.
double copying_instructions(const Work *work);
void count_pipeline(Work *work, int stages_ahead, double stage_cycles, double busiest_cycles);

double product_code_bytes(const Tile *tile);
void count_product_tail(Work *work, double held_instructions); // see count_epilogue()
