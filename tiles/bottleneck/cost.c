#include "tiles/bottleneck/layers.h"
#include "tiles/parts/groups/phases.h"

void bottleneck_cost(Work *work) {
    const Layers layers = bottleneck_layers(work->problem);
    const Bottleneck b =
        bottleneck_of(work->problem, work->tiling, (KernelShape){.warps = work->warps});
    const StepWindow *window = &layers.filter->window[1];
    int columns = work->tiling->tile.columns, pixels = b.height * b.width;
    double taps = window->taps, chunks = bottleneck_input_chunks(&layers, &b),
           threads = 32.0 * work->warps;

    double cleared = layers.expansion ? b.patch_height * b.patch_width * (b.slice / 8.0 + 1) : 0;
    work->setup = alone_cycles(work, indexing(work, 170 + 25 * ceil(b.loaded_pixels / threads)) +
                                         3 * cleared / threads);
    count_weights(work, taps * taps, b.slice / 8.0);
    work->head = count_input(work, b.loaded_pixels, chunks);
    if (layers.expansion) {
        count_weights(work, b.slice, chunks);
        work->body += count_product(
            work, (ProductPhase){
                      b.loaded_pixels, b.slice, chunks / 2,
                      work->tiling->tile.is_specialized
                          ? warp_rows_for(b.loaded_pixels, b.slice, (int)chunks / 2, work->warps)
                          : WARP_ROWS,
                      WARP_COLUMNS, 1, indexing(work, 25) + formula_instructions(layers.expansion),
                      .conflicts = 0});
    }
    double span = (BOTTLENECK_RUN - 1) * window->stride + taps;
    work->l1_cycles += b.height * b.runs_per_row * b.slice / 64.0 * taps * (1.5 * span + taps);
    work->body += count_phase(work, ceil(b.height * b.runs_per_row * b.slice / 64.0),
                              indexing(work, 75) +
                                  taps * ((3 + !work->tiling->tile.is_specialized) * (span + taps) +
                                          2 * BOTTLENECK_RUN * taps) +
                                  formula_instructions(layers.filter),
                              160 + (taps > 3 ? 40 * taps : 0));
    if (layers.projection) {
        count_weights(work, columns, projected_chunks(&b));
        work->body += count_projection(work, pixels, columns, projected_chunks(&b));
        work->tail = count_group_epilogue(work, pixels, columns, b.planes);
    } else {
        work->l2_bytes += 2.0 * pixels * b.slice;
    }
    if (layers.mean)
        work->tail = count_phase(work, b.slice / 8.0, 70 + b.height * b.runs_per_row / 2.0, 250);
    work->merges_at_once = layers.mean;
    work->code_bytes = work->tiling->tile.is_specialized ? 12000 : 26000;
}
