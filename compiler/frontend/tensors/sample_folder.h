// The sets of inputs that a folder holds, for `verify --inputs` and `compile --samples`.
#pragma once

#include "compiler/frontend/tensors/frame_format.h"
#include "support/paths.h"

typedef struct {
    const char *path; // NULL for seeded values
    PixelScaling scaling;
    bool has_scaling; // from --pixels
    bool is_from_manifest;
    const FrameSource *frame; // NULL unless it is a source
} InputSource;

typedef struct {
    InputSource *sources; // by tensor number
    int64_t seed;
} Inputs;

typedef struct {
    int number; // among the bundle's tensors
    const char *model;
    int place, sibling_count; // among its model's inputs
    Tensor tensor;            // with no data
    const FrameSource *frame; // NULL unless it is a source's
    bool is_fed;              // by an output, so only a file with its name is meant for it
} InputPort;

// The inputs that a folder is to feed.
typedef struct {
    ARRAY(InputPort) ports;
    int tensor_count, model_count;
} InputPorts;

typedef struct {
    const char *name; // its file or folder; NULL where there is only one
    Inputs inputs;
} Sample;

typedef ARRAY(Sample) FolderSamples;

// `folder` may be NULL. What a sample leaves out comes from `given`.
MUST_CHECK Status samples_in_folder(const InputPorts *ports, const char *folder,
                                    const Inputs *given, Arena *arena, FolderSamples *out_samples);
