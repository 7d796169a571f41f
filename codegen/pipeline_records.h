// The tensors that a bundle shows, and the records that say how its models feed each other.
#pragma once

#include "codegen/tables/layout.h"
#include "runtime/format.h"

typedef struct {
    ARRAY(const Port *) tensors; // in the bundle's order
    // These are empty for a bundle that is no pipeline.
    ARRAY(BundleRole) roles;
    ARRAY(BundleUse) uses;
    ARRAY(BundleDelay) delays;
} PipelineRecords;

PipelineRecords pipeline_records(const Layout *layout, Arena *arena);
