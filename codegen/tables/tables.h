// Fills the tables of tiles/parts/device/tables.h from a schedule.
#pragma once

#include "codegen/tables/layout.h"
#include "support/files.h"

typedef struct {
    Bytes tasks, steps, waits;
} Tables;

Tables tables_of(const Layout *layout, Arena *arena);
