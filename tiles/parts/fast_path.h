// The commonest steps store fp16 vectors whose rows lie a fixed pitch apart, and add at most a
// residual. Several methods have a fast path for those, which needs no generic epilogue.
#pragma once

#include "ir/schedule/tiling.h"

bool is_half_rows(const Problem *problem, const Access *access);    // fp16 vectors, evenly spaced
bool is_float_planes(const Problem *problem, const Access *access); // fp32, a column at a time
bool is_byte_rows(const Problem *problem, const Access *access);    // quantised vectors, likewise

bool holds_bytes(const Problem *problem, const Access *access); // quantised ones
// Whether those of the step's access can move 16 at a time.
bool moves_chunks(const Step *step, const Access *access);

bool has_narrow_output(const Problem *problem);   // rows of either
bool has_narrow_operands(const Problem *problem); // at most one, likewise
bool has_fast_operands(const Problem *problem);
bool has_fast_epilogue(const Problem *problem); // its output suits a fast path too

// The tensor cores' fast epilogue takes scales and bytes too.
bool has_fast_product(const Problem *problem);

// The fast paths off the tensor cores also take only steps of one batch.
bool is_one_batch(const Step *step);
bool has_fast_rows(const Problem *problem);

// Whether the generic epilogue goes down the rows. Splits stage their sums for the usual order.
bool stores_planes(const Step *step, const Tiling *tiling);
