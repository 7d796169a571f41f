#include "compiler/cli/tuning/profile.h"

#include "compiler/pipeline.h"
#include "runtime/instance/instance.h"
#include "search/costs/machine.h"
#include "support/terminal/console.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>

// The first launches warm a real GPU's caches and clocks.
enum { WARMING_LAUNCHES = 20, REAL_LAUNCHES = 9 };

typedef struct {
    TaskSpans spans;
    float total_us;
} Run;

// The clock's low bits may wrap, so times count from the earliest task.
static Run run_of(const Schedule *schedule, const TaskTimes *times, Arena *arena) {
    unsigned start_ns = times[0].phases_ns[PHASE_TAKEN];
    for (int i = 0; i < schedule->order.count; i++)
        if ((int)(times[i].phases_ns[PHASE_TAKEN] - start_ns) < 0)
            start_ns = times[i].phases_ns[PHASE_TAKEN];
    Run run = {0};
    for (int i = 0; i < schedule->order.count; i++) {
        const unsigned *at = times[i].phases_ns;
        PUSH(arena, &run.spans,
             (TaskSpan){.step = schedule->order.items[i].step,
                        .sm = (int)times[i].sm,
                        .taken_us = (float)(at[PHASE_TAKEN] - start_ns) / 1000,
                        .ready_us = (float)(at[PHASE_READY] - start_ns) / 1000,
                        .end_us = (float)(at[PHASE_STORED] - start_ns) / 1000});
        run.total_us = fmaxf(run.total_us, run.spans.items[i].end_us);
    }
    return run;
}

static int fastest_first(const void *a, const void *b) {
    float left = ((const Run *)a)->total_us, right = ((const Run *)b)->total_us;
    return (left > right) - (left < right);
}

Status profile_instance(WeftInstance *instance, const Schedule *schedule, bool is_cold,
                        Arena *arena, TaskSpans *out_spans) {
    bool is_virtual = weft_instance_device(instance)->is_virtual;
    int kept = is_virtual ? 1 : REAL_LAUNCHES;
    TaskTimes *times = NEW(arena, TaskTimes, schedule->order.count + 1);
    Run runs[REAL_LAUNCHES];
    WeftError error;
    for (int i = is_virtual ? -is_cold : -WARMING_LAUNCHES; i < kept; i++) {
        if (!weft_run(instance, WEFT_ALL_MODELS, &error) ||
            !weft_read_timeline(instance, times, &error))
            return FAIL("%s", error.message);
        if (i >= 0)
            runs[i] = run_of(schedule, times, arena);
    }
    qsort(runs, (size_t)kept, sizeof *runs, fastest_first);
    *out_spans = runs[kept / 2].spans;
    return OK;
}

// Records are kept under the description's name, so they must come from such a GPU.
static Status check_device(const WeftDevice *device, const Gpu *gpu) {
    if (device->architecture == gpu->architecture && device->sm_count == gpu->sm_count)
        return OK;
    return FAIL("the trials would run on %s (sm_%d, %d SMs), and the target is %s (sm_%d, %d SMs); "
                "give the matching --gpu, or --device virtual",
                device->name, device->architecture, device->sm_count, gpu->name, gpu->architecture,
                gpu->sm_count);
}

void hold_interrupts(bool is_held) {
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    pthread_sigmask(is_held ? SIG_BLOCK : SIG_UNBLOCK, &interrupt, NULL);
}

static Status write_zeros(WeftInstance *instance, Arena *arena) {
    const WeftBundle *bundle = weft_instance_bundle(instance);
    WeftError error;
    for (int i = 0; i < weft_bundle_tensor_count(bundle); i++) {
        const WeftTensor *tensor = weft_bundle_tensor(bundle, i);
        if (!tensor->is_output && !weft_write(instance, i, NEW(arena, char, tensor->bytes), &error))
            return FAIL("%s", error.message);
    }
    return OK;
}

// With zeros for inputs. The caller destroys the instance, also after a failure.
static Status load_target(const Program *program, const Target *target, int device, Arena *arena,
                          WeftInstance **out_instance) {
    Bytes file = codegen_bundle_of(program, target, 1, arena);
    WeftBundle *bundle = NULL;
    WeftError error;
    *out_instance = NULL;
    hold_interrupts(true);
    bool is_loaded = weft_bundle_open_memory(file.data, file.size, &bundle, &error) &&
                     weft_instance_create(bundle, device, out_instance, &error);
    hold_interrupts(false);
    weft_bundle_close(bundle);
    if (!is_loaded)
        return FAIL("%s", error.message);
    TRY(check_device(weft_instance_device(*out_instance), target->gpu));
    return write_zeros(*out_instance, arena);
}

// A simulated launch takes seconds, and a cold one is like a warm one unless L2 keeps the weights.
static Status profile_target(const Program *program, const Target *target, int device, Arena *arena,
                             Timeline *out_timeline) {
    WeftInstance *instance;
    TaskSpans spans = {0};
    Status status = load_target(program, target, device, arena, &instance);
    if (!failed(status))
        status = profile_instance(instance, &target->schedule,
                                  machine_of(program, target->gpu, 0, 0).weights_stay_in_l2, arena,
                                  &spans);
    if (!failed(status))
        *out_timeline = (Timeline){spans.items, !weft_instance_device(instance)->is_virtual};
    weft_instance_destroy(instance);
    return status;
}

static Status time_instance(WeftInstance *instance, double *out_us, bool *out_is_measured) {
    *out_is_measured = !weft_instance_device(instance)->is_virtual;
    int kept = *out_is_measured ? REAL_LAUNCHES : 1;
    Run runs[REAL_LAUNCHES];
    WeftError error;
    for (int i = *out_is_measured ? -WARMING_LAUNCHES : 0; i < kept; i++) {
        if (!weft_run_timed(instance, out_us, &error))
            return FAIL("%s", error.message);
        if (i >= 0)
            runs[i] = (Run){.total_us = (float)*out_us};
    }
    qsort(runs, (size_t)kept, sizeof *runs, fastest_first);
    *out_us = runs[kept / 2].total_us;
    return OK;
}

Status time_target(const Program *program, const Target *target, int device, double *out_us,
                   bool *out_is_measured) {
    Arena scratch = {0};
    WeftInstance *instance;
    Status status = load_target(program, target, device, &scratch, &instance);
    if (!failed(status))
        status = time_instance(instance, out_us, out_is_measured);
    weft_instance_destroy(instance);
    arena_free(&scratch);
    return status;
}

Status profile_schedule(const Program *program, const Schedule *schedule, const Gpu *gpu,
                        int device, Arena *arena, Timeline *out_timeline) {
    Target target = {gpu, .schedule = *schedule};
    TRY_AT(schedule_verify(program, schedule), "a fault in Weft's search; please report it");
    hold_interrupts(true);
    Status status = codegen_profiling_kernel(program, schedule, gpu, arena, &target.kernel);
    hold_interrupts(false);
    TRY(status);
    if (kernel_is_sound(&target.kernel))
        return profile_target(program, &target, device, arena, out_timeline);
    say_progress("a trial is left out: its kernel spills or serialises wgmma");
    return OK;
}
