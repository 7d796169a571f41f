#include "tiles/parts/groups/layers.h"

#include "tiles/parts/products/product.h"

static bool is_simple(const Problem *alone, int most_constants) {
    const Step *step = alone->step;
    int constants = 0;
    FOR_EACH (const Term, term, step->formula.terms)
        constants += term->kind == TERM_CONSTANT;
    bool has_fit_weights =
        !is_present(&step->weights) ||
        (!operand_is_wide(step->operand_type) && step_weight_bytes(alone->program, step) > 0);
    return has_fit_weights && is_one_batch(step) && !step->has_64_bit_lanes &&
           step->zero_columns < LANES && constants <= most_constants && step->operand_count <= 1;
}

bool has_simple_layers(const Problem *problem) {
    int earlier = problem->group.step_count - 1;
    for (int i = 0; i <= earlier; i++) {
        const Problem alone = problem_of(problem->program, problem->group.first_step + i);
        if (i < earlier ? !is_simple(&alone, LAYER_CONSTANTS) || !has_narrow_output(&alone)
                        : !is_simple(&alone, FIRST_CONSTANT(earlier)))
            return false;
    }
    return true;
}

bool has_quantized_layers(const Problem *problem) {
    for (const Step *step = problem_first_step(problem); step <= problem->step; step++)
        if (step->has_scales || step->operand_type == OPERAND_I8 ||
            (step < problem->step &&
             buffer_of(problem->program, &step->output)->storage == STORAGE_QUANTIZED))
            return true;
    return false;
}

bool reads_halves(const Problem *problem, const Step *step) {
    return step->input.is_vector && !step->checks_input &&
           buffer_of(problem->program, &step->input)->storage == STORAGE_F16;
}

bool is_plain_product(const Problem *problem, const Step *step) {
    return step->kind == STEP_MATMUL && !step->has_gaps &&
           (step->operand_type == OPERAND_I8 || reads_halves(problem, step)) &&
           step_is_pointwise(step);
}

bool takes_rows(const Step *reader, int64_t pitch, int64_t rows, int64_t columns,
                const Step *writer) {
    return reader->input.buffer == writer->output.buffer &&
           reader->input.offset == writer->output.offset &&
           (rows == 1 || pitch == access_row_pitch(writer, &writer->output)) &&
           rows == step_rows(writer) && columns == step_stored_columns(writer) &&
           !(reader->operand_count && reader->operands[0].buffer == writer->output.buffer);
}

bool multiplies_rows_of(const Step *product, const Step *writer) {
    return takes_rows(product, access_row_pitch(product, &product->input), step_rows(product),
                      (int64_t)product->channels * operand_packing(product->operand_type), writer);
}

int64_t count_repeats(const Step *step, const Access *access) {
    int64_t repeats = 1;
    for (int axis = COLUMN_AXIS - 1;
         axis >= 0 && (step->extent[axis] == 1 || !access->strides[axis]); axis--)
        repeats *= step->extent[axis];
    return repeats;
}

int64_t repeated_pitch(const Step *step, const Access *access, int64_t repeats) {
    Step runs = *step;
    for (int axis = COLUMN_AXIS - 1; repeats > 1; axis--) {
        repeats /= runs.extent[axis];
        runs.extent[axis] = 1;
    }
    return access_row_pitch(&runs, access);
}

bool multiplies_by_operand(const Step *step) {
    const Term *terms = step->formula.terms.items, *result = &terms[step->formula.result];
    return step->operand_count == 1 && result->kind == TERM_MULTIPLY &&
           result->type == VALUE_FLOAT && result->arguments[0] != result->arguments[1] &&
           terms[result->arguments[0]].kind == TERM_INPUT &&
           terms[result->arguments[1]].kind == TERM_INPUT;
}

bool reads_dense_images(const Step *step) {
    const int64_t *strides = step->input.strides;
    int64_t row = strides[WIDTH_AXIS] * step->window[1].input_extent;
    return strides[WIDTH_AXIS] > 0 && strides[HEIGHT_AXIS] == row &&
           (step->extent[BATCH_RANK] == 1 ||
            strides[BATCH_RANK] == row * step->window[0].input_extent);
}

int even_cut(int64_t extent, int size, int multiple) {
    return (int)min_i64(round_up(ceil_div(extent, ceil_div(extent, size)), multiple), extent);
}

void for_each_rectangle(const Step *step, int multiple, TilingList *out,
                        void (*offer)(TilingList *, Tile)) {
    static const int SIDES[] = {2, 4, 7, 8, 14, 16, 28, 32};
    const int64_t *extent = step->extent;
    for (int i = 0, height = 0; i < COUNT_OF(SIDES); i++) {
        if (even_cut(extent[HEIGHT_AXIS], SIDES[i], 1) == height)
            continue;
        height = even_cut(extent[HEIGHT_AXIS], SIDES[i], 1);
        for (int j = 0, width = 0; j < COUNT_OF(SIDES); j++)
            if (even_cut(extent[WIDTH_AXIS], SIDES[j], multiple) > width) {
                width = even_cut(extent[WIDTH_AXIS], SIDES[j], multiple);
                offer(out, (Tile){.rows = height * (int)extent[WIDTH_AXIS], .width = width});
            }
    }
}

const char *rectangle_fault(const Step *step, const Tile *tile) {
    const int64_t *extent = step->extent;
    int64_t height = tile->rows / extent[WIDTH_AXIS];
    if (tile->rows % extent[WIDTH_AXIS] || height > extent[HEIGHT_AXIS] ||
        (extent[BATCH_RANK] > 1 && extent[HEIGHT_AXIS] % height))
        return "this tile's rows are whole rows of one image";
    return tile->width > extent[WIDTH_AXIS] ? "this tile is wider than the image" : NULL;
}

int split_chunks(const Step *product, const Tiling *tiling) {
    return even_chunks(min_i64(tiling_split_depth(product, tiling), product->channels));
}

int count_planes(int rows, int columns, int chunks, KernelShape shape) {
    enum { FEWEST_TURNS = 3 };
    int turns = chunks / 2, tiles = divide_up(rows, WARP_ROWS) * columns / WARP_COLUMNS;
    int planes = (int)max_i64(min_i64(shape.warps / tiles, turns / FEWEST_TURNS), 1);
    while (turns % planes)
        planes--;
    return planes;
}

Variant group_variant(const Problem *problem, Variant variant) {
    variant.epilogue = EPILOGUE_FAST;
    variant.traits = has_narrow_output(problem) ? 0 : TRAIT_IS_STRIDED;
    return variant;
}
