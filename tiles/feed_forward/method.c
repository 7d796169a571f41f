// Layers that work row by row as one group: a norm and the product after it, a transformer's
// feed-forward pair with or without that norm, or a product and the softmax or norm after it.
#include "tiles/feed_forward/sizes.h"
#include "tiles/parts/groups/phases.h"

enum { MOST_ROWS = 256, MOST_CHANNELS = 2048 }; // of a task; its code is unrolled

// NULL for those that the group lacks.
typedef struct {
    const Step *norm, *hidden, *projection;
} RowLayers;

// With none at all if the group has another form.
static RowLayers layers_of(const Problem *problem) {
    const Step *first = problem_first_step(problem), *last = problem->step;
    if (last->kind == STEP_NORMALIZE)
        return first + 1 == last ? (RowLayers){.norm = last, .hidden = first} : (RowLayers){0};
    const Step *norm = first->kind == STEP_NORMALIZE ? first++ : NULL;
    return last - first > 1 ? (RowLayers){0} : (RowLayers){norm, first < last ? first : NULL, last};
}

static bool has_half_rows(const Problem *problem, const Step *step, const Access *access) {
    const Problem alone = problem_of(problem->program, (int)(step - problem->program->steps.items));
    return is_half_rows(&alone, access);
}

static bool is_norm(const Problem *problem, const Step *step) {
    bool has_one_gain = !is_present(&step->gain) || (access_row_pitch(step, &step->gain) == 0 &&
                                                     access_row_pitch(step, &step->bias) == 0);
    return has_one_gain && !step->operand_count && reads_halves(problem, step) &&
           has_half_rows(problem, step, &step->input) &&
           step->extent[COLUMN_AXIS] <= MOST_NORM_COLUMNS;
}

static bool supports(const Problem *problem) {
    const RowLayers layers = layers_of(problem);
    const Step *norm = layers.norm, *hidden = layers.hidden, *projection = layers.projection;
    if ((!hidden && !projection) || !has_simple_layers(problem) || has_quantized_layers(problem) ||
        (norm && !is_norm(problem, norm)) ||
        (hidden && (!is_plain_product(problem, hidden) || is_stored(problem, hidden) ||
                    hidden->channels > MOST_CHANNELS)))
        return false;
    if (!projection)
        return (!hidden->operand_count || has_half_rows(problem, hidden, &hidden->operands[0])) &&
               norm->extent[COLUMN_AXIS] == hidden->extent[COLUMN_AXIS] &&
               round_up(norm->extent[COLUMN_AXIS], LANES) >= step_stored_columns(norm) &&
               takes_rows(norm, access_row_pitch(norm, &norm->input), step_rows(norm),
                          step_stored_columns(hidden), hidden);
    return is_plain_product(problem, projection) && has_fast_operands(problem) &&
           multiplies_rows_of(projection, projection - 1) &&
           (!hidden || (!hidden->operand_count && (!norm || multiplies_rows_of(hidden, norm))));
}

static void candidates(const Problem *problem, TilingList *out) {
    if (!out->limits.is_own_kernel)
        return;
    const RowLayers layers = layers_of(problem);
    int64_t rows = step_rows(problem->step),
            columns = round_up(step_stored_columns(problem->step), WARP_COLUMNS);
    for (int height = 16; height <= MOST_ROWS && height < 2 * max_i64(rows, 9); height *= 2)
        for (int most = layers.projection ? 16 : MOST_NORM_COLUMNS; most <= MOST_NORM_COLUMNS;
             most *= 2) {
            Tile tile = {(int)min_i64(height, rows), even_cut(columns, most, WARP_COLUMNS),
                         .is_specialized = true};
            if (layers.hidden && layers.projection)
                offer_tile(out, tile);
            else
                offer_tiling(out, tile, 1);
            if (most >= columns)
                break;
        }
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const RowLayers layers = layers_of(problem);
    const Tile *tile = &tiling->tile;
    if (!tile->is_specialized)
        return "this group is always specialized";
    if (tile->rows > MOST_ROWS || tile->columns % WARP_COLUMNS || tile->columns > MOST_CHANNELS)
        return "this tile has up to 256 rows, and its columns are a multiple of 16 up to 2048";
    if (tiling->splits > 1 && !layers.hidden)
        return "only a pair of products is split";
    if (!layers.projection)
        return tile->columns < problem->step->extent[COLUMN_AXIS]
                   ? "a norm's tile has all its columns"
                   : NULL;
    return tiling_split_depth(problem->step, tiling) > MOST_CHANNELS
               ? "a split takes at most 2048 hidden channels"
               : NULL;
}

static int input_columns(const Problem *problem) {
    const Step *first = problem_first_step(problem);
    return first->kind == STEP_MATMUL ? first->channels
                                      : (int)round_up(first->extent[COLUMN_AXIS], LANES);
}

