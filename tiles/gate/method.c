// The end of a squeeze-and-excitation block as one group: the gate's two products, the scaling of
// the image by their result, and the projection after it. It may lack layers at either end.
#include "tiles/gate/layers.h"
#include "tiles/parts/groups/phases.h"

enum { MOST_TILE_ROWS = 2048, MOST_TILE_COLUMNS = 512 }; // so that no size overflows

static void candidates(const Problem *problem, TilingList *out) {
    const GateLayers layers = gate_layers(problem);
    int64_t pixels = layers.pixels, columns = round_up(step_stored_columns(problem->step), 16);
    for (int64_t limit = 16; limit <= MOST_TILE_ROWS && limit < 2 * max_i64(pixels, 9);
         limit *= 2) {
        int64_t rows = even_cut(pixels, (int)limit, 1);
        while (pixels < step_rows(problem->step) && pixels % rows)
            rows--;
        // A row of a tile should fill a sector.
        int fewest = holds_bytes(problem, &layers.scaling->output) && columns > 16 ? 32 : 16;
        for (int most = fewest; most <= 256 && most < 2 * columns; most *= 2) {
            Tile tile = {(int)rows, even_cut(columns, most, 16),
                         .is_specialized = out->limits.is_own_kernel};
            if (layers.projection)
                offer_tile(out, tile);
            else
                offer_tiling(out, tile, 1);
        }
    }
}

static const char *fault(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const GateLayers layers = gate_layers(problem);
    const Tile *tile = &tiling->tile;
    if (tile->columns % 16 || tile->columns > MOST_TILE_COLUMNS || tile->rows > MOST_TILE_ROWS)
        return "this tile has up to 2048 rows, and its columns are a multiple of 16 up to 512";
    if (problem->step->has_scales && !tile->is_specialized)
        return "a group of quantised layers is specialized";
    if (tiling->splits > 1 && !layers.projection)
        return "only a gate with a projection is split";
    return layers.pixels < step_rows(problem->step) && layers.pixels % tile->rows
               ? "this tile's rows must divide an image's"
               : NULL;
}

static int64_t shared_bytes(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    const Gate gate = gate_of(problem, tiling, shape);
    return lay_out_gate(&gate, shape.warps).end;
}

static void cost(Work *work) {
    const GateLayers layers = gate_layers(work->problem);
    const Gate gate = gate_of(work->problem, work->tiling, (KernelShape){.warps = work->warps});
    double units = gate.hidden_chunks * LANES, chunks = gate.slice / 8.0,
           landing = count_input(work, work->rows, chunks);
    work->setup = alone_cycles(work, 110);
    work->head = fmax(trip_cycles(work->gpu) + 100,
                      alone_cycles(work, 30 + copy_instructions(work, work->rows, chunks)));
    if (layers.squeeze) {
        double turns = ceil(gate.mean_chunks / 2.0 / work->warps);
        count_weights(work, units, gate.mean_chunks);
        work->body += count_phase(work, units / 16 * work->warps, 20 + 8 * turns, 70 + 15 * turns);
        work->body += count_phase(work, 1, 45 + formula_instructions(layers.squeeze) / 4, 150);
    }
    if (layers.excite) {
        count_weights(work, gate.slice, gate.hidden_chunks);
        work->body += count_phase(work, gate.slice / 16.0, 40 + units / 2, 60 + 2 * units);
    }
    work->body = fmax(work->body, landing - work->head);
    work->body += count_phase(
        work, ceil(work->rows * chunks / 32),
        45 + (gate.parts & GATE_MULTIPLIES ? 0 : formula_instructions(layers.scaling)), 50);
    if (layers.projection) {
        count_weights(work, gate.columns, gate_depth_chunks(&gate));
        work->body += count_projection(work, gate.rows, gate.columns, gate_depth_chunks(&gate));
        work->tail = count_group_epilogue(work, work->rows, gate.columns, gate.planes);
    } else {
        work->l2_bytes += 16 * work->rows * chunks;
    }
    work->code_bytes = work->tiling->tile.is_specialized ? 10000 : 18000;
}

static Variant variant(const Problem *problem, const Tiling *tiling, KernelShape shape) {
    if (!tiling->tile.is_specialized)
        return group_variant(problem, (Variant){.run = "run_gate"});
    const Gate gate = gate_of(problem, tiling, shape);
    return group_variant(
        problem,
        (Variant){"run_gate", .arguments = {gate.parts, gate.rows, gate.slice, gate.columns,
                                            gate.planes, gate.mean_chunks, gate.hidden_chunks}});
}

static void describe_group(const Problem *problem, const Tiling *tiling, KernelShape shape,
                           const DeviceStep *steps, DeviceStep *device) {
    const GateLayers layers = gate_layers(problem);
    const Step *first = problem_first_step(problem);
    const DeviceStep *scaling = &steps[layers.scaling - first];
    Gate gate = gate_of(problem, tiling, shape);
    gate.by_pixels = divisor_for(layers.pixels);
    gate.by_slice_vectors = divisor_for(gate.slice / LANES);
    memcpy(device->parameters, &gate, sizeof gate);
    device->input = gate.parts & GATE_MAPS ? scaling->input : scaling->operands[0];
    device->operands[GATE_VECTOR] = layers.excite ? steps->input : steps->operands[0];
    device->operands[GATE_VECTOR].row_pitch = 2 * (int)gate_vector_pitch(problem);
    device->operands[SQUEEZE_WEIGHTS] = steps->weights;
    device->operands[SQUEEZE_BIAS] = steps->bias;
    device->operands[EXCITE_WEIGHTS] = steps[layers.squeeze != NULL].weights;
    device->operands[EXCITE_BIAS] = steps[layers.squeeze != NULL].bias;
}

const TileMethod gate_method = {
    .name = "gate",
    .word = "gate",
    .kinds = BIT(STEP_MATMUL) | BIT(STEP_MAP),
    .operand_types = BIT(OPERAND_F16) | BIT(OPERAND_I8) | BIT(OPERAND_ANY),
    .parts = HAS_SPLITS | HAS_SPECIALIZATION,
    .supports = supports_gate,
    .candidates = candidates,
    .fault = fault,
    .shared_bytes = shared_bytes,
    .cost = cost,
    .variant = variant,
    .describe_group = describe_group,
};
