// What the fast paths off the tensor cores share. Rows lie a fixed pitch apart, so an address is
// one multiplication, and the step is read before the wait.
#pragma once

#include "tiles/parts/device/faults.cuh"

// What of a task stays in registers.
struct FastRows {
    Address output;
    int output_pitch, vectors, tile_vectors, columns, formula;
    Divisor by_tile_vectors;

    DEVICE FastRows(const Job &job)
        : output(corner_of(job.step.output, job.task, job.step.output.strides[COLUMN_AXIS])),
          output_pitch(job.step.output.row_pitch),
          vectors(job.task.row_count * job.step.tile_vectors), tile_vectors(job.step.tile_vectors),
          columns(columns_from(job.step, job.task.first_column)), formula(job.step.formula),
          by_tile_vectors(job.step.by_tile_vectors) {}

    static DEVICE Address corner_of(const DeviceAccess &access, const DeviceTask &task,
                                    int column_stride) {
        return address_of_item(address_of_item(access.address, task.first_column, column_stride),
                               task.first_row, access.row_pitch);
    }

    // A vector's place in the tile, and how many of its columns exist.
    struct Place {
        int row, column, count;
    };

    DEVICE Place place(int index) const {
        int row = index, column = LANES * peel(row, tile_vectors, by_tile_vectors);
        return {row, column, index < vectors ? columns - column : 0};
    }

    template <class Kernel> DEVICE void store(const Job &job, Place at, Vector &v) const {
        if (stores_bytes<Kernel>(job.step))
            return store_8_if(at.count > 0,
                              address_of_item(output + at.column, at.row, output_pitch),
                              to_bytes(v, zero_point_of(job.step.output)));
        zero_past(v, at.count);
        store_16_if(at.count > 0, address_of_item(output + at.column * 2, at.row, output_pitch),
                    to_halves(v));
        check_overflow<Kernel>(job, v);
    }
};
