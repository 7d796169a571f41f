// A batch whose size is known only at run time. A task ends at the last item that is present, just
// as it would at the end of a smaller tensor, so the tile code knows nothing of it.
#pragma once

#include "tiles/parts/device/staging.cuh"

DEVICE int present_rows(const DeviceGuard &guard, const DeviceTask &task, int items) {
    const int first = guard.has_items_in_each_batch ? task.row_in_batch : task.first_row;
    return max(min(items * guard.item_rows - first, task.row_count), 0);
}

// The rows from the task's last up to `all_rows`. It needs no wait, since nothing else in the
// launch writes an output.
template <class Kernel> DEVICE void clear_absent_rows(const Job &job, int all_rows, int bytes) {
    const DeviceStep &step = job.step;
    const int columns = min(step.tile_vectors * LANES, columns_from(step, job.task.first_column));
#pragma unroll 1
    for (int index = job.task.row_count * columns + threadIdx.x; index < all_rows * columns;
         index += Kernel::THREADS) {
        const Address to =
            address_of(step.output, locate(step, job.task.first_row + index / columns,
                                           job.task.first_column + index % columns));
        if (bytes == 8)
            store_8(to, 0);
        else if (bytes == 4)
            store_4(to, 0);
        else if (bytes == 2)
            store_2(to, 0);
        else
            store_1(to, 0);
    }
}