static FeedForward sizes_of(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const RowLayers layers = layers_of(problem);
    const Step *norm = layers.norm, *hidden = layers.hidden, *projection = layers.projection;
    const Tile *tile = &tiling->tile;
    FeedForward f = {.parts = (!norm        ? 0
                               : projection ? NORMS_FIRST
                                            : NORMS_LAST) |
                              (hidden ? HAS_HIDDEN : 0) | (projection ? HAS_PROJECTION : 0) |
                              (norm && projection && is_stored(problem, norm) ? STORES_NORM : 0) |
                              (hidden && hidden->operand_count ? ADDS_TO_HIDDEN : 0),
                     .rows = tile->rows,
                     .input_chunks = even_chunks(input_columns(problem)),
                     .hidden_chunks = projection ? split_chunks(projection, tiling)
                                      : hidden   ? even_chunks(hidden->extent[COLUMN_AXIS])
                                                 : 0,
                     .columns = tile->columns,
                     .norm_columns = norm ? (int)norm->extent[COLUMN_AXIS] : 1,
                     .normalizer = norm ? norm->normalizer : 0};
    f.hidden_planes = count_planes(f.rows, f.hidden_chunks * LANES, f.input_chunks, shape);
    f.planes = count_planes(f.rows, f.columns, f.hidden_chunks, shape);
    return f;
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const FeedForward f = sizes_of(problem, tiling, shape);
    return lay_out_feed_forward(&f).end;
}

static void cost(Work *work) {
    const RowLayers layers = layers_of(work->problem);
    const FeedForward f =
        sizes_of(work->problem, work->tiling, (KernelShape){.warps = work->warps});
    int hidden = f.hidden_chunks * LANES;
    work->setup = alone_cycles(work, 80);
    work->head = count_input(work, work->rows, f.input_chunks);
    if (layers.norm) {
        double chunks = ceil(f.norm_columns / 8.0), held = fmax(1, ceil(chunks / 32));
        work->body += count_phase(work, ceil(work->rows * chunks / held / 32), 50 + 80 * held, 350);
        work->l2_bytes += layers.projection ? 0 : 16 * work->rows * chunks;
    }
    if (layers.hidden) {
        count_weights(work, hidden, f.input_chunks);
        work->body += count_projection(work, f.rows, hidden, f.input_chunks) +
                      count_phase(work, ceil(work->rows * f.hidden_chunks / 32),
                                  30 + 10 * f.hidden_planes + formula_instructions(layers.hidden),
                                  f.parts & ADDS_TO_HIDDEN ? trip_cycles(work->gpu) : 50);
    }
    if (layers.projection) {
        count_weights(work, f.columns, f.hidden_chunks);
        work->body += count_projection(work, f.rows, f.columns, f.hidden_chunks);
        work->tail = count_group_epilogue(work, work->rows, f.columns, f.planes);
    }
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const FeedForward f = sizes_of(problem, tiling, shape);
    Variant variant = {.run = "run_feed_forward"};
    memcpy(variant.arguments, &f, sizeof f);
    for (size_t i = 0; i < sizeof f / sizeof(int); i++)
        variant.arguments[i]++;
    return group_variant(problem, variant);
}

static void describe_group(const Problem *problem, const Tiling *tiling, KernelShape shape,
                           const DeviceStep *steps, DeviceStep *device) {
    const RowLayers layers = layers_of(problem);
    const Step *first = problem_first_step(problem);
    FeedForwardEnds ends = {.input_columns = input_columns(problem)};
    device->input = steps->input;
    if (layers.hidden) {
        const DeviceStep *hidden = &steps[layers.hidden - first];
        ends.hidden_columns = hidden->extent[COLUMN_AXIS];
        device->operands[HIDDEN_WEIGHTS] = hidden->weights;
        device->operands[HIDDEN_BIAS] = hidden->bias;
        if (layers.hidden->operand_count)
            device->operands[0] = hidden->operands[0];
    }
    if (layers.norm) {
        const DeviceStep *norm = &steps[layers.norm - first];
        device->operands[NORM_GAIN] = norm->gain;
        device->operands[NORM_BIAS] = norm->bias;
        device->operands[NORM_OUTPUT] = norm->output;
        device->epsilon = layers.norm->epsilon;
    }
    memcpy(device->parameters, &ends, sizeof ends);
}

const TileMethod feed_forward_method = {
    .name = "feed_forward",
    .word = "feed_forward",
    .kinds = BIT(STEP_MATMUL) | BIT(STEP_NORMALIZE),
    .operand_types = BIT(OPERAND_F16) | BIT(OPERAND_ANY),
    .parts = HAS_SPLITS | HAS_SPECIALIZATION,
    .supports = supports,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe_group = describe_group,
};
