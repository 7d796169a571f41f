// How a program runs as one kernel: the block shape, each step's tiling, the order in which blocks
// take the tasks, what each band waits for, and where each buffer lies in its model's arena.
//
//     Schedule schedule = {.shape = shape, .tilings = tilings};
//     TRY(schedule_cut(&program, arena, &schedule));
//     ... fill schedule.order ...
//     schedule_place(&program, arena, &schedule);
//     schedule_derive_waits(&program, arena, &schedule);
//     TRY(schedule_verify(&program, &schedule));
#pragma once

#include "ir/schedule/method.h"
#include "support/core/text.h"

enum {
    SCHEDULE_VERSION = 5,
    OLDEST_SCHEDULE_VERSION = 4, // which had no groups
    ARENA_ALIGNMENT = 256,
    // Proving the order takes a bit for each pair of the bands of linked models.
    MAX_BANDS_PER_MODEL = 1 << 16,
};

typedef struct {
    int step, index;
} Task;

typedef ARRAY(Task) Tasks;

// A band's number is also that of its counter, which is full at `task_count`.
typedef struct {
    int step;
    int task_count;
    Ints waits; // bands, ascending
} Band;

// A slot is something with a place in an arena. Slot i is buffer i, and after the buffers comes
// one slot for each step's split-K partial sums. Flagged ones must start as zeros, so they
// lie beside the counters instead, where nothing else reuses their place.
static inline int slot_count(const Program *program) {
    return program->buffers.count + program->steps.count;
}

static inline int partials_slot(const Program *program, int step) {
    return program->buffers.count + step;
}

// The three after the first have a kernel for each step: on one stream, on a stream for each model,
// and on those with barriers between them. The last two have a kernel for each group: on a stream
// for each model, and in a graph whose only edges are the results that kernels need.
typedef enum {
    PLAN_FUSED,
    PLAN_SEQUENTIAL,
    PLAN_MULTI_STREAM,
    PLAN_STAGES,
    PLAN_GROUPED_STREAMS,
    PLAN_BRANCHES,
    PLAN_KIND_COUNT
} PlanKind;

const char *plan_name(PlanKind plan);

typedef struct {
    int before, after; // steps of different models
} StepBarrier;

typedef struct {
    KernelShape shape;
    int most_sms;     // that the kernel fills; 0 for all
    Tiling *tilings;  // by step
    TileGrid *grids;  // by step
    int *first_bands; // by step, and one more for the end
    ARRAY(Band) bands;
    Tasks order;
    int64_t *offsets; // by slot, in bytes

    PlanKind plan;
    // For separate kernels only, which have no `shape`.
    KernelShape *shapes; // by step
    bool starts_early;   // with programmatic dependent launch
    ARRAY(StepBarrier) barriers;
} Schedule;

static inline bool is_separate(const Schedule *schedule) {
    return schedule->plan != PLAN_FUSED;
}

static inline KernelShape step_shape(const Schedule *schedule, int step) {
    return is_separate(schedule) ? schedule->shapes[step] : schedule->shape;
}

// Checks the shape and the tilings, and makes the grids and the bands, with no waits yet.
MUST_CHECK Status schedule_cut(const Program *program, Arena *arena, Schedule *schedule);

// Each step after the other: always a valid order.
void schedule_order_by_step(const Program *program, Arena *arena, Schedule *schedule);

// Places the slots, reusing space that the order has finished with.
void schedule_place(const Program *program, Arena *arena, Schedule *schedule);

// Gives each band the fewest waits that order it after all that it reads or overwrites.
void schedule_derive_waits(const Program *program, Arena *arena, Schedule *schedule);

// Proves that each task is taken once and after all that it waits for, so that nothing can
// deadlock, and that the waits order every read after its write and every reuse after the last use.
MUST_CHECK Status schedule_verify_order(const Program *program, const Schedule *schedule);
MUST_CHECK Status schedule_verify(const Program *program, const Schedule *schedule);

// Separate kernels are a schedule with one band for each group, which waits for the kernels that
// its plan puts before it, so the same proofs hold. This cuts such a schedule and orders it; only
// its places are left.
MUST_CHECK Status schedule_cut_separate(const Program *program, Arena *arena, Schedule *schedule);

// Of the barriers from one model to a step, only the latest is kept.
MUST_CHECK Status schedule_add_barrier(const Program *program, StepBarrier barrier, Arena *arena,
                                       Schedule *schedule);
MUST_CHECK Status schedule_verify_barriers(const Program *program, const Schedule *schedule);

// The steps whose kernels a step's waits for, besides the one before it on its stream.
Ints schedule_awaited_steps(const Program *program, const Schedule *schedule, int step,
                            Arena *arena);

// The last step of each group after all that it waits for, and one of each stream in turn, so that
// none starts late. Steps that barriers hold back for ever are missing.
Ints schedule_launch_order(const Program *program, const Schedule *schedule, Arena *arena);
StepChoice *schedule_step_choices(const Program *program, const Schedule *schedule, Arena *arena);

// The text form, described in docs/schedule.md. Parsing verifies what it reads.
void tiling_print(const Tiling *tiling, const char *method, Text *text);
void schedule_print(const Program *program, const Schedule *schedule, Text *text);
MUST_CHECK Status schedule_parse(const Program *program, TileMethods methods, const char *text,
                                 Arena *arena, Schedule *out_schedule);

static inline int task_band(const Schedule *schedule, Task task) {
    return schedule->first_bands[task.step] +
           task.index / schedule->grids[task.step].tasks_per_band;
}

int schedule_group_count(const Program *program, const Schedule *schedule);
Span model_bands(const Program *program, const Schedule *schedule, Span models);
int slot_model(const Program *program, int slot);
int64_t slot_bytes(const Program *program, const Schedule *schedule,
                   int slot); // 0: not in an arena
int64_t schedule_arena_bytes(const Program *program, const Schedule *schedule, int model);
int schedule_shared_bytes(const Program *program, const Schedule *schedule); // dynamic, per block
