#include "search/costs/tally.h"

// How many elements in a row of memory one warp's access covers.
static double contiguous_elements(const Tally *tally, const Access *access) {
    const Step *step = tally->step;
    double warp_rows = fmax(1, fmin(tally->rows, 32 * LANES / tally->columns));
    if (access->strides[COLUMN_AXIS] == 1)
        return tally->columns * (access->strides[WIDTH_AXIS] <= tally->columns ? warp_rows : 1);
    if (access == &step->input && step->reduce_strides[REDUCE_RANK - 1] == 1)
        return fmax(1, 32 * LANES / (tally->rows * tally->columns)); // threads share the depth
    return access->strides[WIDTH_AXIS] == 1 ? warp_rows : 1;
}

void tally_access(Tally *tally, const Access *access, double unique, double touched) {
    double size = storage_bytes(buffer_of(tally, access)->storage);
    if (!access->strides[COLUMN_AXIS]) {
        tally->l2_bytes += unique * size / tally->columns;
        return;
    }
    double run = contiguous_elements(tally, access),
           apart = fabs((double)access->strides[COLUMN_AXIS]);
    double sector_share = fmax(size, SECTOR_BYTES / run);
    tally->l2_bytes += unique * (apart > 1 ? fmin(sector_share, apart * size) : sector_share);
    double line_run = fmin(run, LINE_BYTES / size);
    // Without vectors, each lane is an instruction of its own.
    tally->l1_cycles +=
        touched / (access->is_vector || apart > 1 ? line_run : fmax(1, line_run / LANES));
}

double formula_instructions(const Step *step) {
    double instructions = 0;
    FOR_EACH (Term, term, step->formula.terms)
        instructions += LANES * term_info(term->kind)->cost;
    return instructions;
}

double tally_epilogue(Tally *tally) {
    const Step *step = tally->step;
    bool is_plain = tiling_has_plain_epilogue(tally->machine->program, step, tally->tiling);
    double vectors = is_plain ? ceil(tally->tiling->tile.rows * tally->tiling->tile.columns /
                                     (32.0 * LANES * tally->warps))
                              : passes(tally);
    const Variant *tile = &tally->tiling->tile;
    double instructions = formula_instructions(step);
    if (is_plain && variant_holds_vectors(tile))
        instructions += tile->method == METHOD_DIAGONAL ? 35 : 14;
    else
        instructions +=
            10 * tile->warps_deep + (is_plain ? 25 : 90 + access_instructions(&step->output));
    double elements = tally->rows * tally->columns / tally->tiling->splits, trips = 0;
    tally_access(tally, &step->output, elements, elements);
    for (int i = 0; i < step->operand_count; i++) {
        instructions += is_plain ? 16 : access_instructions(&step->operands[i]);
        tally_access(tally, &step->operands[i], elements, elements);
        trips += !is_plain ? vectors : tile->method ? ceil(vectors / tile_rounds(tile) / 4) - 1 : 0;
    }
    // Warps without a vector of a plain product's tile leave at once.
    double share = is_plain && tile->method
                       ? fmin(tile->rows * tile->columns / (32.0 * LANES * tally->warps), 1)
                       : 1;
    double issue = share * issue_cycles(tally, vectors * instructions);
    tally->core += issue / tally->tiling->splits;
    return 80 + fmax(issue, vectors * instructions * LONE_WARP_CYCLES) * (is_plain ? 0.7 : 1) +
           trips * trip_cycles(tally->machine->gpu);
}

double window_pixels(const Tally *tally) {
    const StepWindow *window = tally->step->window;
    double across = fmin(tally->rows, (double)tally->step->extent[WIDTH_AXIS]);
    double down = tally->rows / across;
    return fmin((down * window[0].stride + window[0].taps - 1) *
                    (across * window[1].stride + window[1].taps - 1),
                tally->rows * window[0].taps * window[1].taps);
}
