// What the methods for groups share: the host's side of the device code beside this.
#pragma once

#include "tiles/parts/groups/sizes.h"
#include "tiles/parts/method.h"

// Whether each step has constant fp16 or int8 weights if any, at most one operand, and a formula
// whose constants fit its share, and all but the last write rows of fp16 or of bytes.
bool has_simple_layers(const Problem *problem);
bool has_quantized_layers(const Problem *problem); // with scales, or with bytes between them
bool reads_halves(const Problem *problem, const Step *step);     // as vectors
bool is_plain_product(const Problem *problem, const Step *step); // of such rows, with no window

// Whether the reader takes the writer's rows as they are, `pitch` apart.
bool takes_rows(const Step *reader, int64_t pitch, int64_t rows, int64_t columns,
                const Step *writer);
bool multiplies_rows_of(const Step *product, const Step *writer);

// For how many rows on end an access stays where it is.
int64_t count_repeats(const Step *step, const Access *access);
// The distance between the rows that each run of `repeats` reads, or -1 if there is none.
int64_t repeated_pitch(const Step *step, const Access *access, int64_t repeats);

// Whether the step's formula is just its value times its one operand.
bool multiplies_by_operand(const Step *step);

// Whether a window's input pixels follow each other at one pitch, through rows and images.
bool reads_dense_images(const Step *step);

static inline int even_chunks(int64_t columns) {
    return (int)round_up(columns, 2 * LANES) / LANES;
}

// The nearest size below that cuts the extent evenly.
int even_cut(int64_t extent, int size, int multiple);

// Calls `offer` with rectangles of the step's pixels, whose widths are a multiple.
void for_each_rectangle(const Step *step, int multiple, TilingList *out,
                        void (*offer)(TilingList *, Tile));
const char *rectangle_fault(const Step *step, const Tile *tile);

int split_chunks(const Step *product, const Tiling *tiling); // of a task's depth; even

// How many warps share the depth in project().
int count_planes(int rows, int columns, int chunks, KernelShape shape);

// With its epilogue and traits.
Variant group_variant(const Problem *problem, Variant variant);
