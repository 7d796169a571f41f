#include "codegen/source/step_kernels.h"

#include "codegen/source/emit.h"
#include "codegen/source/kernel_struct.h"

#include <string.h>

static void emit_step_kernel(Text *text, const char *members, KernelShape shape, int number,
                             bool records_timeline) {
    text_printf(
        text,
        "\nstruct Kernel%d {\n%s};\n\nextern \"C\" __global__ void __launch_bounds__(%d, %d)\n"
        "    weft_step_%d(const __grid_constant__ StepLaunch launch) {\n"
        "    run_one_step<Kernel%d, %s>(launch);\n}\n",
        number, members, kernel_threads(shape), shape.blocks_per_sm, number, number,
        records_timeline ? "true" : "false");
}

const char *step_kernels_source(const Program *program, const StepChoice *choices, int count,
                                bool records_timeline, Arena *arena, const char **out_names) {
    Text text = text_new(arena);
    text_printf(&text,
                "%s// Kernels that each run one step.\n"
                "// The tile code comes first, and what is particular to these models last.\n"
                "// Shapes and addresses are each launch's argument.\n\n",
                source_first_line(arena));
    Formulas formulas = classify_formulas(program, arena);
    emit_device_code(&text, program, choices, count, "codegen/device/one_step.cuh");
    emit_heading(&text, "these steps");
    emit_formulas(&text, &formulas);
    ARRAY(const char *) distinct = {0};
    for (int i = 0; i < count; i++) {
        if (is_grouped(&choices[i].tiling))
            continue;
        Text members = text_new(arena);
        emit_kernel_members(&members, program, &formulas, &choices[i], 1);
        int number = 0;
        while (number < distinct.count && strcmp(distinct.items[number], members.data) != 0)
            number++;
        if (number == distinct.count) {
            PUSH(arena, &distinct, members.data);
            emit_step_kernel(&text, members.data, choices[i].shape, number, records_timeline);
        }
        out_names[i] = arena_printf(arena, "weft_step_%d", number);
    }
    return text.data;
}

Status codegen_step_kernels(const Program *program, const StepChoice *choices, int count,
                            const Gpu *gpu, Arena *arena, Kernel *out_module,
                            const char **out_names) {
    return compile_cuda(step_kernels_source(program, choices, count, false, arena, out_names), gpu,
                        arena, out_module);
}

StepLaunch describe_step_launch(const Program *program, const StepChoice *choice,
                                const Location *locations, const int *formula_numbers,
                                uint64_t arrival_counters) {
    const Step *step = &program->steps.items[choice->step];
    TileGrid grid = tile_grid(step, &choice->tiling);
    return (StepLaunch){.step = describe_step(program, choice, locations, formula_numbers),
                        .arrival_counters = arrival_counters,
                        .step_number = choice->step,
                        .tiles_per_strip = grid.tiles_per_strip,
                        .strips_per_batch = grid.strips_per_batch,
                        .rows_per_batch = (int)(step_rows(step) / step_batches(step)),
                        .by_splits = divisor_for(choice->tiling.splits),
                        .by_tiles_per_strip = divisor_for(grid.tiles_per_strip),
                        .by_strips_per_batch = divisor_for(grid.strips_per_batch)};
}
