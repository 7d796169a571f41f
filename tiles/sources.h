// The device code, which is compiled into the program as text.
#pragma once

#include "ir/schedule/method.h"
#include "support/embedded.h"

// Each after those that it includes.
typedef ARRAY(const EmbeddedFile *) DeviceFiles;

extern const EmbeddedFile tile_sources[];

// Adds the file at `path` in the project and all that it includes, unless they are there already.
// They are looked for among the tile code and `more`, which may be NULL.
void add_source(const char *path, const EmbeddedFile *more, Arena *arena, DeviceFiles *files);
void add_method_source(const TileMethod *method, bool uses_wgmma, Arena *arena, DeviceFiles *files);

// A hash of the device code that the method's tasks run, without its comments and its spacing.
const char *method_code_version(const TileMethod *method, Arena *arena);
uint64_t hash_code(uint64_t hash, const char *code);
