// Room in a kernel's argument for a CUDA tensor map. Only the driver can encode one, so a bundle
// holds what it is made from. Device code reads this file too, and it is part of the bundle format.
#pragma once

enum { MOST_MAP_RANK = 5 };

// Its elements are bytes, and its boxes have the 128-byte swizzle.
typedef union {
    struct {
        unsigned long long address, strides[MOST_MAP_RANK - 1];
        unsigned extents[MOST_MAP_RANK], box[MOST_MAP_RANK];
        unsigned rank; // 0 where there is no map
    } tensor;
    unsigned long long encoded[16];
} TensorMapSlot;
