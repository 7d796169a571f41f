// The container that hands a driver the machine code and its PTX together.
#pragma once

#include "support/files.h"

// With `portable_ptx`, the other two are for that very architecture alone. It may be NULL.
Bytes fatbin_pack(Bytes cubin, const char *ptx, const char *portable_ptx, int architecture,
                  Arena *arena);
