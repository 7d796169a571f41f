// A squeeze-and-excitation gate: two products on one row of means, whose result scales an image's
// channels, and the projection of that image. Every task works out the gates that it needs, which
// costs less than waiting for them.
#pragma once

#include "tiles/gate/sizes.h"
#include "tiles/parts/groups/projection.cuh"

// Sixteen rows of a matrix times a vector, over every `stride`-th 32 bytes of their depth from
// `first`. Each lane of quad q gets rows q and q + 8.
template <bool IS_UNROLLED>
DEVICE float2 multiply_vector(int matrix, int pitch, int vector, int first, int stride) {
    const unsigned lane = threadIdx.x % 32,
                   rows = in_workspace(matrix + lane % 16 * pitch + (lane & 16) + 32 * first),
                   terms = in_workspace(vector + lane % 4 * 4 + 32 * first);
    const int end = pitch - 16;
    float sums[4] = {};
#pragma unroll(IS_UNROLLED ? 32 : 1)
    for (int k = 0; k < end; k += 32 * stride)
        if ((IS_UNROLLED && k + 32 * stride <= end) || k + 32 * first < end)
            multiply_add_16x8x16(sums, load_matrices(rows + k), load_shared_4(terms + k),
                                 load_shared_4(terms + k + 16));
    return {sums[0], sums[2]};
}

