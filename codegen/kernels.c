// The source of a bundle's one kernel, or of its separate ones.
#include "codegen/codegen.h"
#include "codegen/source/emit.h"
#include "codegen/source/kernel_struct.h"
#include "codegen/source/step_kernels.h"
#include "codegen/tables/tables.h"
#include "runtime/format.h"

#include <inttypes.h>
#include <string.h>

static void emit_task_counts(Text *text, const Program *program, const Schedule *schedule) {
    int *counts = NEW(text->arena, int, program->models.count);
    FOR_EACH (Task, task, schedule->order)
        counts[program->steps.items[task->step].model]++;
    text_printf(text, "\n    static DEVICE unsigned tasks_of(int model) {\n        return");
    for (int model = 0; model < program->models.count - 1; model++)
        text_printf(text, " model == %d ? %d :", model, counts[model]);
    text_printf(text, " %d;\n    }\n", counts[program->models.count - 1]);
}

static const char *kernel_source(const Program *program, const Schedule *schedule,
                                 bool records_timeline, Arena *arena) {
    const StepChoice *choices = schedule_step_choices(program, schedule, arena);
    if (is_separate(schedule))
        return step_kernels_source(program, choices, program->steps.count, records_timeline, arena,
                                   NEW(arena, const char *, program->steps.count));
    Layout layout = layout_of(program, schedule, arena);
    Text text = text_new(arena);
    text_printf(&text, "%s// One kernel that runs:\n", source_first_line(arena));
    FOR_EACH (Model, model, program->models)
        text_printf(&text, "//   %s, in %d steps\n", quoted(arena, model->name), model->step_count);
    text_printf(&text,
                "// The tile code comes first, and what is particular to these models last.\n"
                "// Shapes, addresses and the order of tasks are tables in the bundle.\n"
                "\n#define LAUNCH_REGIONS %d\n",
                layout.region_bytes.count);
    emit_device_code(&text, program, choices, program->steps.count,
                     "codegen/device/persistent.cuh");

    emit_heading(&text, "this bundle");
    emit_formulas(&text, &layout.formulas);
    text_printf(&text,
                "\nstruct Bundle {\n    static constexpr int TASKS = %d, STEPS = %d, COUNTERS = "
                "%d, TIMELINE_AT = %zu;\n",
                schedule->order.count, program->steps.count, counter_count(&layout),
                records_timeline ? control_bytes(&layout) : 0);
    text_printf(&text, "    static constexpr unsigned long long GUARDED_MODELS = %#" PRIx64 ";\n",
                guarded_models(program));
    emit_kernel_members(&text, program, &layout.formulas, choices, program->steps.count);
    emit_task_counts(&text, program, schedule);
    text_printf(
        &text,
        "};\n\n"
        "extern \"C\" __global__ void __launch_bounds__(Bundle::THREADS, Bundle::BLOCKS_PER_SM)\n"
        "    " BUNDLE_KERNEL "(const __grid_constant__ Launch launch) {\n"
        "    run_tasks<Bundle>(launch);\n}\n");
    return text.data;
}

bool codegen_is_current(const char *source, Arena *arena) {
    const char *first_line = source_first_line(arena);
    return !strncmp(source, first_line, strlen(first_line));
}

const char *codegen_kernel_source(const Program *program, const Schedule *schedule, Arena *arena) {
    return kernel_source(program, schedule, false, arena);
}

Status codegen_kernel(const Program *program, const Schedule *schedule, const Gpu *gpu,
                      Arena *arena, Kernel *out_kernel) {
    return compile_cuda(kernel_source(program, schedule, false, arena), gpu, arena, out_kernel);
}

Status codegen_profiling_kernel(const Program *program, const Schedule *schedule, const Gpu *gpu,
                                Arena *arena, Kernel *out_kernel) {
    TRY(compile_cuda(kernel_source(program, schedule, true, arena), gpu, arena, out_kernel));
    out_kernel->records_timeline = true;
    return OK;
}

// Its static shared memory starts with a Job: the step, and then the task.
const char *codegen_task_labels(Arena *arena) {
    return arena_printf(arena, "step@%zu,ticket@%zu",
                        sizeof(DeviceStep) + offsetof(DeviceTask, step),
                        sizeof(DeviceStep) + offsetof(DeviceTask, ticket));
}
