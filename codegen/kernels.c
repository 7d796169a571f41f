// The source of a bundle's one kernel, or of its separate ones.
#include "codegen/codegen.h"
#include "codegen/source/emit.h"
#include "codegen/source/kernel_struct.h"
#include "codegen/source/step_kernels.h"
#include "codegen/tables/tables.h"
#include "runtime/format.h"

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

_Static_assert(MOST_CUTS + 1 == MOST_FUSED_KERNELS, "each kernel has a ticket counter");

const char *fused_kernel_name(int kernel, Arena *arena) {
    return kernel ? arena_printf(arena, BUNDLE_KERNEL "_%d", kernel) : BUNDLE_KERNEL;
}

// It has code only for the steps that it takes tasks of.
static void emit_fused_kernel(Text *text, const Layout *layout, const StepChoice *choices,
                              int kernel, bool records_timeline) {
    const Program *program = layout->program;
    const Schedule *schedule = layout->schedule;
    Span tickets = kernel_tickets(schedule, kernel);
    bool *is_absent = NEW(text->arena, bool, program->steps.count);
    memset(is_absent, true, (size_t)program->steps.count);
    for (int64_t ticket = tickets.first; ticket < tickets.end; ticket++)
        is_absent[schedule->order.items[ticket].step] = false;
    const char *name = kernel ? arena_printf(text->arena, "Bundle%d", kernel) : "Bundle";
    text_printf(
        text,
        "\nstruct %s {\n"
        "    static constexpr int KERNEL = %d, KERNELS = %d, FIRST_TASK = %d, END_TASK = %d;\n"
        "    static constexpr int STEPS = %d, COUNTERS = %d, TIMELINE_AT = %zu;\n",
        name, kernel, schedule->cuts.count + 1, (int)tickets.first, (int)tickets.end,
        program->steps.count, counter_count(layout), records_timeline ? control_bytes(layout) : 0);
    emit_kernel_members(text, program, &layout->formulas, choices, program->steps.count, is_absent);
    emit_task_counts(text, program, schedule);
    text_printf(text,
                "};\n\n"
                "extern \"C\" __global__ void __launch_bounds__(%s::THREADS, %s::BLOCKS_PER_SM)\n"
                "    %s(const __grid_constant__ Launch launch) {\n"
                "    run_tasks<%s>(launch);\n}\n",
                name, name, fused_kernel_name(kernel, text->arena), name);
}

static const char *kernel_source(const Program *program, const Schedule *schedule,
                                 bool records_timeline, Arena *arena) {
    const StepChoice *choices = schedule_step_choices(program, schedule, arena);
    if (is_separate(schedule))
        return step_kernels_source(program, choices, program->steps.count, records_timeline, arena,
                                   NEW(arena, const char *, program->steps.count));
    Layout layout = layout_of(program, schedule, arena);
    Text text = text_new(arena);
    text_printf(&text, "%s// %s:\n", source_first_line(arena),
                schedule->cuts.count ? "Persistent kernels that run" : "One kernel that runs");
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
    for (int kernel = 0; kernel <= schedule->cuts.count; kernel++)
        emit_fused_kernel(&text, &layout, choices, kernel, records_timeline);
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

// Its only static shared memory is a Job: the step, and then the task.
const char *codegen_task_labels(Arena *arena) {
    return arena_printf(arena, "step@%zu,ticket@%zu",
                        sizeof(DeviceStep) + offsetof(DeviceTask, step),
                        sizeof(DeviceStep) + offsetof(DeviceTask, ticket));
}