// PARTS are those of a specialized kernel, and otherwise 0.
template <class Kernel, int PARTS = 0, int... OTHER_SIZES> struct GateTask {
    static constexpr bool IS_SPECIALIZED = PARTS != 0, HAS_SCALES = PARTS & GATE_HAS_SCALES,
                          PROJECTS_BYTES = PARTS & GATE_PROJECTS_BYTES;
    static constexpr int WARPS = Kernel::THREADS / 32;
    const Job &job;
    const DeviceStep &step;
    const Gate gate;
    const GateLayout at;
    const int channel; // the first that it scales

    DEVICE GateTask(const Job &job, const Gate &sizes)
        : job(job), step(job.step), gate(sizes), at(lay_out_gate(&gate, WARPS)),
          channel(has(GATE_PROJECTS) ? (Kernel::HAS_SPLITS ? job.task.split * gate.slice : 0)
                                     : job.task.first_column) {}

    DEVICE bool has(int part) const {
        return gate.parts & part;
    }
    DEVICE int units() const {
        return gate.hidden_chunks * LANES;
    }
    // How far each layer lies before the group's last.
    DEVICE int scaling_back() const {
        return has(GATE_PROJECTS);
    }
    DEVICE int excite_back() const {
        return scaling_back() + has(GATE_MAPS);
    }

    DEVICE void copy_all_weights() const {
        if (has(GATE_SQUEEZES))
            copy_layer<Kernel, IS_SPECIALIZED>(
                at.squeeze, step.operands[SQUEEZE_WEIGHTS], step.operands[SQUEEZE_BIAS],
                {0, units(), gate.hidden, 0, gate.mean_chunks, gate.means});
        if (has(GATE_EXCITES))
            copy_layer<Kernel, IS_SPECIALIZED>(at.excite, step.operands[EXCITE_WEIGHTS],
                                               step.operands[EXCITE_BIAS],
                                               {channel, gate.slice, gate.channels, 0,
                                                gate.hidden_chunks, gate.hidden + LANES - 1});
        if (has(GATE_PROJECTS))
            copy_layer<Kernel, IS_SPECIALIZED, HAS_SCALES>(
                at.projection, step.weights, step.bias,
                {job.task.first_column, gate.columns, step.extent[COLUMN_AXIS],
                 channel >> PROJECTS_BYTES, gate_depth_chunks(&gate),
                 gate.channels >> PROJECTS_BYTES});
    }

    // The vector is needed first, so it is a group of copies of its own.
    DEVICE void copy_inputs(Address vector, Address corner) const {
        const int chunks = has(GATE_SQUEEZES) ? gate.mean_chunks : gate.hidden_chunks,
                  real = has(GATE_SQUEEZES) ? gate.means : gate.hidden;
#pragma unroll 1
        for (int k = threadIdx.x; has(GATE_EXCITES) && k < chunks; k += Kernel::THREADS)
            copy_async(in_workspace((has(GATE_SQUEEZES) ? at.means : at.hidden) + k * CHUNK_BYTES),
                       vector + k * CHUNK_BYTES, k * LANES < real, true);
        commit_copies();
        copy_rows<Kernel, IS_SPECIALIZED>(
            at.tile, row_pitch_for(gate.slice / LANES), job.task.row_count, gate.slice / LANES,
            unsigned(gate.channels - channel) / LANES, LINE_BYTES, [&](int row) {
                return SourceRow{address_of_item(corner, row, step.input.row_pitch), true};
            });
        commit_copies();
    }

    // The warps share the depth, and their sums are added in a fixed order.
    DEVICE void squeeze() const {
        const int pitch = row_pitch_for(gate.mean_chunks);
#pragma unroll(IS_SPECIALIZED ? 4 : 1)
        for (int unit = 0; unit < units(); unit += 16) {
            const float2 sums = multiply_vector<IS_SPECIALIZED>(at.squeeze + unit * pitch, pitch,
                                                                at.means, threadIdx.x / 32, WARPS);
            const int own =
                threadIdx.x / 32 * units() + unit + threadIdx.x % 32 / 4 + threadIdx.x % 2 * 8;
            store_shared_4_if(threadIdx.x % 4 < 2, in_workspace(at.partial_sums + 4 * own),
                              __float_as_uint(threadIdx.x % 2 ? sums.y : sums.x));
        }
        __syncthreads();
        for_each_item<Kernel>(units() / 2, [&](int pair, bool exists) {
            const int unit = 2 * pair;
            float2 sum = load_shared_floats(
                in_workspace(bias_after(at.squeeze, units(), gate.mean_chunks) + 4 * unit));
            UNROLLED (warp, WARPS) {
                const float2 more =
                    load_shared_floats(in_workspace(at.partial_sums + 4 * (warp * units() + unit)));
                sum.x += more.x, sum.y += more.y;
            }
            const uint4 halves = finish_vector<Kernel>(job, excite_back() + 1, {sum.x, sum.y},
                                                       min(gate.hidden - unit, 2));
            store_shared_4_if(exists, in_workspace(at.hidden + 2 * unit), halves.x);
        });
        __syncthreads();
    }

    // The scaling formula, on the gates and the pixels.
    DEVICE Vector scaled(const Vector &gates, const Vector &pixels) const {
        Vector v[1] = {has(GATE_MAPS) ? pixels : gates};
        const Vector operand = has(GATE_MAPS) ? gates : pixels;
        apply_layer<Kernel>(job, scaling_back(), v, &operand);
        return *v;
    }

    // Channels past the last get zero, which keeps the projection's padding finite.
    DEVICE void keep_gate(bool is_wanted, int own, float value) const {
        if (has(GATE_MULTIPLIES))
            value = scaled({value}, {1.0f})[0];
        store_shared_4_if(is_wanted, in_workspace(at.gates + 4 * own),
                          channel + own < gate.channels ? __float_as_uint(value) : 0);
    }

    DEVICE void excite() const {
        const int pitch = row_pitch_for(gate.hidden_chunks);
#pragma unroll(IS_SPECIALIZED ? 4 : 1)
        for (int first = 0; first < gate.slice; first += WARPS * 16) {
            const int column = min(first + threadIdx.x / 32 * 16, gate.slice - 16),
                      own = column + threadIdx.x % 32 / 4 + threadIdx.x % 2 * 8;
            const float bias = __uint_as_float(load_shared_4(
                in_workspace(bias_after(at.excite, gate.slice, gate.hidden_chunks) + 4 * own)));
            const float2 sums =
                multiply_vector<IS_SPECIALIZED>(at.excite + column * pitch, pitch, at.hidden, 0, 1);
            Vector v[1] = {{bias + (threadIdx.x % 2 ? sums.y : sums.x)}};
            if (has(GATE_MAPS))
                apply_layer<Kernel>(job, excite_back(), v);
            keep_gate((threadIdx.x % 4 < 2) & (first + threadIdx.x / 32 * 16 < gate.slice), own,
                      v[0][0]);
        }
    }

    // Where an earlier step has worked them out.
    DEVICE void load_gates(Address vector) const {
        for_each_item<Kernel, IS_SPECIALIZED ? 4 : 1>(gate.slice / 2, [&](int pair, bool exists) {
            const int own = 2 * pair;
            const float2 gates = unpack_halves(
                load_4_if(channel + own < gate.channels, vector + 2 * (channel + own)));
            keep_gate(exists, own, gates.x);
            keep_gate(exists, own + 1, gates.y);
        });
    }

    DEVICE void scale() const {
        const Extent vectors = {gate.slice / LANES, gate.by_slice_vectors, IS_SPECIALIZED};
        const bool has_byte_output = stores_bytes<Kernel>(step);
        const Address output = address_of_item(step.output.address + (channel << !has_byte_output),
                                               job.task.first_row, step.output.row_pitch);
        for_each_item<Kernel, IS_SPECIALIZED ? 2 : 1>(
            job.task.row_count * vectors.size, [&](int row, bool is_own) {
                const int column = LANES * vectors.peel(row),
                          place = at.tile + row * row_pitch_for(vectors.size) + 2 * column;
                const bool exists = is_own & (channel + column < gate.channels);
                const Vector gates = load_vector_at(at.gates + 4 * column);
                Vector v[1] = {from_halves(load_chunk(is_own ? place : at.gates))};
                if (has(GATE_MULTIPLIES)) {
                    FOR_LANES (lane)
                        v[0][lane] *= gates[lane];
                } else {
                    *v = exists ? scaled(gates, *v) : splat(0.0f);
                }
                if constexpr (PROJECTS_BYTES) {
                    const uint2 bytes = to_bytes(*v, gate.zero_point);
                    if (is_own)
                        store_shared_8(in_workspace(at.bytes +
                                                    row * row_pitch_for(gate_depth_chunks(&gate)) +
                                                    column),
                                       bytes.x, bytes.y);
                    return;
                }
                if (has_byte_output && !has(GATE_PROJECTS))
                    return store_8_if(exists,
                                      address_of_item(output + column, row, step.output.row_pitch),
                                      to_bytes(*v, gate.zero_point));
                uint4 halves[1];
                round_layer<Kernel>(job, v, halves, scaling_back(),
                                    [&](int, int) { return exists; });
                if (!has(GATE_PROJECTS))
                    store_16_if(exists,
                                address_of_item(output + 2 * column, row, step.output.row_pitch),
                                *halves);
                else if (is_own)
                    store_shared_16(in_workspace(place), *halves);
            });
    }
};

