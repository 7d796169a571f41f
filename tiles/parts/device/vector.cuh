// The vocabulary of every step: a vector of eight columns, where it lies, and how it moves.
#pragma once

#include "tiles/parts/device/types.cuh"

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define FOR_LANES(lane) UNROLLED (lane, LANES)
#define INFINITE __int_as_float(0x7f800000)
#define NOT_A_NUMBER __int_as_float(0x7fc00000)

enum { CHUNK_BYTES = 16, LINE_BYTES = DEPTH_TILE * 2, CHUNKS_PER_LINE = LINE_BYTES / CHUNK_BYTES };

struct Vector {
    float lanes[LANES];

    DEVICE float &operator[](int lane) {
        return lanes[lane];
    }
    DEVICE float operator[](int lane) const {
        return lanes[lane];
    }
    DEVICE void operator+=(const Vector &other) {
        FOR_LANES (lane)
            lanes[lane] += other[lane];
    }
};

// A vector's coordinates in its step's grid; the last is its first column.
struct Point {
    int at[STEP_RANK];
};

// What a block knows about its task. It lives in shared memory, where it costs no registers.
struct __align__(16) Job {
    DeviceStep step;
    DeviceTask task;
    Address signals;
};

// An `if` that only some kernels can take. In the others its body is never instantiated; inlining
// such bodies only to delete them would take most of NVRTC's time.
#define IF_POSSIBLE(is_possible, condition)                                                        \
    if constexpr (bool(is_possible))                                                               \
        if (condition)

template <class Kernel> DEVICE constexpr bool has_epilogue(int epilogue) {
    return Kernel::EPILOGUES >> epilogue & 1;
}

template <class Kernel> DEVICE bool has_trait(const DeviceStep &step, int trait) {
    return Kernel::TRAITS & trait && step.traits & trait;
}

template <class Kernel> DEVICE bool stores_bytes(const DeviceStep &step) {
    return Kernel::TRAITS & TRAIT_STORES_BYTES &&
           (!(Kernel::TRAITS & TRAIT_STORES_FLOATS) || step.traits & TRAIT_STORES_BYTES);
}

template <class Kernel> DEVICE bool adds_bytes(const DeviceStep &step) { // if it adds anything
    return Kernel::TRAITS & TRAIT_ADDS_BYTES &&
           (!(Kernel::TRAITS & TRAIT_ADDS_FLOATS) || step.traits & TRAIT_ADDS_BYTES);
}

extern __shared__ __align__(128) float workspace[];

DEVICE int quotient(int n, Divisor divisor) {
    return int((__umulhi(unsigned(n), divisor.multiplier) + unsigned(n)) >> divisor.shift);
}

// Returns n % extent, and leaves n / extent in `n`.
DEVICE int peel(int &n, int extent, Divisor by_extent) {
    int rest = quotient(n, by_extent), remainder = n - rest * extent;
    n = rest;
    return remainder;
}

DEVICE Point locate(const DeviceStep &step, int row, int column) {
    Point point;
    point.at[COLUMN_AXIS] = column;
#pragma unroll
    for (int axis = COLUMN_AXIS - 1; axis > 0; axis--)
        point.at[axis] = peel(row, step.extent[axis], step.by_extent[axis]);
    point.at[0] = row;
    return point;
}

// Unsigned, because coordinates in a window's padding may wrap on the way to a valid offset.
template <int AXES = STEP_RANK>
DEVICE unsigned offset_of(const DeviceAccess &access, const Point &point) {
    unsigned offset = 0;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++)
        offset += unsigned(point.at[axis]) * unsigned(access.strides[axis]);
    return offset;
}

// Offsets are signed: a reversed slice has negative strides.
DEVICE Address address_at(Address base, unsigned offset) {
    return base + (long long)int(offset);
}

// One machine instruction, where an offset in 32 bits would take three to widen and add.
DEVICE Address address_of_item(Address base, int index, int item_bytes) {
    return base + (long long)index * item_bytes;
}

DEVICE Address address_of(const DeviceAccess &access, const Point &point) {
    return address_at(access.address, offset_of(access, point));
}

// Where a matrix product's group or matrix starts.
DEVICE Address batch_address(const DeviceAccess &access, const DeviceTask &task) {
    return address_at(access.address,
                      task.batch[0] * access.strides[0] + task.batch[1] * access.strides[1]);
}

DEVICE Vector splat(float value) {
    Vector v;
    FOR_LANES (lane)
        v[lane] = value;
    return v;
}

DEVICE Vector from_halves(uint4 bits) {
    float2 a = unpack_halves(bits.x), b = unpack_halves(bits.y);
    float2 c = unpack_halves(bits.z), d = unpack_halves(bits.w);
    return {a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y};
}

DEVICE uint4 to_halves(const Vector &v) {
    return {pack_halves(v[0], v[1]), pack_halves(v[2], v[3]), pack_halves(v[4], v[5]),
            pack_halves(v[6], v[7])};
}

DEVICE Vector from_bytes(uint2 bits, int zero_point) {
    const float offset = ROUNDER + zero_point;
    Vector v;
    FOR_LANES (lane)
        v[lane] = __uint_as_float(__byte_perm(lane < 4 ? bits.x : bits.y, __float_as_uint(ROUNDER),
                                              0x7650 + lane % 4)) -
                  offset;
    return v;
}

// Two bytes in each word, which has them where to_halves() has its two lanes. The zero point is
// added after the rounding, since an odd one would turn the ties.
DEVICE uint4 to_byte_pairs(const Vector &v, int zero_point) {
    const auto pair = [&](int lane) {
        return __float_as_uint(v[lane] + ROUNDER) + (__float_as_uint(v[lane + 1] + ROUNDER) << 8) +
               zero_point * 0x101;
    };
    return {pair(0), pair(2), pair(4), pair(6)};
}

