// The program and the schedules of a compiled folder, made again from what it keeps.
#pragma once

#include "compiler/folder/contents.h"
#include "compiler/session/session.h"

// Gives `out_contents` the folder's manifest, which may be changed before the second call.
MUST_CHECK Status rebuild_manifest(const Session *session, Contents *out_contents);

// Fills in the program, and each GPU's schedule and machine code. Fails unless they give the very
// kernel source that the folder holds, or another version of Weft wrote that: then the part is
// outdated, and has no machine code.
MUST_CHECK Status rebuild_targets(const Session *session, Contents *contents);

// One of the GPUs that the bundle was compiled for; NULL stands for the first.
MUST_CHECK Status session_find_gpu(const Session *session, const char *name, int *out_gpu);
const char *session_gpu_folder(const Session *session, int gpu);
