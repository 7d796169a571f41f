// Thin layers as one group: a stem with the conversion of its input and its pool, a detector's
// bottleneck or head, or a 3x3 convolution and the 1x1 after it.
#include "tiles/parts/groups/phases.h"
#include "tiles/stack/layers.h"

enum { MOST_SIDE = 64, MOST_COLUMNS = 512, MOST_INPUT_PIXELS = 1 << 14 };

static bool has_wgmma_layer(const Problem *problem, const Tile *tile) {
    const Stack stack = stack_of(problem, tile);
    for (int i = 1; i < stack.count; i++)
        if (stack.layers[i].uses_wgmma)
            return true;
    return false;
}

static void offer_both_ways(TilingList *out, Tile tile) {
    offer_tiling(out, tile, 1);
    tile.uses_wgmma = true;
    if (out->limits.has_wgmma)
        offer_tiling(out, tile, 1);
}

static void offer(TilingList *out, Tile tile) {
    const Step *step = out->problem->step;
    int64_t columns = round_up(step_stored_columns(step), WARP_COLUMNS);
    tile.is_specialized = true;
    tile.columns = (int)(step->kind == STEP_POOL ? step->extent[COLUMN_AXIS] : columns);
    offer_both_ways(out, tile);
    tile.columns = even_cut(columns, 128, WARP_COLUMNS);
    if (tile.columns < columns)
        offer_both_ways(out, tile);
}

static void candidates(const Problem *problem, TilingList *out) {
    if (out->limits.is_own_kernel)
        for_each_rectangle(problem->step, 1, out, offer);
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Step *step = problem->step;
    const Tile *tile = &tiling->tile;
    const char *found = rectangle_fault(step, tile);
    if (found)
        return found;
    if (!tile->is_specialized)
        return "a stack is always specialized";
    if (step->kind == STEP_POOL ? tile->columns != step->extent[COLUMN_AXIS]
                                : tile->columns % WARP_COLUMNS || tile->columns > MOST_COLUMNS)
        return "this tile has all the columns of a pool, or else a multiple of 16 up to 512";
    int64_t height = tile->rows / step->extent[WIDTH_AXIS],
            width = tile->width ? tile->width : step->extent[WIDTH_AXIS];
    if (max_i64(height, width) > MOST_SIDE)
        return "this tile has at most 64 pixels on each side";
    for (; step >= layer_step(problem, 1); step--) {
        height = (height - 1) * step->window[0].stride + step->window[0].taps;
        width = (width - 1) * step->window[1].stride + step->window[1].taps;
    }
    if (height * width > MOST_INPUT_PIXELS)
        return "this tile needs too many pixels of its input";
    return tile->uses_wgmma && !has_wgmma_layer(problem, tile)
               ? "wgmma needs a layer with a multiple of 32 columns"
               : NULL;
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return stack_of(problem, &tiling->tile).end;
}

static double count_conversion(Work *work, const Step *step, double pixels) {
    double passes = ceil(pixels / 32 / work->warps), bytes = 4 * pixels * LANES;
    work->l2_bytes += bytes;
    work->l1_cycles += pixels / 32 * LANES * 4;
    return ceil(passes / 4) * trip_cycles(work->gpu) +
           count_phase(work, ceil(pixels / 32), 75 + formula_instructions(step), 30);
}

static double count_frame(Work *work, double pairs) {
    work->l2_bytes += 20 * pairs;
    work->l1_cycles += 48 * pairs / 32;
    work->code_bytes += 6000;
    return ceil(pairs / 32 / work->warps) * trip_cycles(work->gpu) +
           count_phase(work, ceil(pairs / 32), 360, 30);
}

