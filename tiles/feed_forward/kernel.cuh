// Layers that work row by row: a norm and the product after it, a transformer's feed-forward pair,
// or a product and the softmax or norm after it. A tile is some rows, and a pair's splits share its
// hidden channels. A kernel knows its sizes.
#pragma once

#include "tiles/feed_forward/norm.cuh"
#include "tiles/feed_forward/sizes.h"
#include "tiles/parts/groups/projection.cuh"

// Each size comes as one more than it is, since a variant's arguments are never 0.
template <class Kernel, int... SIZES> struct FeedForwardTask {
    static DEVICE constexpr FeedForward sizes() {
        return {(SIZES - 1)...};
    }
    static DEVICE constexpr FeedForwardLayout layout() {
        const FeedForward f = sizes();
        return lay_out_feed_forward(&f);
    }
    static DEVICE constexpr bool has(int part) {
        return sizes().parts & part;
    }
    static constexpr int ROWS = sizes().rows, INPUT_CHUNKS = sizes().input_chunks,
                         HIDDEN_CHUNKS = sizes().hidden_chunks, NORM_COLUMNS = sizes().norm_columns;
    const Job &job;
    const DeviceStep &step;
    const FeedForwardEnds &ends;
    const int first_hidden;

    DEVICE FeedForwardTask(const Job &job)
        : job(job), step(job.step), ends(*(const FeedForwardEnds *)step.parameters),
          first_hidden(Kernel::HAS_SPLITS ? job.task.split * HIDDEN_CHUNKS * LANES : 0) {}

    DEVICE Address row_of(const DeviceAccess &access, int row, int column) const {
        return address_of_item(access.address + 2 * column, job.task.first_row + row,
                               access.row_pitch);
    }

    DEVICE void copy_all_weights() const {
        constexpr FeedForwardLayout at = layout();
        constexpr int PADDED = divide_up(NORM_COLUMNS, LANES) * LANES;
        if (has(NORMS_FIRST | NORMS_LAST)) {
            copy_bias<Kernel>(at.gain, step.operands[NORM_GAIN], 0, PADDED, PADDED);
            copy_bias<Kernel>(at.gain + 4 * PADDED, step.operands[NORM_BIAS], 0, PADDED, PADDED);
        }
        if (has(HAS_HIDDEN))
            copy_layer<Kernel, true>(at.hidden_weights, step.operands[HIDDEN_WEIGHTS],
                                     step.operands[HIDDEN_BIAS],
                                     {first_hidden, HIDDEN_CHUNKS * LANES, ends.hidden_columns, 0,
                                      INPUT_CHUNKS, ends.input_columns});
        if (has(HAS_PROJECTION))
            copy_layer<Kernel, true>(at.projection, step.weights, step.bias,
                                     {job.task.first_column, sizes().columns,
                                      step.extent[COLUMN_AXIS], first_hidden, HIDDEN_CHUNKS,
                                      step.channels});
    }

    DEVICE void copy_input() const {
        copy_rows<Kernel, true>(layout().input, row_pitch_for(INPUT_CHUNKS), job.task.row_count,
                                INPUT_CHUNKS, unsigned(ends.input_columns) / LANES, LINE_BYTES,
                                [&](int row) {
                                    return SourceRow{row_of(step.input, row, 0), true};
                                });
    }

    template <class Keep> DEVICE void normalize(int matrix, int chunks, Keep keep) const {
        normalize_rows<Kernel, ROWS, NORM_COLUMNS, sizes().normalizer>(
            matrix, row_pitch_for(chunks), job.task.row_count,
            step.operands[NORM_GAIN].flags ? layout().gain : -1, step.epsilon, keep);
    }

    // In place. Of the tasks that share its rows, the first stores it for others.
    DEVICE void normalize_input() const {
        const bool stores = has(STORES_NORM) && (job.task.first_column == 0) & (first_hidden == 0);
        normalize(
            layout().input, INPUT_CHUNKS, [&](int row, int column, const Vector &v, bool exists) {
                const uint4 halves = finish_vector<Kernel>(job, 1 + has(HAS_HIDDEN), v,
                                                           exists ? NORM_COLUMNS - column : 0);
                if (exists)
                    store_shared_16(in_workspace(layout().input +
                                                 row * row_pitch_for(INPUT_CHUNKS) + 2 * column),
                                    halves);
                if (has(STORES_NORM))
                    store_16_if(stores & exists, row_of(step.operands[NORM_OUTPUT], row, column),
                                halves);
            });
    }

    DEVICE void multiply_hidden() const {
        constexpr FeedForwardLayout at = layout();
        const StagedSums sums = {
            at.sums, sizes().hidden_planes, ROWS, job.task.row_count, {HIDDEN_CHUNKS, {}, true}};
        project<Kernel, true>(at.input, INPUT_CHUNKS, at.hidden_weights, sums);
        for_each_item<Kernel, 2>(job.task.row_count * HIDDEN_CHUNKS, [&](int row, bool exists) {
            const int column = LANES * sums.vectors.peel(row),
                      count = ends.hidden_columns - first_hidden - column;
            const Vector residual = from_halves(load_16_if(has(ADDS_TO_HIDDEN) && count > 0,
                                                           row_of(step.operands[0], row, column)));
            const uint4 halves =
                finish_vector<Kernel>(job, 1, sums.total(row, column), count, &residual);
            if (exists)
                store_shared_16(
                    in_workspace(at.hidden + row * row_pitch_for(HIDDEN_CHUNKS) + 2 * column),
                    halves);
        });
    }

    DEVICE void normalize_hidden() const {
        normalize(layout().hidden, HIDDEN_CHUNKS,
                  [&](int row, int column, const Vector &own, bool exists) {
                      Vector v[1] = {own};
                      apply_layer<Kernel>(job, 0, v);
                      store_result<Kernel>(job, exists ? job.task.first_row + row : -1, column, *v);
                  });
    }
};

template <class Kernel, int... SIZES, class Turn>
DEVICE bool run_feed_forward(const Job &job, Turn &turn) {
    using Task = FeedForwardTask<Kernel, SIZES...>;
    constexpr FeedForward f = Task::sizes();
    constexpr FeedForwardLayout at = Task::layout();
    const Task task(job);
    task.copy_all_weights();
    commit_copies();
    const StagedSums sums = {
        at.sums, f.planes, f.rows, job.task.row_count, {f.columns / LANES, {}, true}};
    auto epilogue = group_epilogue<Kernel>(job, sums, job.task.first_column,
                                           [&](int row) { return job.task.first_row + row; });
    if (!turn.wait_for_inputs())
        return false;

    task.copy_input();
    if constexpr (Task::has(HAS_PROJECTION))
        epilogue.load_residual();
    finish_copies();
    if constexpr (Task::has(NORMS_FIRST)) {
        task.normalize_input();
        __syncthreads();
    }
    if constexpr (Task::has(HAS_HIDDEN)) {
        task.multiply_hidden();
        __syncthreads();
    }
    if constexpr (Task::has(NORMS_LAST)) {
        turn.begin_epilogue();
        task.normalize_hidden();
    } else {
        project<Kernel, true>(Task::has(HAS_HIDDEN) ? at.hidden : at.input, f.hidden_chunks,
                              at.projection, sums);
        epilogue.finish(turn);
    }
    return true;
}