// A specialized kernel has the sizes that decide its trip counts as constants.
template <class Kernel, int... SIZES, class Turn> DEVICE bool run_gate(const Job &job, Turn &turn) {
    using Task = GateTask<Kernel, SIZES...>;
    constexpr bool IS_SPECIALIZED = Task::IS_SPECIALIZED;
    const DeviceStep &step = job.step;
    Gate gate = *(const Gate *)step.parameters;
    gate.parts &= GATE_HAS_SCALES - 1;
    if constexpr (IS_SPECIALIZED) {
        constexpr int sizes[] = {SIZES...};
        gate.parts = sizes[0], gate.rows = sizes[1], gate.slice = sizes[2], gate.columns = sizes[3];
        gate.planes = sizes[4], gate.mean_chunks = sizes[5], gate.hidden_chunks = sizes[6];
    }
    const Task task(job, gate);
    task.copy_all_weights();
    commit_copies();
    const DeviceAccess &vectors = step.operands[GATE_VECTOR];
    const Address vector =
                      address_of_item(vectors.address, quotient(job.task.first_row, gate.by_pixels),
                                      vectors.row_pitch),
                  corner = address_of_item(step.input.address + 2 * task.channel,
                                           job.task.first_row, step.input.row_pitch);
    const StagedSums sums = {task.at.sums,
                             gate.planes,
                             gate.rows,
                             job.task.row_count,
                             {gate.columns / LANES, step.by_tile_vectors, IS_SPECIALIZED}};
    auto epilogue = group_epilogue<Kernel>(job, sums, job.task.first_column,
                                           [&](int row) { return job.task.first_row + row; });
    if (!turn.wait_for_inputs())
        return false;

    task.copy_inputs(vector, corner);
    if (task.has(GATE_PROJECTS))
        epilogue.load_residual();
    if (task.has(GATE_EXCITES)) {
        wait_for_copies<1>();
        __syncthreads();
        if (task.has(GATE_SQUEEZES))
            task.squeeze();
        task.excite();
    } else {
        task.load_gates(vector);
    }
    finish_copies();
    if (!task.has(GATE_PROJECTS))
        turn.begin_epilogue();
    task.scale();
    if (task.has(GATE_PROJECTS)) {
        __syncthreads();
        project<Kernel, IS_SPECIALIZED, Task::HAS_SCALES, Task::PROJECTS_BYTES>(
            Task::PROJECTS_BYTES ? task.at.bytes : task.at.tile, gate_depth_chunks(&gate),
            task.at.projection, sums);
        epilogue.finish(turn);
    }
    return true;
}