DEVICE uint2 join_byte_pairs(uint4 pairs) {
    return {__byte_perm(pairs.x, pairs.y, 0x5410), __byte_perm(pairs.z, pairs.w, 0x5410)};
}

DEVICE uint2 to_bytes(const Vector &v, int zero_point) {
    return join_byte_pairs(to_byte_pairs(v, zero_point));
}

// A word of the bytes that stand for 0.
DEVICE unsigned zero_bytes(const DeviceAccess &access) {
    return zero_point_of(access) * 0x01010101u;
}

DEVICE Vector from_floats(uint4 low, uint4 high) {
    return {__uint_as_float(low.x),  __uint_as_float(low.y),  __uint_as_float(low.z),
            __uint_as_float(low.w),  __uint_as_float(high.x), __uint_as_float(high.y),
            __uint_as_float(high.z), __uint_as_float(high.w)};
}

DEVICE uint4 four_floats(const Vector &v, int first) {
    return {__float_as_uint(v[first]), __float_as_uint(v[first + 1]), __float_as_uint(v[first + 2]),
            __float_as_uint(v[first + 3])};
}

DEVICE Vector load_floats(Address from) {
    uint4 low = load_16(from), high = load_16(from + 16);
    return from_floats(low, high);
}

DEVICE void store_floats(Address to, const Vector &v) {
    store_16(to, four_floats(v, 0));
    store_16(to + 16, four_floats(v, 4));
}

DEVICE Vector load_shared(const float *from) {
    return from_floats(((const uint4 *)from)[0], ((const uint4 *)from)[1]);
}

DEVICE void store_shared(float *to, const Vector &v) {
    ((uint4 *)to)[0] = four_floats(v, 0);
    ((uint4 *)to)[1] = four_floats(v, 4);
}

DEVICE uint2 flip_if_signed(const DeviceAccess &access, uint2 bytes) {
    const unsigned tops = is_stored_as(access, STORAGE_I8) ? 0x80808080 : 0;
    return {bytes.x ^ tops, bytes.y ^ tops};
}

// Lanes past `count` hold anything. They load the last real column again, which needs no branch.
DEVICE Vector load_vector(const DeviceAccess &access, Address from, int count) {
    int flags = vector_flags(access), stride = access.strides[COLUMN_AXIS];
    if (flags == ACCESS_IS_VECTOR)
        return from_halves(load_16(from));
    if (flags == (ACCESS_IS_VECTOR | ACCESS_IS_F32))
        return load_floats(from);
    if (HAS_BYTE_VECTORS && access.flags & ACCESS_IS_BYTE_VECTOR)
        return from_bytes(flip_if_signed(access, load_8_if(true, from)), zero_point_of(access));
    Vector v;
    with_storage(access, [&](int storage) {
        FOR_LANES (lane)
            v[lane] = load_as(access, storage, from + min(lane, count - 1) * stride);
    });
    return v;
}

DEVICE void store_vector(const DeviceAccess &access, Address to, const Vector &v, int count) {
    int flags = vector_flags(access), stride = access.strides[COLUMN_AXIS];
    if (flags == ACCESS_IS_VECTOR) {
        store_16(to, to_halves(v));
    } else if (flags == (ACCESS_IS_VECTOR | ACCESS_IS_F32)) {
        store_floats(to, v);
    } else if (HAS_BYTE_VECTORS && access.flags & ACCESS_IS_BYTE_VECTOR) {
        store_8_if(true, to, flip_if_signed(access, to_bytes(v, zero_point_of(access))));
    } else {
        with_storage(access, [&](int storage) {
            // Each store sends its sectors to L2 again, so pairs halve the traffic.
            if (storage == STORAGE_F16 && (stride == 2) & (count >= LANES) & !(to & 2)) {
                UNROLLED (pair, LANES / 2)
                    store_4(to + 4 * pair, pack_halves(v[2 * pair], v[2 * pair + 1]));
                return;
            }
            FOR_LANES (lane)
                if (lane < count)
                    store_as(access, storage, to + lane * stride, v[lane]);
        });
    }
}

// Padding must be zero, not merely unused: a later product multiplies it, and 0 * NaN is NaN.
DEVICE void zero_past(Vector &v, int count) {
    if (count < LANES)
        FOR_LANES (lane)
            v[lane] = lane < count ? v[lane] : 0.0f;
}

DEVICE void zero_past(uint4 &halves, int count) {
    const auto mask = [&](int lane) {
        return lane + 1 < count ? ~0u : lane < count ? 0xffffu : 0u;
    };
    halves = {halves.x & mask(0), halves.y & mask(2), halves.z & mask(4), halves.w & mask(6)};
}

DEVICE int columns_from(const DeviceStep &step, int column) {
    return step.extent[COLUMN_AXIS] - column;
}

DEVICE bool is_below(int coordinate, int extent) {
    return unsigned(coordinate) < unsigned(extent);
}

// The first input pixel of an output row's window, which may lie in the padding.
struct Corner {
    int image, top, left;
    int x; // of the output

    DEVICE Corner(const DeviceStep &step, int row) : image(row) {
        x = peel(image, step.extent[WIDTH_AXIS], step.by_extent[WIDTH_AXIS]);
        left = x * step.window[1].stride - step.window[1].pad_before;
        top = peel(image, step.extent[HEIGHT_AXIS], step.by_extent[HEIGHT_AXIS]) *
                  step.window[0].stride -
              step.window[0].pad_before;
    }
};
