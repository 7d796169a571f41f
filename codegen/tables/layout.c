#include "codegen/tables/layout.h"

#include "runtime/launch.h"
#include "runtime/weft.h"
#include "support/numbers.h"

enum { CONSTANT_ALIGNMENT = 128, REGIONS_PER_MODEL = 2 };

_Static_assert((int)MAX_MODELS == WEFT_MAX_MODELS, "a launch has one bit for each model");

Status codegen_check_limits(const Program *program) {
    if (program->models.count > WEFT_MAX_MODELS)
        return FAIL("a bundle holds at most %d models; split them over several", WEFT_MAX_MODELS);
    int ports = 0,
        most = MAX_REGIONS - FIXED_REGION_COUNT - REGIONS_PER_MODEL * program->models.count;
    FOR_EACH (const Buffer, buffer, program->buffers)
        ports += buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT;
    FOR_EACH (const Model, model, program->models)
        ports += model->repetition.every > 1;
    if (ports > most)
        return FAIL("these models have %d inputs and outputs, and one bundle holds %d; export "
                    "fewer outputs, or split the models over several bundles",
                    ports, most);
    return OK;
}

static int add_region(Layout *layout, int64_t bytes, Arena *arena) {
    PUSH(arena, &layout->region_bytes, bytes);
    return layout->region_bytes.count - 1;
}

static void lay_out_model(Layout *layout, int model, Arena *arena) {
    const Program *program = layout->program;
    int weights = add_region(layout, 0, arena);
    int arena_region =
        add_region(layout, schedule_arena_bytes(program, layout->schedule, model), arena);
    if (program->models.items[model].repetition.every > 1)
        layout->phase_regions[model] = add_region(layout, 0, arena);
    for (int slot = 0; slot < slot_count(program); slot++) {
        if (slot_model(program, slot) != model)
            continue;
        const Buffer *buffer = slot < program->buffers.count ? &program->buffers.items[slot] : NULL;
        if (!buffer || buffer->kind == BUFFER_ARENA) {
            layout->locations[slot] = (Location){arena_region, layout->schedule->offsets[slot]};
        } else if (buffer->kind == BUFFER_CONSTANT) {
            int64_t *end = &layout->region_bytes.items[weights];
            layout->locations[slot] = (Location){weights, *end};
            *end += round_up(buffer_bytes(buffer), CONSTANT_ALIGNMENT);
        } else {
            layout->locations[slot] =
                (Location){add_region(layout, buffer_bytes(buffer), arena), 0};
        }
    }
}

// A step has a counter for each band, and then one for each split tile. Each step starts a cache
// line, so that blocks which wait for different steps do not queue behind each other.
static void lay_out_control(Layout *layout, Arena *arena) {
    enum { LINE_BYTES = 128, COUNTERS_PER_LINE = LINE_BYTES / sizeof(unsigned) };
    const Program *program = layout->program;
    const Schedule *schedule = layout->schedule;
    int *firsts = layout->first_counters = NEW(arena, int, program->steps.count + 1);
    for (int step = 0; step < program->steps.count; step++) {
        TileGrid grid = tile_grid(&program->steps.items[step], &schedule->tilings[step]);
        int splits = schedule->tilings[step].splits;
        firsts[step + 1] =
            firsts[step] +
            (int)round_up(grid.bands + (splits > 1 ? grid.tasks / splits : 0), COUNTERS_PER_LINE);
    }
    int64_t *end = &layout->region_bytes.items[REGION_CONTROL];
    *end = (int64_t)sizeof(Control) + counter_count(layout) * (int64_t)sizeof(unsigned);
    for (int step = 0; step < program->steps.count; step++) {
        if (!schedule->tilings[step].is_flagged)
            continue;
        layout->locations[partials_slot(program, step)] = (Location){REGION_CONTROL, *end};
        *end +=
            round_up(tiling_partial_bytes(&program->steps.items[step], &schedule->tilings[step]),
                     LINE_BYTES);
    }
}

Layout layout_of(const Program *program, const Schedule *schedule, Arena *arena) {
    Layout layout = {program, schedule, .variant_numbers = NEW(arena, int, program->steps.count),
                     .formulas = classify_formulas(program, arena),
                     .locations = NEW(arena, Location, slot_count(program))};
    for (int step = 0; step < program->steps.count; step++)
        if (!is_grouped(&schedule->tilings[step]))
            layout.variant_numbers[step] =
                add_variant(&layout.variants, step_variant(program, schedule, step), arena);
    for (int i = 0; i < FIXED_REGION_COUNT; i++)
        add_region(&layout, 0, arena);
    for (int model = 0; model < program->models.count; model++)
        lay_out_model(&layout, model, arena);
    lay_out_control(&layout, arena);
    return layout;
}

size_t control_bytes(const Layout *layout) {
    return (size_t)layout->region_bytes.items[REGION_CONTROL];
}

uint64_t guarded_models(const Program *program) {
    uint64_t models = 0;
    FOR_EACH (const Model, model, program->models)
        if (is_counted(&model->repetition) || model->repetition.every > 1)
            models |= WEFT_MODEL(model - program->models.items);
    return models;
}

static bool follows_counted_step(const Program *program, Group group) {
    const Access *reads[MAX_READS];
    const Step *step = &program->steps.items[group.first_step];
    for (int i = 0, count = step_reads(step, reads); i < count; i++)
        FOR_EACH (const int, writer, buffer_of(program, reads[i])->writers)
            if (program->steps.items[*writer].count.buffer == step->count.buffer &&
                is_source(program, group.first_step, reads[i], *writer))
                return true;
    return false;
}

DeviceGuard describe_guard(const Layout *layout, int index) {
    const Program *program = layout->program;
    const Problem problem = tiled_problem(program, index, &layout->schedule->tilings[index]);
    const Step *step = problem.step;
    DeviceGuard guard = {.phase = step->phase, .phase_region = layout->phase_regions[step->model]};
    if (!is_present(&step->count))
        return guard;
    const Ints *writers = &buffer_of(program, &step->count)->writers;
    guard.count = (unsigned long long)layout->locations[step->count.buffer].offset_bytes;
    guard.region = (short)layout->locations[step->count.buffer].region;
    guard.counter = writers->count ? layout->first_counters[writers->items[0]] : -1;
    guard.follows_count = (short)(writers->count && !follows_counted_step(program, problem.group));
    guard.item_rows = (int)step->item_rows;
    guard.has_items_in_each_batch = step->has_items_in_each_batch;
    if (step->clears_absent_items)
        guard.cleared_bytes = (short)storage_bytes(buffer_of(program, &step->output)->storage);
    return guard;
}
