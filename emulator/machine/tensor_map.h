// What the virtual GPU's driver writes into an opaque CUtensorMap. The innermost axis is first.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TENSOR_RANK = 5, TENSOR_MAP_MAGIC = 0x70616d74 };

typedef struct {
    uint64_t address;
    uint64_t strides[TENSOR_RANK]; // in bytes
    uint32_t magic;
    uint32_t last[TENSOR_RANK]; // the highest coordinate
    uint16_t box[TENSOR_RANK];  // the elements that are copied; for im2col, channels and pixels
    int16_t lower[3], upper[3]; // im2col: how far the corners of the windows' first taps lie out
    uint8_t steps[TENSOR_RANK]; // from one copied element to the next
    uint8_t rank, swizzle_bytes;
    bool is_im2col;
} TensorMap;

// Chunks of 16 bytes trade places within a row of `swizzle_bytes`, as the line's number says.
static inline uint32_t swizzle(uint32_t address, int swizzle_bytes) {
    return swizzle_bytes ? address ^ (address >> 7 & (uint32_t)(swizzle_bytes / 16 - 1)) << 4
                         : address;
}
