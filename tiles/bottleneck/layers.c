#include "tiles/bottleneck/layers.h"

Layers bottleneck_layers(const Problem *problem) {
    const Step *step = problem_first_step(problem), *end = problem->step + 1;
    Layers layers = {0};
    if (step->kind == STEP_MATMUL)
        layers.expansion = step++;
    if (step < end && step->kind == STEP_DEPTHWISE)
        layers.filter = step++;
    if (step < end && (step->kind == STEP_MATMUL || step->kind == STEP_REDUCE)) {
        *(step->kind == STEP_MATMUL ? &layers.projection : &layers.mean) = step;
        step++;
    }
    return step == end ? layers : (Layers){0};
}

static bool has_known_window(const Step *filter) {
    const StepWindow *y = &filter->window[0], *x = &filter->window[1];
    return y->taps == x->taps && y->stride == x->stride && y->dilation == x->dilation &&
           (x->taps == 3 || x->taps == 5) && x->stride * x->dilation <= 2 && y->pad_before >= 0 &&
           x->pad_before >= 0;
}

static bool is_expansion_of(const Step *expansion, const Step *filter) {
    int64_t pixels = filter->extent[BATCH_RANK] * filter->window[0].input_extent *
                     filter->window[1].input_extent;
    return !expansion->operand_count && takes_rows(filter, filter->input.strides[WIDTH_AXIS],
                                                   pixels, filter->extent[COLUMN_AXIS], expansion);
}

static bool is_projection_of(const Step *projection, const Step *filter) {
    return projection->extent[HEIGHT_AXIS] == filter->extent[HEIGHT_AXIS] &&
           projection->extent[WIDTH_AXIS] == filter->extent[WIDTH_AXIS] &&
           multiplies_rows_of(projection, filter);
}

static bool is_mean_of(const Step *mean, const Step *filter) {
    int64_t pixels = filter->extent[HEIGHT_AXIS] * filter->extent[WIDTH_AXIS],
            pitch = mean->reduce_strides[REDUCE_RANK - 1];
    return mean->combiner == COMBINE_SUM && !mean->operand_count && !is_present(&mean->centre) &&
           step_depth(mean) == pixels && mean->reduce_extent[REDUCE_RANK - 1] == pixels &&
           (step_rows(mean) == 1 || access_row_pitch(mean, &mean->input) == pixels * pitch) &&
           takes_rows(mean, pitch, step_rows(mean) * pixels, mean->extent[COLUMN_AXIS], filter);
}

bool ends_in_bytes(const Problem *problem, const Step *filter) {
    return filter == problem->step && is_byte_rows(problem, &filter->output);
}

bool supports_bottleneck(const Problem *problem) {
    const Layers layers = bottleneck_layers(problem);
    const Step *filter = layers.filter;
    if (!filter || filter->operand_count || !has_known_window(filter) ||
        !reads_dense_images(filter) || !has_simple_layers(problem) || !has_narrow_operands(problem))
        return false;
    for (const Step *step = problem_first_step(problem); step <= problem->step; step++)
        if (!(step->kind == STEP_MATMUL ? is_plain_product : reads_halves)(problem, step) ||
            (step != layers.projection &&
             (step->extent[COLUMN_AXIS] % LANES || step->zero_columns)))
            return false;
    if (!layers.projection && !ends_in_bytes(problem, filter) &&
        (!is_half_rows(problem, &problem->step->output) ||
         buffer_of(problem->program, &filter->output)->storage != STORAGE_F16))
        return false;
    return (!layers.expansion ||
            (is_expansion_of(layers.expansion, filter) && !is_stored(problem, layers.expansion))) &&
           (!layers.projection ||
            (is_projection_of(layers.projection, filter) && !is_stored(problem, filter))) &&
           (!layers.mean || is_mean_of(layers.mean, filter));
}

static int quantized_parts(const Step *layer, int scales, int bytes) {
    return !layer || !layer->has_scales ? 0 : scales | (layer->operand_type == OPERAND_I8) * bytes;
}

Bottleneck bottleneck_of(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Tile *tile = &tiling->tile;
    const Layers layers = bottleneck_layers(problem);
    const Step *filter = problem_first_step(problem) + (layers.expansion != NULL);
    const StepWindow *y = &filter->window[0], *x = &filter->window[1];
    int image_width = (int)filter->extent[WIDTH_AXIS];
    Bottleneck b = {.parts = (layers.expansion ? EXPANDS : 0) | (layers.projection ? PROJECTS : 0) |
                             (layers.mean ? AVERAGES : 0) |
                             (is_stored(problem, filter) ? STORES_FILTERED : 0),
                    .width = tile->width ? tile->width : image_width,
                    .channels = (int)filter->extent[COLUMN_AXIS]};
    b.parts |= quantized_parts(layers.expansion, SCALES_EXPANSION, EXPANDS_BYTES) |
               quantized_parts(filter, SCALES_FILTER, 0) |
               ends_in_bytes(problem, filter) * STORES_BYTES |
               quantized_parts(layers.projection, SCALES_PROJECTION, PROJECTS_BYTES);
    b.slice = layers.projection ? LANES * operand_packing(layers.projection->operand_type) *
                                      split_chunks(layers.projection, tiling)
                                : tile->columns;
    b.tiles_across = (int)ceil_div(image_width, b.width);
    b.height = layers.mean ? (int)ceil_div(filter->extent[HEIGHT_AXIS],
                                           ceil_div(tiling->splits, b.tiles_across))
                           : tile->rows / image_width;
    b.planes = layers.projection
                   ? count_planes(b.height * b.width, tile->columns, projected_chunks(&b), shape)
                   : 1;
    size_patch(&b, x->taps, x->stride, x->dilation);
    int reach = window_reach(x->taps, x->stride, x->dilation, b.width);
    b.loaded_width = layers.expansion ? (int)min_i64(reach, x->input_extent) : b.patch_width;
    b.loaded_pixels =
        b.loaded_width *
        (layers.expansion ? (int)min_i64(b.patch_height, y->input_extent) : b.patch_height);
    return b;
}

int bottleneck_input_chunks(const Layers *layers, const Bottleneck *bottleneck) {
    return even_chunks(layers->expansion ? layers->expansion->channels : bottleneck->slice);
}
