// The scaling of an image's channels by their gates, and the projection after it, as one group. It
// suits a projection whose weights are too many for `gate` to hold.
#include "tiles/parts/groups/layers.h"
#include "tiles/parts/products/gathering.h"
#include "tiles/scaled_gather/sizes.h"

// The main loop looks for no overflow, so a gate must not be able to cause one.
static bool stays_within_one(const Program *program, const Buffer *gates) {
    bool stays = gates->writers.count > 0;
    FOR_EACH (const int, writer, gates->writers) {
        const Formula *formula = &program->steps.items[*writer].formula;
        TermKind last = formula->terms.items[formula->result].kind;
        stays &= last == TERM_SIGMOID || last == TERM_ROUGH_SIGMOID || last == TERM_UNIT_CLIP;
    }
    return stays;
}

static int64_t image_pixels(const Problem *problem) {
    const Step *scaling = problem_first_step(problem);
    return count_repeats(scaling, scaling->operands);
}

static int64_t gates_pitch(const Problem *problem) {
    const Step *scaling = problem_first_step(problem);
    return repeated_pitch(scaling, scaling->operands, image_pixels(problem));
}

static bool supports(const Problem *problem) {
    const Step *scaling = problem_first_step(problem), *product = problem->step;
    if (problem->group.step_count != 2 || scaling->kind != STEP_MAP ||
        !multiplies_by_operand(scaling))
        return false;
    const Buffer *gates = buffer_of(problem->program, scaling->operands);
    return has_simple_layers(problem) && !has_quantized_layers(problem) &&
           !is_stored(problem, scaling) && reads_halves(problem, scaling) &&
           access_row_pitch(scaling, &scaling->input) >= 0 &&
           scaling->extent[COLUMN_AXIS] % LANES == 0 && scaling->operands->is_vector &&
           gates->storage == STORAGE_F16 && stays_within_one(problem->program, gates) &&
           image_pixels(problem) > 1 && gates_pitch(problem) >= 0 &&
           is_plain_product(problem, product) && multiplies_rows_of(product, scaling) &&
           has_fast_product(problem);
}

static int64_t gates_bytes(const Problem *problem) {
    return 2 * round_up(step_depth(problem->step), DEPTH_TILE);
}

static void offer(TilingList *out, Tile tile) {
    offer_gathering_tile(out, tile, gates_bytes(out->problem));
}

static void candidates(const Problem *problem, TilingList *out) {
    for_each_layout(out, offer);
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    int64_t pixels = image_pixels(problem);
    return pixels < step_rows(problem->step) && pixels % tiling->tile.rows
               ? "this tile's rows must divide an image's"
               : gathering_fault(problem, tiling, shape);
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return max_i64(pipeline_bytes(&tiling->tile) + gates_bytes(problem),
                   staging_bytes(&tiling->tile));
}

// For each sixteen terms: two loads of gates, and four multiplications for each fragment.
static void cost(Work *work) {
    const Tile *tile = &work->tiling->tile;
    double sixteens = (double)DEPTH_TILE / FRAGMENT / tile->warps_k;
    count_gathering(work, sixteens * (2 + 4.0 * tile->rows / tile->warps_m / FRAGMENT));
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    return gathering_variant(problem, &tiling->tile, "run_scaled_gather");
}

static void describe_group(const Problem *problem, const Tiling *tiling, KernelShape shape,
                           const DeviceStep *steps, DeviceStep *device) {
    device->input = steps->input;
    device->operands[GATES_OPERAND] = steps->operands[0];
    device->operands[GATES_OPERAND].row_pitch = 2 * (int)gates_pitch(problem);
    device->pixels.by_patch_image = divisor_for(image_pixels(problem));
}

const TileMethod scaled_gather_method = {
    .name = "scaled_gather",
    .word = "scaled_gather",
    .kinds = BIT(STEP_MATMUL),
    .operand_types = BIT(OPERAND_F16),
    .parts = HAS_WARPS | HAS_SPLITS | HAS_STREAMING,
    .learned_id = 1, // as gather, whose main loop it has
    .supports = supports,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe = describe_product,
    .describe_group = describe_group,
};