static void cost(Work *work) {
    const Problem *problem = work->problem;
    const Stack stack = stack_of(problem, &work->tiling->tile);
    const StackLayer *input = stack.layers, *last = &stack.layers[stack.count - 1];
    work->setup = alone_cycles(work, 110);
    work->code_bytes = 5000;
    work->head = input->kind == STACK_FRAME ? count_frame(work, input->height * input->width)
                 : input->kind == STACK_CONVERSION
                     ? count_conversion(work, layer_step(problem, 0), input->height * input->width)
                     : count_input(work, input->height * input->width, input->chunks);
    for (const StackLayer *layer = input + 1; layer <= last; layer++) {
        double pixels = layer->height * layer->width;
        if (layer->kind == STACK_POOL) {
            work->body +=
                count_phase(work, ceil(pixels * layer->chunks / 32),
                            45 + (layer->keeps_bytes ? 21 : 9) * layer->taps_y * layer->taps_x, 60);
            work->l2_bytes += layer == last ? 16 * pixels * layer->chunks : 0;
            continue;
        }
        const Step *step = layer_step(problem, (int)(layer - input));
        WarpShape warp = layer_warp_shape(layer, work->warps);
        // Eight windows in a row are on different banks only at a stride of 1, within a line.
        double conflicts = layer->stride_x > 1                     ? 2
                           : layer->taps_x > 1 && layer->width % 8 ? 1.7
                                                                   : 1;
        ProductPhase phase = {pixels,
                              layer_columns(layer),
                              depth_turns(layer),
                              warp.rows,
                              warp.columns,
                              1,
                              (layer == last ? 10 : 30 + formula_instructions(step)) +
                                  16 * layer->has_scales,
                              conflicts - 1,
                              layer->uses_wgmma};
        count_weights(work, phase.columns, depth_chunks(layer));
        work->body += count_product(work, phase);
        work->code_bytes += 16 * phase.warp_rows * phase.warp_columns / 256 *
                            (3.5 * phase.turns + phase.finishing + 20);
    }
    if (last->kind != STACK_POOL)
        work->tail =
            count_group_epilogue(work, last->height * last->width, last->vectors * LANES, 1);
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Stack stack = stack_of(problem, &tiling->tile);
    const StackLayer *last = &stack.layers[stack.count - 1];
    Variant variant = {
        tiling->tile.uses_wgmma ? "run_wgmma_stack" : "run_stack",
        .arguments = {last->height, last->width, stack.layers->form, stack.layers->vectors}};
    int *next = variant.arguments + 4;
    for (const StackLayer *layer = stack.layers + 1; layer <= last; layer++) {
        const int sizes[] = {layer->form,   layer->vectors,  layer->taps_y,
                             layer->taps_x, layer->stride_y, layer->stride_x};
        memcpy(next, sizes, sizeof sizes);
        next += COUNT_OF(sizes);
    }
    return group_variant(problem, variant);
}

// The input gets strides for images, rows and pixels, like a window's.
static void describe_conversion(const Step *step, const DeviceStep *own, StackPlaces *places,
                                DeviceStep *device) {
    int *strides = device->input.strides;
    if (is_flattened(step)) {
        strides[BATCH_RANK] = strides[HEIGHT_AXIS];
        strides[HEIGHT_AXIS] = strides[WIDTH_AXIS] * step[1].window[1].input_extent;
    }
    if (step->kind == STEP_FRAME)
        device->operands[FRAME_TABLE] = own->fit;
    if (step->kind == STEP_LOOKUP) {
        device->operands[LANE_TABLE] = own->taps;
        device->operands[LANE_TABLE].address +=
            (size_t)step->tables[COLUMN_AXIS].first_tap * sizeof(Tap);
        places->has_table = true;
    }
    places->converted_columns = (int)step->extent[COLUMN_AXIS];
    places->checks_input = step->checks_input;
}

static void describe_group(const Problem *problem, const Tiling *tiling, KernelShape shape,
                           const DeviceStep *steps, DeviceStep *device) {
    const Step *first = problem_first_step(problem);
    const Stack stack = stack_of(problem, &tiling->tile);
    StackPlaces places = {.tiles_across = divide_up((int)problem->step->extent[WIDTH_AXIS],
                                                    stack.layers[stack.count - 1].width)};
    places.by_tiles_across = divisor_for(places.tiles_across);
    device->input = steps->input;
    if (converts_input(problem))
        describe_conversion(first, steps, &places, device);
    for (int i = 0; i < stack.count - 1; i++) {
        const DeviceStep *own = &steps[layer_step(problem, i + 1) - first];
        places.windows[i].pad_y = own->window[0].pad_before;
        places.windows[i].pad_x = own->window[1].pad_before;
        places.windows[i].input_height = own->window[0].input_extent;
        places.windows[i].input_width = own->window[1].input_extent;
        places.zero_points[i] =
            buffer_of(problem->program, &layer_step(problem, i + 1)->input)->zero_point;
        if (i < stack.count - 2) {
            device->operands[EARLIER_WEIGHTS + 2 * i] = own->weights;
            device->operands[EARLIER_WEIGHTS + 2 * i + 1] = own->bias;
        }
    }
    _Static_assert(sizeof places <= sizeof device->parameters, "the step has room");
    memcpy(device->parameters, &places, sizeof places);
}

const TileMethod stack_method = {
    .name = "stack",
    .word = "stack",
    .kinds = BIT(STEP_MATMUL) | BIT(STEP_POOL),
    .operand_types = BIT(OPERAND_F16) | BIT(OPERAND_I8),
    .parts = HAS_WIDTH | HAS_SPECIALIZATION | HAS_WGMMA,
    .supports = supports_stack,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe_group = describe_group,
};
