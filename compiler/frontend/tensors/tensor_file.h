// The files that stand for inputs and outputs, told apart by the ends of their names.
#pragma once

#include "compiler/frontend/tensors/image.h"

bool path_ends_in(const char *path, const char *extension); // ignoring case
bool path_is_tensor(const char *path);                      // .npy or .pb
bool path_is_picture(const char *path);

// A .npy or .pb file, as it is.
MUST_CHECK Status tensor_file_load(const char *path, Arena *arena, Tensor *out_tensor);

// Fills `tensor`, whose type and shape the file must fit. Whatever is not .npy or .pb is read as a
// picture; `out_treatment` then says what was done to it, and is otherwise NULL.
MUST_CHECK Status tensor_file_read(const char *path, const PixelScaling *scaling, Arena *arena,
                                   Tensor *tensor, const char **out_treatment);

// The same for a .npy or .pb file. With `most_items` above 0, it chooses the tensor's first axis.
MUST_CHECK Status tensor_file_read_batch(const char *path, int most_items, Arena *arena,
                                         Tensor *tensor);

// Finds out, without touching the file, whether tensor_file_write() would be refused.
// `out_resolved` is the same for every spelling of one path.
MUST_CHECK Status tensor_file_check_writable(const char *path, Arena *arena,
                                             const char **out_resolved);
MUST_CHECK Status tensor_file_write(const char *path, const Tensor *tensor);
