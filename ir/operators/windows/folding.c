// Col2Im: each pixel gathers the blocks' elements that lie on it, and adds them.
#include "ir/graph/builder.h"
#include "ir/operators/family.h"
#include "ir/operators/windows/window.h"

enum { MOST_SOURCES = 1 << 25 };

// Which of the input's taps by blocks lands on the pixel with that tap; -1 if none does.
static int64_t source_of(const WindowAxis *axes, int rank, int64_t pixel, int64_t tap,
                         int64_t blocks) {
    int64_t block = 0, pitch = 1, source = tap * blocks;
    for (const WindowAxis *axis = axes + rank - 1; axis >= axes; axis--) {
        int64_t start =
            pixel % axis->input + axis->pad_before - tap % axis->kernel * axis->dilation;
        if (start < 0 || start % axis->stride || start / axis->stride >= axis->output)
            return -1;
        block += start / axis->stride * pitch;
        pitch *= axis->output, pixel /= axis->input, tap /= axis->kernel;
    }
    return source + block;
}

static Status expand_folding(Builder *b, const Call *call) {
    const Shape columns = call_input(call, 0)->shape;
    Shape image, block, grid;
    TRY(call_expect_rank(call, call_input(call, 0), 3, 3));
    TRY(call_shape(call, "image_shape", 1, &image));
    TRY(call_shape(call, "block_shape", 2, &block));
    TRY(shape_check(&image));
    TRY(shape_check(&block));
    int rank = grid.rank = image.rank;
    int64_t pixels = shape_elements(&image), taps = shape_elements(&block);
    if (rank != block.rank || rank < 1 || rank > MAX_RANK - 2 || !pixels || !taps ||
        pixels * taps > MOST_SOURCES)
        return FAIL(
            "its image and its block must have as many axes, and up to 2^25 pairs of elements");
    WindowAxis axes[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        WindowAxis *axis = &axes[i];
        int64_t after;
        *axis = (WindowAxis){.input = image.dims[i], .kernel = block.dims[i]};
        TRY(window_number(call, "strides", i, 1, &axis->stride));
        TRY(window_number(call, "dilations", i, 1, &axis->dilation));
        TRY(window_number(call, "pads", i, 0, &axis->pad_before));
        TRY(window_number(call, "pads", rank + i, 0, &after));
        int64_t room =
            axis->input + axis->pad_before + after - (axis->kernel - 1) * axis->dilation - 1;
        grid.dims[i] = axis->output = room < 0 ? 0 : room / axis->stride + 1;
    }
    TRY(shape_check(&grid));
    int64_t blocks = shape_elements(&grid);
    if (columns.dims[2] != blocks || columns.dims[1] % taps)
        return FAIL("its input %s does not hold whole blocks for that image",
                    call_describe(call, call_input(call, 0)));
    int64_t *sources = NEW(b->scratch, int64_t, pixels * taps);
    for (int64_t i = 0; i < pixels * taps; i++)
        sources[i] = source_of(axes, rank, i / taps, i % taps, blocks);
    Shape shape = {rank + 2, {columns.dims[0], columns.dims[1] / taps}};
    for (int i = 0; i < rank; i++)
        shape.dims[2 + i] = image.dims[i];
    int ending_in_zero =
        build_pad(b, build_reshape(b, INPUT_AT(0), (Shape){2, {-1, taps * blocks}}), 1, 0, 1, 0);
    int terms = APPLY_WITH("Gather", "axis", 1, ending_in_zero,
                           build_constant(b, TYPE_I64, (Shape){2, {pixels, taps}}, sources));
    build_output(
        b, 0,
        build_reshape(b, build_reduce(b, "ReduceSum", terms, axes_range(2, 3), false), shape));
    return OK;
}

const Operator folding_operators[] = {
    {COMPOSITE("Col2Im", 3, 3, expand_folding),
     .attributes = "dilations:ints pads:ints strides:ints", .constant_inputs = INPUT(1) | INPUT(2)},
    {0},
};
