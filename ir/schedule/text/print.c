#include "ir/schedule/text/listing.h"

#include <inttypes.h>

static void print_range(Text *text, int first, int last) {
    text_printf(text, " %d", first);
    if (last > first)
        text_printf(text, "-%d", last);
}

void tiling_print(const Tiling *tiling, const char *method, Text *text) {
    const Tile *tile = &tiling->tile;
    text_printf(text, "%s tile %dx%d", method, tile->rows, tile->columns);
    if (tile->width)
        text_printf(text, " width %d", tile->width);
    if (tiling->method->parts & HAS_WARPS)
        text_printf(text, " warps %dx%dx%d stages %d", tile->warps_m, tile->warps_n, tile->warps_k,
                    tile->stages);
    if (tile->rounds > 1)
        text_printf(text, " rounds %d", tile->rounds);
    text_printf(text, "%s%s%s%s splits %d", tile->is_specialized ? " specialized" : "",
                tile->uses_wgmma ? " wgmma" : "", tile->is_padded ? " padded" : "",
                tiling->is_streamed ? " streamed" : "", tiling->splits);
    text_printf(text, "%s", tiling->is_flagged ? " flagged" : "");
}

static void print_step(const Program *program, const Schedule *schedule, int index, Text *text) {
    const Step *step = &program->steps.items[index];
    const Tiling *tiling = &schedule->tilings[index];
    StepLine line = step_line_of(step);
    text_printf(text, "step %d %s ", index, step_line_text(&line, text->arena));
    if (is_grouped(tiling)) {
        text_printf(text, "%s  # %s\n", grouped_method.word, quoted(text->arena, step->name));
        return;
    }
    tiling_print(tiling, tiling->method->word, text);
    if (is_separate(schedule)) {
        text_printf(text, " kernel warps %d blocks_per_sm %d%s  # %s\n",
                    schedule->shapes[index].warps, schedule->shapes[index].blocks_per_sm,
                    tiling->signals_late ? " late" : "", quoted(text->arena, step->name));
        return;
    }
    text_printf(text, " strips %d  # %s, bands", tiling->strips_per_band,
                quoted(text->arena, step->name));
    print_range(text, schedule->first_bands[index], schedule->first_bands[index + 1] - 1);
    text_printf(text, "\n");
}

static void print_order(const Schedule *schedule, Text *text) {
    text_printf(text, "\n# The order in which blocks take tasks: a step, and some of its tasks.\n");
    const Task *tasks = schedule->order.items;
    for (int first = 0, last = 0; first < schedule->order.count; first = ++last) {
        while (last + 1 < schedule->order.count && tasks[last + 1].step == tasks[first].step &&
               tasks[last + 1].index == tasks[last].index + 1)
            last++;
        text_printf(text, "take %d", tasks[first].step);
        print_range(text, tasks[first].index, tasks[last].index);
        text_printf(text, "\n");
    }
}

const char *buffer_comment(const Buffer *buffer, Arena *arena) {
    return arena_printf(arena, "%s, %s", readable_bytes(arena, (size_t)buffer_bytes(buffer)),
                        quoted(arena, buffer->name));
}

static void print_places(const Program *program, const Schedule *schedule, Text *text) {
    text_printf(text, "\n# Each slot's offset in its model's arena, in bytes.\n");
    for (int slot = 0; slot < slot_count(program); slot++) {
        int64_t bytes = slot_bytes(program, schedule, slot);
        if (!bytes)
            continue;
        text_printf(text, "slot %d at %" PRId64 "  # ", slot, schedule->offsets[slot]);
        if (slot < program->buffers.count)
            text_printf(text, "%s\n", buffer_comment(&program->buffers.items[slot], text->arena));
        else
            text_printf(text, "%s, " PARTIALS_COMMENT "%d\n",
                        readable_bytes(text->arena, (size_t)bytes), slot - program->buffers.count);
    }
}

static void print_waits(const Schedule *schedule, Text *text) {
    text_printf(text, "\n# The counters that must be full before a band's tasks start.\n");
    for (int band = 0; band < schedule->bands.count; band++) {
        const Ints *waits = &schedule->bands.items[band].waits;
        if (!waits->count)
            continue;
        text_printf(text, "band %d waits", band);
        for (int first = 0, last = 0; first < waits->count; first = ++last) {
            while (last + 1 < waits->count && waits->items[last + 1] == waits->items[last] + 1)
                last++;
            print_range(text, waits->items[first], waits->items[last]);
        }
        text_printf(text, "\n");
    }
}

static void print_barriers(const Schedule *schedule, Text *text) {
    if (schedule->barriers.count)
        text_printf(text, "\n# A step, and one of another model that must end before it starts.\n");
    FOR_EACH (StepBarrier, barrier, schedule->barriers)
        text_printf(text, "barrier %d after %d\n", barrier->after, barrier->before);
}

void schedule_print(const Program *program, const Schedule *schedule, Text *text) {
    text_printf(text, "weft-schedule %d\n", SCHEDULE_VERSION);
    if (is_separate(schedule))
        text_printf(text, "separate %s early %d\n", plan_name(schedule->plan),
                    schedule->starts_early);
    else
        text_printf(text, "kernel warps %d blocks_per_sm %d sms %d\n", schedule->shape.warps,
                    schedule->shape.blocks_per_sm, schedule->most_sms);
    FOR_EACH (Model, model, program->models) {
        text_printf(text, "\n" MODEL_COMMENT "%s. A step's size is rows x columns x depth.\n",
                    quoted(text->arena, model->name));
        for (int i = 0; i < model->step_count; i++)
            print_step(program, schedule, model->first_step + i, text);
    }
    if (is_separate(schedule)) {
        print_barriers(schedule, text);
        print_places(program, schedule, text);
        return;
    }
    print_order(schedule, text);
    print_places(program, schedule, text);
    print_waits(schedule, text);
}
