// What a ranking and a suppression sort by.
#pragma once

#include "tiles/parts/device/vector.cuh"

// An element and its place in one number. No two are equal, and the smallest key comes first.
typedef unsigned long long Key;
constexpr Key NO_KEY = ~0ull;

DEVICE Key key_of(float lane, bool is_integer, bool largest_first, int place) {
    unsigned bits = __float_as_uint(is_integer ? lane : lane + 0.0f); // -0 becomes 0
    bits ^= !is_integer && bits >> 31 ? ~0u : 1u << 31;
    return Key(largest_first ? ~bits : bits) << 32 | unsigned(place);
}
