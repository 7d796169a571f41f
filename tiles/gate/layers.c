#include "tiles/gate/layers.h"

#include "tiles/parts/products/product.h"

enum { MOST_CHANNELS = 4096 }; // so that no size overflows

// The first step with a second operand, or else the last.
static const Step *find_scaling(const Problem *problem) {
    const Step *scaling = problem_first_step(problem);
    while (scaling < problem->step && !scaling->operand_count)
        scaling++;
    return scaling;
}

GateLayers gate_layers(const Problem *problem) {
    const Step *first = problem_first_step(problem), *scaling = find_scaling(problem);
    bool has_map = scaling->kind == STEP_MAP;
    GateLayers layers = {.scaling = scaling,
                         .projection = scaling < problem->step ? problem->step : NULL,
                         .image = has_map ? &scaling->input : &scaling->operands[0]};
    layers.vector = &scaling->operands[0];
    if (scaling - first >= has_map) {
        layers.excite = scaling - has_map;
        layers.squeeze = scaling - first > has_map ? first : NULL;
        layers.vector = &first->input;
    }
    layers.pixels = count_repeats(scaling, has_map ? &scaling->operands[0] : &scaling->input);
    return layers;
}

static int64_t vector_pitch(const GateLayers *layers, const Step *step, const Access *access) {
    return repeated_pitch(step, access, step == layers->scaling ? layers->pixels : 1);
}

// Whether each image's vector is one row of the step before.
static bool reads_vectors_before(const GateLayers *layers, const Step *step, const Access *access) {
    const Step *writer = step - 1;
    int64_t images = step_rows(layers->scaling) / layers->pixels;
    return access->buffer == writer->output.buffer && access->offset == writer->output.offset &&
           step_rows(writer) == images &&
           (images == 1 ||
            vector_pitch(layers, step, access) == access_row_pitch(writer, &writer->output));
}

static bool is_gate_product(const Problem *problem, const Step *step) {
    return !step || (step->kind == STEP_MATMUL && !step->has_gaps && !step->has_scales &&
                     step_has_one_tap(step) && reads_halves(problem, step) &&
                     step->channels <= MOST_CHANNELS);
}

bool supports_gate(const Problem *problem) {
    const Step *first = problem_first_step(problem), *scaling = find_scaling(problem);
    if (!scaling->operand_count || scaling + 1 < problem->step ||
        scaling - first > 1 + (scaling->kind == STEP_MAP))
        return false;
    const GateLayers layers = gate_layers(problem);
    const Step *squeeze = layers.squeeze, *excite = layers.excite, *projection = layers.projection;
    if (layers.pixels < 2 || !has_simple_layers(problem) || scaling->checks_input ||
        !is_gate_product(problem, squeeze) || !is_gate_product(problem, excite))
        return false;
    const Problem alone =
        problem_of(problem->program, (int)(scaling - problem->program->steps.items));
    int64_t channels = scaling->extent[COLUMN_AXIS];
    if (channels % LANES || channels > MOST_CHANNELS || !is_half_rows(&alone, layers.image) ||
        !has_narrow_output(&alone) || !layers.vector->is_vector ||
        buffer_of(problem->program, layers.vector)->storage != STORAGE_F16 ||
        vector_pitch(&layers, first, layers.vector) < 0)
        return false;
    for (const Step *step = first; step < problem->step; step++)
        if (is_stored(problem, step) || layers.image->buffer == step->output.buffer)
            return false;
    return (!squeeze || (excite->channels == step_stored_columns(squeeze) &&
                         reads_vectors_before(&layers, excite, &excite->input))) &&
           (!excite || excite == scaling ||
            (excite->extent[COLUMN_AXIS] == channels &&
             reads_vectors_before(&layers, scaling, &scaling->operands[0]))) &&
           (!projection || (is_plain_product(problem, projection) && has_narrow_operands(problem) &&
                            multiplies_rows_of(projection, scaling)));
}

static bool is_input(const Term *term, int input) {
    return term->kind == TERM_INPUT && term->arguments[0] == input;
}

// Whether the formula is that input times something that does not depend on it.
static bool is_product_with(const Formula *formula, int input) {
    const Term *terms = formula->terms.items, *result = &terms[formula->result];
    int uses = 0;
    FOR_EACH (const Term, term, formula->terms)
        for (int i = 0; i < term_info(term->kind)->arity; i++)
            uses += is_input(&terms[term->arguments[i]], input);
    return uses == 1 && result->kind == TERM_MULTIPLY && result->type == VALUE_FLOAT &&
           (is_input(&terms[result->arguments[0]], input) ||
            is_input(&terms[result->arguments[1]], input));
}

Gate gate_of(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const GateLayers layers = gate_layers(problem);
    const Tile *tile = &tiling->tile;
    bool has_map = layers.scaling != layers.excite;
    Gate gate = {
        .parts = (layers.squeeze ? GATE_SQUEEZES : 0) | (layers.excite ? GATE_EXCITES : 0) |
                 (has_map ? GATE_MAPS : 0) | (layers.projection ? GATE_PROJECTS : 0) |
                 (is_product_with(&layers.scaling->formula, !has_map) ? GATE_MULTIPLIES : 0),
        .rows = tile->rows,
        .slice = layers.projection ? LANES * operand_packing(layers.projection->operand_type) *
                                         split_chunks(layers.projection, tiling)
                                   : tile->columns,
        .columns = tile->columns,
        .channels = (int)layers.scaling->extent[COLUMN_AXIS],
        .means = layers.squeeze ? layers.squeeze->channels : 1,
        .hidden = layers.squeeze  ? (int)layers.squeeze->extent[COLUMN_AXIS]
                  : layers.excite ? layers.excite->channels
                                  : 1};
    if (layers.projection && layers.projection->has_scales)
        gate.parts |= GATE_HAS_SCALES |
                      (layers.projection->operand_type == OPERAND_I8 ? GATE_PROJECTS_BYTES : 0);
    gate.zero_point = buffer_of(problem->program, &layers.scaling->output)->zero_point;
    gate.mean_chunks = even_chunks(gate.means);
    gate.hidden_chunks = even_chunks(gate.hidden);
    gate.planes = layers.projection
                      ? count_planes(gate.rows, gate.columns, gate_depth_chunks(&gate), shape)
                      : 1;
    return gate;
}

int64_t gate_vector_pitch(const Problem *problem) {
    const GateLayers layers = gate_layers(problem);
    return vector_pitch(&layers, problem_first_step(problem), layers.vector);
}
