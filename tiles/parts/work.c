#include "tiles/parts/work.h"

#include "tiles/parts/fast_path.h"

// How many elements in a row of memory one warp's access covers.
static double contiguous_elements(const Work *work, const Access *access) {
    const Step *step = work->step;
    double warp_rows = fmax(1, fmin(work->rows, 32 * LANES / work->columns));
    if (access->strides[COLUMN_AXIS] == 1)
        return work->columns * (access->strides[WIDTH_AXIS] <= work->columns ? warp_rows : 1);
    if (access == &step->input && step->reduce_strides[REDUCE_RANK - 1] == 1)
        return fmax(1, 32 * LANES / (work->rows * work->columns)); // threads share the depth
    if (access == &step->output && stores_planes(step, work->tiling))
        warp_rows = fmin(work->rows, 32);
    return access->strides[WIDTH_AXIS] == 1 ? warp_rows : 1;
}

void count_access(Work *work, const Access *access, double unique, double touched) {
    double size = storage_bytes(buffer_of(work->problem->program, access)->storage);
    if (!access->strides[COLUMN_AXIS]) {
        work->l2_bytes += unique * size / work->columns;
        return;
    }
    double run = contiguous_elements(work, access),
           apart = fabs((double)access->strides[COLUMN_AXIS]);
    double sector_share = fmax(size, SECTOR_BYTES / run);
    work->l2_bytes += unique * (apart > 1 ? fmin(sector_share, apart * size) : sector_share);
    double line_run = fmin(run, LINE_BYTES / size);
    // Without vectors, each lane is an instruction of its own.
    work->l1_cycles +=
        touched / (access->is_vector || apart > 1 ? line_run : fmax(1, line_run / LANES));
}

double formula_instructions(const Step *step) {
    enum { SCALING = 3, CONVERSION = 4 }; // with the loads of the scales, and on the special units
    double instructions =
        LANES * step->has_scales * (SCALING + CONVERSION * (step->operand_type == OPERAND_I8));
    FOR_EACH (Term, term, step->formula.terms)
        instructions += LANES * term_info(term->kind)->cost;
    return instructions;
}

double count_epilogue(Work *work, double held_instructions) {
    const Step *step = work->step;
    const Tile *tile = &work->tiling->tile;
    bool is_fast = work->is_fast, is_fast_product = is_fast && tile->warps_k;
    double tile_vectors = tile->rows * tile->columns / (32.0 * LANES * work->warps);
    double vectors = is_fast ? ceil(tile_vectors) : passes(work);
    double instructions = formula_instructions(step);
    if (held_instructions > 0)
        instructions += held_instructions;
    else
        instructions +=
            10 * tile->warps_k + (is_fast ? 25
                                          : (stores_planes(step, work->tiling) ? 40 : 90) +
                                                access_instructions(&step->output));
    double elements = work->rows * work->columns / work->tiling->splits, trips = 0;
    count_access(work, &step->output, elements, elements);
    for (int i = 0; i < step->operand_count; i++) {
        instructions += is_fast ? 16 : access_instructions(&step->operands[i]);
        count_access(work, &step->operands[i], elements, elements);
        trips += !is_fast          ? vectors
                 : is_fast_product ? ceil(vectors / tile_rounds(tile) / 4) - 1
                                   : 0;
    }
    // Warps without a vector of a fast product's tile leave at once.
    double share = is_fast_product ? fmin(tile_vectors, 1) : 1;
    double issue = share * issue_cycles(work, vectors * instructions);
    work->core += issue / work->tiling->splits;
    return 80 + fmax(issue, vectors * instructions * LONE_WARP_CYCLES) * (is_fast ? 0.7 : 1) +
           trips * trip_cycles(work->gpu);
}

void count_vector_tile(Work *work, VectorWork counts) {
    double latency = trip_cycles(work->gpu), instructions = passes(work) * counts.instructions;
    work->head = latency;
    work->core = issue_cycles(work, instructions);
    if (counts.input_rows > 0)
        count_access(work, &work->step->input, counts.input_rows * work->columns,
                     work->rows * work->depth * work->columns);
    work->body = (passes(work) * counts.trips - 1) * latency + alone_cycles(work, instructions);
    work->core += issue_cycles(work, counts.staging.instructions);
    work->l2_bytes += counts.staging.l2_bytes;
    work->body += counts.staging.trips * latency + alone_cycles(work, counts.staging.instructions);
    work->body += count_epilogue(work, 0);
}

VectorWork term_by_term(const Work *work) {
    return (VectorWork){access_instructions(&work->step->input) + 50 * work->depth,
                        1 + work->depth / 2, .input_rows = work->rows};
}

double window_pixels(const Work *work) {
    const StepWindow *window = work->step->window;
    double width = fmin(work->rows, (double)work->step->extent[WIDTH_AXIS]);
    double height = work->rows / width;
    return fmin((height * window[0].stride + window[0].taps - 1) *
                    (width * window[1].stride + window[1].taps - 1),
                work->rows * window[0].taps * window[1].taps);
}
