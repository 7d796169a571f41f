// The layers of an inverted residual block as one group: a depthwise convolution, with the 1x1
// expansion before it, the 1x1 projection or the global mean after it, or both.
#include "tiles/bottleneck/layers.h"

enum { MOST_PIXELS = 1024, MOST_CHANNELS = 2048 }; // of a tile, so that no size overflows

// The tiles of an image are the splits of its mean.
static void offer(TilingList *out, Tile tile) {
    const Layers layers = bottleneck_layers(out->problem);
    const int64_t *extent = layers.filter->extent;
    if (!layers.mean) {
        offer_tile(out, tile);
        return;
    }
    int64_t splits = ceil_div(extent[HEIGHT_AXIS], tile.rows / extent[WIDTH_AXIS]) *
                     ceil_div(extent[WIDTH_AXIS], tile.width);
    tile.rows = 1;
    if (splits <= (out->limits.lacks_splits ? 1 : tiling_most_splits(layers.mean)))
        offer_tiling(out, tile, (int)splits);
}

static void offer_slices(TilingList *out, Tile tile) {
    static const int SLICES[] = {16, 32, 48, 64, 96, 128};
    int64_t columns = round_up(step_stored_columns(out->problem->step), WARP_COLUMNS);
    tile.is_specialized = out->limits.is_own_kernel;
    if (bottleneck_layers(out->problem).projection) {
        tile.columns = even_cut(columns, 192, WARP_COLUMNS);
        offer(out, tile);
        return;
    }
    for (int i = 0; i < COUNT_OF(SLICES); i++)
        if (even_cut(columns, SLICES[i], WARP_COLUMNS) > tile.columns) {
            tile.columns = even_cut(columns, SLICES[i], WARP_COLUMNS);
            offer(out, tile);
        }
}

static void candidates(const Problem *problem, TilingList *out) {
    for_each_rectangle(bottleneck_layers(problem).filter, BOTTLENECK_RUN, out, offer_slices);
}

static const char *mean_fault(const Step *filter, const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
    int64_t height = filter->extent[HEIGHT_AXIS], width = filter->extent[WIDTH_AXIS],
            across = tile->width ? ceil_div(width, tile->width) : 1, down = tiling->splits / across;
    if (tile->rows != 1 || tile->width > width)
        return "a tile that ends in a mean has one row, and is no wider than the image";
    return tiling->splits % across || ceil_div(height, down) * (down - 1) >= height
               ? "the splits of a mean are rectangles of its width, each with pixels of its own"
               : NULL;
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Layers layers = bottleneck_layers(problem);
    const Tile *tile = &tiling->tile;
    if (tile->columns % WARP_COLUMNS)
        return "this tile's columns are a multiple of 16";
    if ((has_quantized_layers(problem) || ends_in_bytes(problem, layers.filter)) &&
        !tile->is_specialized)
        return "a group of quantised layers is specialized";
    const char *found =
        layers.mean ? mean_fault(layers.filter, tiling) : rectangle_fault(layers.filter, tile);
    if (found)
        return found;
    const int64_t *extent = layers.filter->extent;
    int64_t width = tile->width ? tile->width : extent[WIDTH_AXIS],
            height = layers.mean ? ceil_div(extent[HEIGHT_AXIS],
                                            tiling->splits / ceil_div(extent[WIDTH_AXIS], width))
                                 : tile->rows / extent[WIDTH_AXIS],
            depth = layers.expansion ? layers.expansion->channels : 0,
            slice = layers.projection ? tiling_split_depth(layers.projection, tiling) : 0;
    return height * width > MOST_PIXELS ||
                   max_i64(max_i64(depth, slice), tile->columns) > MOST_CHANNELS
               ? "this tile has at most 1024 pixels and 2048 channels"
               : NULL;
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Layers layers = bottleneck_layers(problem);
    const Bottleneck b = bottleneck_of(problem, tiling, shape);
    return lay_out_bottleneck(&b, bottleneck_input_chunks(&layers, &b),
                              (int)step_depth(layers.filter), tiling->tile.columns)
        .end;
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    if (!tiling->tile.is_specialized)
        return group_variant(problem, (Variant){.run = "run_bottleneck"});
    const Layers layers = bottleneck_layers(problem);
    const StepWindow *window = &layers.filter->window[1];
    const Bottleneck b = bottleneck_of(problem, tiling, shape);
    return group_variant(
        problem, (Variant){"run_bottleneck",
                           .arguments = {b.parts, b.height, b.width, b.slice, b.loaded_width,
                                         b.loaded_pixels, window->taps, window->stride,
                                         window->dilation, bottleneck_input_chunks(&layers, &b),
                                         tiling->tile.columns, b.planes}});
}

static void describe_group(const Problem *problem, const Tiling *tiling, KernelShape shape,
                           const DeviceStep *steps, DeviceStep *device) {
    const Layers layers = bottleneck_layers(problem);
    const DeviceStep *first = steps, *filter = steps + (layers.expansion != NULL);
    Bottleneck b = bottleneck_of(problem, tiling, shape);
    device->operands[EXPANSION_WEIGHTS] = first->weights;
    device->operands[EXPANSION_BIAS] = first->bias;
    device->operands[FILTER_WEIGHTS] = filter->weights;
    device->operands[FILTER_BIAS] = filter->bias;
    device->operands[FILTERED_OUTPUT] = filter->output;

    device->input = first->input;
    if (!layers.expansion)
        device->input.row_pitch = filter->input.strides[WIDTH_AXIS];
    device->channels = layers.expansion ? first->channels : b.channels;
    device->patch_chunks = bottleneck_input_chunks(&layers, &b);
    device->depth = filter->depth;
    memcpy(device->window, filter->window, sizeof device->window);
    memcpy(device->extent, filter->extent, COLUMN_AXIS * sizeof *device->extent);
    memcpy(device->by_extent, filter->by_extent, sizeof device->by_extent);

    b.by_tiles_across = divisor_for(b.tiles_across);
    b.by_runs_per_row = divisor_for(b.runs_per_row);
    b.by_loaded_width = divisor_for(b.loaded_width);
    b.by_width = divisor_for(b.width);
    b.by_pairs = divisor_for(b.slice / 2);
    _Static_assert(sizeof b <= sizeof device->parameters, "the step has room");
    memcpy(device->parameters, &b, sizeof b);
}

const TileMethod bottleneck_method = {
    .name = "bottleneck",
    .word = "bottleneck",
    .kinds = BIT(STEP_DEPTHWISE) | BIT(STEP_MATMUL) | BIT(STEP_REDUCE),
    .operand_types = BIT(OPERAND_F16) | BIT(OPERAND_I8) | BIT(OPERAND_ANY),
    .parts = HAS_SPLITS | HAS_WIDTH | HAS_SPECIALIZATION,
    .supports = supports_bottleneck,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = bottleneck_cost,
    .variant = variant,
    .describe_group = describe_group,
};
