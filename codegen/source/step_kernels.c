#include "codegen/source/step_kernels.h"

#include "codegen/source/emit.h"
#include "codegen/source/kernel_struct.h"
#include "codegen/source/sizes.h"
#include "support/numbers.h"

#include <string.h>

// A kernel's struct in two parts, and a hash of the first and of both.
typedef struct {
    const char *members, *sizes;
    uint64_t general_hash, sized_hash;
    int step;
} KernelText;

// Most groups have their sizes as template arguments. Other kinds of step index theirs at run time,
// which would put a changed copy in local memory. And constants let ptxas hoist so much out of the
// loops that it spills, unless the sums leave most registers free.
static bool takes_sizes(const Program *program, const StepChoice *choice) {
    enum { SM_REGISTERS = 65536, SHARE_FOR_SUMS = 5 };
    const Tile *tile = &choice->tiling.tile;
    StepKind kind = program->steps.items[choice->step].kind;
    int64_t sums = (int64_t)round_rows(tile) * tile->columns * max_i64(tile->warps_k, 1);
    return (kind == STEP_MATMUL || kind == STEP_DEPTHWISE) &&
           !(choice->tiling.method->parts & HAS_SPECIALIZATION) &&
           SHARE_FOR_SUMS * sums * choice->shape.blocks_per_sm <= SM_REGISTERS;
}

static KernelText kernel_text(const Program *program, const Formulas *formulas,
                              const StepChoice *choice, const Location *nowhere, Arena *arena) {
    Text members = text_new(arena), sizes = text_new(arena);
    emit_kernel_members(&members, program, formulas, choice, 1);
    if (takes_sizes(program, choice)) {
        StepLaunch launch = describe_step_launch(program, choice, nowhere, NULL, 0);
        emit_sizes(&sizes, &launch);
    }
    uint64_t hash = hash_bytes(HASH_START, members.data, members.length);
    return (KernelText){members.data, sizes.data, hash, hash_bytes(hash, sizes.data, sizes.length),
                        choice->step};
}

// Each kernel takes NVRTC half a second, so layers that occur once share a general one if they can.
static bool deserves_sizes(const KernelText *own, const KernelText *all, int count) {
    bool shares_code = false;
    for (const KernelText *other = all; other < all + count; other++) {
        if (other->step != own->step && other->sized_hash == own->sized_hash)
            return true;
        shares_code |= other->step != own->step && other->general_hash == own->general_hash;
    }
    return !shares_code;
}

static void emit_step_kernel(Text *text, const char *members, const StepChoice *choice, int number,
                             bool records_timeline) {
    text_printf(
        text,
        "\nstruct Kernel%d {\n%s};\n\nextern \"C\" __global__ void __launch_bounds__(%d, %d)\n"
        "    weft_step_%d(const __grid_constant__ StepLaunch launch) {\n"
        "    run_one_step<Kernel%d, %s>(launch);\n}\n",
        number, members, launched_threads(choice), choice->shape.blocks_per_sm, number, number,
        records_timeline ? "true" : "false");
}

const char *step_kernels_source(const Program *program, const StepChoice *choices, int count,
                                bool records_timeline, Arena *arena, const char **out_names) {
    Text text = text_new(arena);
    text_printf(
        &text,
        "%s// Kernels that each run one step.\n"
        "// The tile code comes first, and what is particular to these models last.\n"
        "// Addresses, and the sizes that a kernel does not set, are each launch's argument.\n\n",
        source_first_line(arena));
    Formulas formulas = classify_formulas(program, arena);
    emit_device_code(&text, program, choices, count, "codegen/device/one_step.cuh");
    emit_heading(&text, "these steps");
    emit_formulas(&text, &formulas);
    const Location *nowhere = NEW(arena, Location, slot_count(program));
    KernelText *kernels = NEW(arena, KernelText, count);
    for (int i = 0; i < count; i++)
        if (!is_grouped(&choices[i].tiling))
            kernels[i] = kernel_text(program, &formulas, &choices[i], nowhere, arena);
    ARRAY(const char *) distinct = {0};
    for (int i = 0; i < count; i++) {
        if (is_grouped(&choices[i].tiling))
            continue;
        const char *members = arena_printf(
            arena,
            "%s\n    static DEVICE void set_sizes(DeviceStep &step, DeviceGrid &grid) {\n%s    }\n",
            kernels[i].members,
            deserves_sizes(&kernels[i], kernels, count) ? kernels[i].sizes : "");
        int number = 0;
        while (number < distinct.count && strcmp(distinct.items[number], members) != 0)
            number++;
        if (number == distinct.count) {
            PUSH(arena, &distinct, members);
            emit_step_kernel(&text, members, &choices[i], number, records_timeline);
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
    StepLaunch launch = {
        .step = describe_step(program, choice, locations, formula_numbers),
        .arrival_counters = arrival_counters,
        .step_number = choice->step,
        .signals_late = choice->tiling.signals_late,
        .grid = {grid.tiles_per_strip, grid.strips_per_batch,
                 (int)(step_rows(step) / step_batches(step)), divisor_for(choice->tiling.splits),
                 divisor_for(grid.tiles_per_strip), divisor_for(grid.strips_per_batch)}};
    if (has_loading_warps(&choice->tiling)) {
        Problem problem = tiled_problem(program, choice->step, &choice->tiling);
        choice->tiling.method->describe_maps(&problem, &choice->tiling, &launch.step, &launch.maps);
    }
    return launch;
}
