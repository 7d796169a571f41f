// Which elements of a buffer a run of a step's rows can touch. Dependencies between tasks, and the
// proof that arena reuse is safe, both rest on this, so an answer may be too wide but never too
// narrow.
#pragma once

#include "ir/program/program.h"

// `access` points into `step`.
Span footprint(const Program *program, const Step *step, const Access *access, Span rows);

// An output in NCHW has a plane for each column, so every band's footprint spans nearly all of it.
// The second gives the places within a plane that the rows touch, which tell the bands apart.
bool walks_planes(const Program *program, const Step *step, const Access *access);
Span plane_footprint(const Program *program, const Step *step, const Access *access, Span rows);

// Whether `step` may see, through that read, something that the earlier step `writer` stores.
bool is_source(const Program *program, int step, const Access *read, int writer);

// The earlier steps whose results a step reads.
Ints step_sources(const Program *program, int step, Arena *arena);
