// Sums that a task has left in shared memory.
#pragma once

#include "tiles/parts/device/vector.cuh"

// A thread's place in a tile: `index` counts vectors row by row.
struct Cell {
    int row, column;

    DEVICE Cell(const DeviceStep &step, int index) : row(index) {
        column = LANES * peel(row, step.tile_vectors, step.by_tile_vectors);
    }
    DEVICE float *staged(const DeviceStep &step) const {
        return workspace + row * step.staged_pitch + column;
    }
};

DEVICE int vectors_in_tile(const Job &job) {
    return job.task.row_count * job.step.tile_vectors;
}

DEVICE Vector staged_sum(const DeviceStep &step, Cell cell, int planes) {
    Vector sum = load_shared(cell.staged(step));
#pragma unroll 1
    for (int plane = 1; plane < planes; plane++)
        sum += load_shared(cell.staged(step) + plane * step.tile_rows * step.staged_pitch);
    return sum;
}
