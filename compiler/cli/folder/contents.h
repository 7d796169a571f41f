// Everything that a bundle's folder holds, and the writing of it.
#pragma once

#include "compiler/cli/deploy/libraries.h"
#include "compiler/cli/folder/report.h"
#include "compiler/cli/manifest/manifest.h"

// Of a folder that exists already.
typedef enum {
    KERNEL_KEPT,
    KERNEL_OUTDATED, // it is of another version's tile code
    KERNEL_CHANGED,  // the models now need other steps or formulas
} KernelState;

typedef struct {
    const char *description_path; // NULL for a built-in one
    Compiled compiled;
    KernelState state;
    bool has_new_schedule; // its folder's no longer fits as it is
} GpuPart;

typedef struct {
    Manifest manifest;
    DeployOptions deploy;
    Program program;
    ModelSummary *models; // of a program that is made again; see compile_program()
    ARRAY(GpuPart) gpus;
    SourceFiles model_files; // with external data, bound inputs and samples; known once written
} Contents;

// Its models, goals and seed, with progress going to the terminal.
CompileOptions manifest_options(const Manifest *manifest);

// Once there is a program: checks that each choice of pixels is for an input that takes a picture.
MUST_CHECK Status contents_resolve_pixels(Contents *contents, Arena *arena);

Report contents_report(const Contents *contents, const GpuPart *part, Arena *arena);

// `folder` is empty.
MUST_CHECK Status contents_write(Contents *contents, const char *folder, Arena *arena);

// One GPU's kernel, schedules, analysis and report, into its part of `folder`.
MUST_CHECK Status contents_write_part(const Contents *contents, const GpuPart *part,
                                      const char *folder, Arena *arena);

// The files that change with the weights: the models, and the bundle with its generated program.
MUST_CHECK Status contents_write_models(Contents *contents, const char *folder, Arena *arena);
Bytes contents_bundle(const Contents *contents, Arena *arena);
MUST_CHECK Status contents_write_bundle(const Contents *contents, Bytes bundle, const char *folder,
                                        Arena *arena);
