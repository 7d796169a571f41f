// The largest of some chunks, element by element, for max pools.
#pragma once

#include "tiles/parts/device/vector.cuh"

// No instruction compares packed bytes, but a byte alone in a half orders as that half does.
template <bool OF_BYTES> struct Largest {
    uint4 even, odd;

    static DEVICE uint4 larger(uint4 a, uint4 b) {
        return {max_of_halves(a.x, b.x), max_of_halves(a.y, b.y), max_of_halves(a.z, b.z),
                max_of_halves(a.w, b.w)};
    }
    static DEVICE uint4 permuted(uint4 a, uint4 b, unsigned order) {
        return {__byte_perm(a.x, b.x, order), __byte_perm(a.y, b.y, order),
                __byte_perm(a.z, b.z, order), __byte_perm(a.w, b.w, order)};
    }

    DEVICE void add(uint4 more, bool is_first) {
        const uint4 low = OF_BYTES ? permuted(more, {}, 0x4240) : more;
        even = is_first ? low : larger(even, low);
        if constexpr (OF_BYTES)
            odd = is_first ? permuted(more, {}, 0x4341) : larger(odd, permuted(more, {}, 0x4341));
    }

    DEVICE uint4 chunk() const {
        return OF_BYTES ? permuted(even, odd, 0x6240) : even;
    }
};
