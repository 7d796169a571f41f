// Schedules that between them use every tile variant of every block shape.
#include "bench/studies/program/studies.h"

#include "ir/schedule/patches.h"
#include "ir/schedule/schedule.h"
#include "search/judges/options.h"
#include "support/numbers.h"

#include <stdio.h>

enum { VARIANTS_PER_KERNEL = 7 }; // and one for the steps that those leave

static bool fit(const Subject *subject, const Step *step, KernelShape shape, Variant tile,
                Tiling *out_tiling) {
    int room = block_shared_bytes(&subject->gpu, shape);
    if (variant_takes_rounds(&tile) && step_has_plain_epilogue(&subject->program, step))
        tile.rows *= tile.rounds = 2;
    tile.is_padded = method_has_patches(tile.method) && patch_needs_padding(step);
    if (!method_serves(&subject->program, step, tile.method) ||
        (tile.method == METHOD_RESIDENT && !fit_ring(step, 1, room, &tile)))
        return false;
    Tiling tiling = {tile, .splits = 1, .strips_per_band = 1};
    Status status = tiling_check(&subject->program, step, &tiling, shape);
    bool fits = !failed(status) && tiling_shared_bytes(step, &tiling, shape) <= room;
    status_free(status);
    *out_tiling = fits ? tiling : *out_tiling;
    return fits;
}

// Gives the variant a free step of each depth that it fits. False if there is none.
static bool place(const Subject *subject, Variant variant, Schedule *schedule, Arena *arena) {
    Ints depths = {0};
    for (int i = 0; i < subject->program.steps.count; i++) {
        const Step *step = &subject->program.steps.items[i];
        bool is_wanted = !schedule->tilings[i].splits;
        FOR_EACH (int, depth, depths)
            is_wanted &= *depth != step_depth(step);
        if (is_wanted && fit(subject, step, schedule->shape, variant, &schedule->tilings[i]))
            PUSH(arena, &depths, (int)step_depth(step));
    }
    return depths.count;
}

static Status print_tilings(const Subject *subject, Schedule *schedule, Arena *arena) {
    const Program *program = &subject->program;
    const Variant product = {32, 16, 2, 1, schedule->shape.warps / 2, 2, .method = METHOD_GATHER};
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        Variant other = step->kind == STEP_MATMUL ? product : (Variant){.rows = 32, .columns = 64};
        if (!schedule->tilings[i].splits &&
            !fit(subject, step, schedule->shape, other, &schedule->tilings[i]))
            return FAIL("step %d takes none of the usual tiles", i);
    }
    TRY(schedule_cut(program, arena, schedule));
    schedule_place(program, arena, schedule);
    schedule_derive_waits(program, arena, schedule);
    Text text = text_new(arena);
    schedule_print(program, schedule, &text);
    puts(text.data);
    return OK;
}

Status print_variant_schedules(Words words, Arena *arena) {
    Subject subject;
    TRY(subject_load(words.items[0], words, 1, arena, &subject));
    KernelShapes shapes = kernel_shapes(&subject.gpu, arena);
    FOR_EACH (KernelShape, shape, shapes) {
        Variants all = shape_variants(&subject.gpu, *shape, IN_FUSED_KERNEL, 0, arena);
        int kernels = (int)ceil_div(all.count, VARIANTS_PER_KERNEL);
        for (int first = 0; first < kernels; first++) {
            Schedule schedule = {*shape,
                                 .tilings = NEW(arena, Tiling, subject.program.steps.count)};
            int placed = 0, unplaced = 0;
            for (int i = first; i < all.count; i += kernels)
                ++*(place(&subject, all.items[i], &schedule, arena) ? &placed : &unplaced);
            printf("variants %d unplaced %d\n", placed, unplaced);
            TRY(print_tilings(&subject, &schedule, arena));
        }
    }
    return OK;
}
