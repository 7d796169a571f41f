// Gather and scatter by indices that are computed at run time.
#pragma once

#include "tiles/parts/device/staging.cuh"
#include "tiles/parts/vectors/combine.cuh"
#include "tiles/parts/vectors/indices.cuh"

DEVICE Vector gather_at(const Job &job, Cell, const Point &point) {
    const DeviceStep &step = job.step;
    const int count = columns_from(step, point.at[COLUMN_AXIS]), extent = step.walk_extent;
    const Address first = address_of(step.input, point), indices = address_of(step.indices, point);
    Vector v = splat(0.0f);
    if (!step.indices.strides[COLUMN_AXIS]) { // whole rows, as from an embedding
        const int index = wrapped_index(load_element(step.indices, indices), extent);
        if (check_index(job, index, extent))
            v = load_vector(step.input, address_at(first, index * step.input.walk_stride), count);
        return v;
    }
    const Vector places = load_vector(step.indices, indices, count);
    unsigned farthest = 0;
    FOR_LANES (lane)
        farthest = max(farthest, lane < count ? unsigned(wrapped_index(places[lane], extent)) : 0);
    check_index(job, farthest, extent);
    with_storage(step.input, [&](int storage) {
        FOR_LANES (lane) {
            const int index = wrapped_index(places[lane], extent);
            if (lane < count && is_below(index, extent))
                v[lane] = load_as(step.input, storage,
                                  address_at(first, index * step.input.walk_stride +
                                                        lane * step.input.strides[COLUMN_AXIS]));
        }
    });
    return v;
}

// Each element looks through the updates for its own, in order: no atomics, so runs repeat.
DEVICE Vector scatter_at(const Job &job, Cell, const Point &point) {
    const DeviceStep &step = job.step;
    const int count = columns_from(step, point.at[COLUMN_AXIS]), axis = step.indexed_axis;
    int place = 0;
#pragma unroll
    for (int i = 0; i < STEP_RANK; i++)
        place = i == axis ? point.at[i] : place;
    const Address indices = address_of(step.indices, point),
                  updates = address_of(step.updates, point);
    Vector v = load_vector(step.input, address_of(step.input, point), count);
#pragma unroll 1
    for (int update = 0; update < step.depth; update++) {
        const Address from = address_at(indices, update * step.indices.walk_stride);
        const Vector places = step.indices.strides[COLUMN_AXIS]
                                  ? load_vector(step.indices, from, count)
                                  : splat(load_element(step.indices, from));
        unsigned hits = 0, farthest = 0;
        FOR_LANES (lane) {
            const int index = wrapped_index(places[lane], step.extent[axis]);
            hits |= unsigned(index == place + (axis == COLUMN_AXIS ? lane : 0)) << lane;
            if (lane < count && __float_as_int(places[lane]) != NO_INDEX)
                farthest = max(farthest, unsigned(index));
        }
        check_index(job, farthest, step.extent[axis]);
        if (!hits)
            continue;
        Vector combined = load_vector(
            step.updates, address_at(updates, update * step.updates.walk_stride), count);
        if (step.combiner != COMBINE_REPLACE)
            combine(combiner_of(step), combined, v);
        FOR_LANES (lane)
            v[lane] = hits >> lane & 1 ? combined[lane] : v[lane];
    }
    return v;
}
