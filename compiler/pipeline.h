// The whole compiler, from ONNX files to a kernel for each GPU.
#pragma once

#include "compiler/stored.h"
#include "compiler/summary.h"

// A few bytes spilled outside the main loops cost nothing; more, and the tiles were too large.
enum { TOLERATED_SPILL_BYTES = 64 };

// Neither the cost model nor the virtual GPU sees what these two faults cost.
static inline bool kernel_is_sound(const Kernel *kernel) {
    return kernel->spill_bytes <= TOLERATED_SPILL_BYTES && !kernel->serialises_wgmma;
}

// All that was made, and found out, for one GPU.
typedef struct {
    Target target;
    Schedule fused; // the target's, or the best that it was preferred to
    Prediction prediction;
    Milestones milestones;
    CompileSummary summary;
} Compiled;

// The half that is the same for every GPU. `out_models` gets each model's count of nodes.
MUST_CHECK Status compile_program(const CompileOptions *options, Arena *arena, Program *out_program,
                                  ModelSummary **out_models);
MUST_CHECK Status compile_for_gpu(const CompileOptions *options, const Program *program,
                                  const ModelSummary *models, const Gpu *gpu, Arena *arena,
                                  Compiled *out_compiled);

// Where a fused kernel spills, it searches again with smaller tiles, which changes the schedule.
MUST_CHECK Status compile_without_spills(const CompileOptions *options, const Program *program,
                                         SearchOptions search, Arena *arena, Target *target);

// Fills in the rest of `compiled`, given its target. Its fused schedule is searched if it has none.
MUST_CHECK Status predict_kept_schedules(const CompileOptions *options, const Program *program,
                                         const ModelSummary *models, Arena *arena,
                                         Compiled *compiled);

// The stages that `dump_after` may name, in order.
typedef ARRAY(const char *) StageNames;
StageNames stage_names(Arena *arena);
