#include "tiles/stack/layers.h"

// The code of each is unrolled, and no size may overflow.
enum { MOST_TAPS = 7, MOST_STRIDE = 4, MOST_DEPTH = 1280, MOST_CHANNELS = 512 };

// Every window holds a pixel of the image.
static bool has_known_window(const Step *step) {
    for (int i = 0; i < 2; i++) {
        const StepWindow *window = &step->window[i];
        if (window->taps > MOST_TAPS || window->stride > MOST_STRIDE ||
            (window->dilation != 1 && window->taps > 1) || window->pad_before < 0 ||
            window->pad_before >= window->taps ||
            (step->extent[HEIGHT_AXIS + i] - 1) * window->stride - window->pad_before >=
                window->input_extent)
            return false;
    }
    return true;
}

static int64_t input_channels(const Step *step) {
    return step->kind == STEP_MATMUL ? (int64_t)step->channels * operand_packing(step->operand_type)
                                     : step->extent[COLUMN_AXIS];
}

static bool is_pool(const Problem *problem, const Step *step) {
    const Buffer *input = buffer_of(problem->program, &step->input),
                 *output = buffer_of(problem->program, &step->output);
    return step->kind == STEP_POOL && step->combiner == COMBINE_MAX &&
           step_has_bare_formula(step) && step->extent[COLUMN_AXIS] % LANES == 0 &&
           input->storage == output->storage && input->zero_point == output->zero_point &&
           (step < problem->step || is_half_rows(problem, &step->output) ||
            (is_byte_rows(problem, &step->output) && moves_chunks(step, &step->output)));
}

static bool is_layer(const Problem *problem, const Step *step) {
    bool is_last = step == problem->step;
    bool reads_bytes = holds_bytes(problem, &step->input) && moves_chunks(step, &step->input);
    if (!(reads_bytes || reads_halves(problem, step)) || input_channels(step) > MOST_CHANNELS ||
        (!is_last && (step->operand_count || step->extent[COLUMN_AXIS] % LANES)))
        return false;
    if (step->kind == STEP_MATMUL)
        return has_known_window(step) && step_depth(step) <= MOST_DEPTH;
    return is_pool(problem, step) && has_known_window(step);
}

bool is_flattened(const Step *conversion) {
    const Step *reader = conversion + 1;
    return conversion->extent[WIDTH_AXIS] != reader->window[1].input_extent;
}

static bool has_image_of(const Step *writer, const Step *reader) {
    return writer->extent[HEIGHT_AXIS] == reader->window[0].input_extent &&
           writer->extent[WIDTH_AXIS] == reader->window[1].input_extent;
}

// One vector for each pixel, from fp32 or from a whole frame.
static bool is_conversion(const Problem *problem, const Step *step) {
    const Step *reader = step + 1;
    if (step->kind == STEP_FRAME)
        return step->extent[COLUMN_AXIS] == LANES && !is_present(&step->boxes) &&
               has_image_of(step, reader);
    if (step->kind == STEP_LOOKUP) {
        for (int axis = 0; axis < COLUMN_AXIS; axis++)
            if (step->tables[axis].taps_each)
                return false;
        if (!step->tables[COLUMN_AXIS].taps_each || step->extent[COLUMN_AXIS] != LANES ||
            step->fill.real != 0 || signbit(step->fill.real))
            return false;
    }
    bool has_pixels = is_flattened(step) ? step->extent[BATCH_RANK] == 1 &&
                                               step->extent[WIDTH_AXIS] ==
                                                   (int64_t)reader->window[0].input_extent *
                                                       reader->window[1].input_extent
                                         : has_image_of(step, reader);
    return has_pixels && !step->operand_count && step_stored_columns(step) == LANES &&
           buffer_of(problem->program, &step->input)->storage == STORAGE_F32;
}

bool supports_stack(const Problem *problem) {
    const Step *first = layer_step(problem, 1);
    if (problem->step - first + 2 > MOST_STACK_LAYERS || !has_simple_layers(problem) ||
        !has_narrow_operands(problem) ||
        (converts_input(problem) && !is_conversion(problem, first - 1)))
        return false;
    for (const Step *step = first; step <= problem->step; step++) {
        if (!is_layer(problem, step))
            return false;
        if (step == problem_first_step(problem))
            continue;
        int64_t pixels =
            step->extent[BATCH_RANK] * step->window[0].input_extent * step->window[1].input_extent;
        if ((step > first && !has_image_of(step - 1, step)) || !reads_dense_images(step) ||
            !takes_rows(step, step->input.strides[WIDTH_AXIS], pixels, input_channels(step),
                        step - 1) ||
            is_stored(problem, step - 1))
            return false;
    }
    return true;
}

// mma.sync was measured faster below 32 columns.
static bool suits_wgmma(const Step *step, int64_t columns) {
    return step->kind == STEP_MATMUL && round_up(columns, WARP_COLUMNS) % 32 == 0;
}

static int layer_form(const Problem *problem, const Step *step, bool uses_wgmma) {
    // Quantised inputs are finite, so their gaps need no mending.
    int kind = step->kind == STEP_POOL               ? STACK_POOL
               : step->has_gaps && !step->has_scales ? STACK_GAPPED_PRODUCT
                                                     : STACK_PRODUCT;
    return kind | step->has_scales * STACK_HAS_SCALES |
           holds_bytes(problem, &step->output) * STACK_KEEPS_BYTES | uses_wgmma * STACK_USES_WGMMA;
}

Stack stack_of(const Problem *problem, const Tile *tile) {
    const Step *first = layer_step(problem, 1);
    int kind = problem_first_step(problem)->kind == STEP_FRAME ? STACK_FRAME
               : converts_input(problem)                       ? STACK_CONVERSION
                                                               : STACK_COPY;
    Stack stack = {
        .count = 1,
        .layers = {{.form = kind | holds_bytes(problem, &first->input) * STACK_KEEPS_BYTES,
                    .vectors = (int)input_channels(first) / LANES}}};
    for (const Step *step = first; step <= problem->step; step++) {
        int columns = step < problem->step ? (int)step->extent[COLUMN_AXIS] : tile->columns;
        stack.layers[stack.count++] =
            (StackLayer){layer_form(problem, step, tile->uses_wgmma && suits_wgmma(step, columns)),
                         columns / LANES,
                         step->window[0].taps,
                         step->window[1].taps,
                         step->window[0].stride,
                         .stride_x = step->window[1].stride};
    }
    int width = (int)problem->step->extent[WIDTH_AXIS];
    stack.layers[stack.count - 1].height = tile->rows / width;
    stack.layers[stack.count - 1].width = tile->width ? tile->width : width;
    lay_out_stack(&stack);
    return stack;
}
