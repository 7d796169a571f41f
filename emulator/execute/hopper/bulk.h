// A bulk copy as rows, each of which is contiguous in global memory.
#pragma once

#include "emulator/execute/hopper/mbarrier.h"
#include "emulator/machine/tensor_map.h"

typedef struct {
    TensorMap map; // a plain copy has one of a single axis
    int64_t corner[TENSOR_RANK], offsets[TENSOR_RANK];
    uint32_t shared_address;
    int rows, row_bytes;
    Place mbarrier; // of a load
} BulkCopy;

// The bytes from `first` up to `end` lie in the tensor, starting at `address`.
typedef struct {
    uint64_t address;
    int first, end;
} BulkRow;

bool bulk_copy_of(Warp *warp, const Instruction *at, uint64_t lane, BulkCopy *out_copy);
BulkRow bulk_row(const BulkCopy *copy, int row);
