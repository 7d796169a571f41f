#include "codegen/tables/describe.h"

#include "codegen/formulas/formulas.h"
#include "tiles/parts/fast_path.h"

#include <string.h>

_Static_assert(FORMULA_CONSTANTS <= (int)GROUP_CONSTANTS, "a step has room");

static int element_bytes(const Program *program, const Access *access) {
    return storage_bytes(program->buffers.items[access->buffer].storage);
}

// The types after int32 move an element at a time, but for these two kinds of byte. The device
// reads a signed one as an unsigned one with its top bit flipped.
static int access_flags(const Program *program, const Access *access) {
    Storage storage = program->buffers.items[access->buffer].storage;
    int flags = storage >= STORAGE_I32 ? (int)storage << ACCESS_STORAGE_SHIFT : 0;
    if (storage == STORAGE_QUANTIZED || storage == STORAGE_I8)
        return flags | access->is_vector * ACCESS_IS_BYTE_VECTOR |
               (buffer_of(program, access)->zero_point + 128 * (storage == STORAGE_I8))
                   << ACCESS_ZERO_POINT_SHIFT;
    if (storage > STORAGE_I32)
        return flags;
    return flags | (storage == STORAGE_F16 ? 0 : ACCESS_IS_F32) |
           (access->is_vector ? ACCESS_IS_VECTOR : 0);
}

static DeviceAccess device_access(const Program *program, const Location *locations,
                                  const Step *step, const Access *access) {
    if (access->buffer == NO_BUFFER)
        return (DeviceAccess){0};
    Location location = locations[access->buffer];
    int size = element_bytes(program, access);
    DeviceAccess device = {.address =
                               (unsigned long long)(location.offset_bytes + access->offset * size),
                           .region = location.region,
                           .flags = access_flags(program, access),
                           .walk_stride = (int)(access->walks[0].stride * size),
                           .row_pitch = (int)(access_row_pitch(step, access) * size)};
    for (int axis = 0; axis < STEP_RANK; axis++)
        device.strides[axis] = (int)(access->strides[axis] * size);
    return device;
}

static void describe_accesses(const Program *program, const Location *locations, int index,
                              DeviceStep *device) {
    const Step *step = &program->steps.items[index];
    device->input = device_access(program, locations, step, &step->input);
    // The roles from `weights` on share one place, and those from `bias` on another.
    for (int role = READ_weights; role < READ_mask; role++)
        if (is_present(&step->reads[role]))
            *(role < READ_bias ? &device->weights : &device->bias) =
                device_access(program, locations, step, &step->reads[role]);
    device->operands[MASK_OPERAND] = device_access(program, locations, step, &step->mask);
    device->output = device_access(program, locations, step, &step->output);
    for (int i = 0; i < step->operand_count; i++)
        device->operands[i] = device_access(program, locations, step, &step->operands[i]);
    Location partials = locations[partials_slot(program, index)];
    device->partials = (DeviceAccess){.address = (unsigned long long)partials.offset_bytes,
                                      .region = partials.region};
    device->weights_are_constant = step_weight_bytes(program, step) > 0;
}

static void describe_tiling(const Step *step, const Tiling *tiling, DeviceStep *device) {
    device->tile_rows = tiling->tile.rows;
    device->tile_vectors = tiling->tile.columns / LANES;
    device->by_tile_vectors = divisor_for(device->tile_vectors);
    device->splits = tiling->splits;
    device->partials.row_pitch = (int)tiling_split_bytes(step, tiling);
    device->split_depth = (int)tiling_split_depth(step, tiling);
    device->staged_planes = 1;
    device->staged_pitch = tiling->tile.columns;
}

static void describe_reduction(const Program *program, const Step *step, DeviceStep *device) {
    device->has_centre = is_present(&step->centre);
    for (int i = 0; i < REDUCE_RANK; i++) {
        device->reduction.extent[i] = (int)step->reduce_extent[i];
        device->reduction.strides[i] =
            (int)(step->reduce_strides[i] * element_bytes(program, &step->input));
        device->reduction.by_extent[i] = divisor_for(step->reduce_extent[i]);
    }
}

// These share their places with fields that other kinds of step have.
static void describe_kind(const Program *program, const Step *step, DeviceStep *device) {
    switch (step->kind) {
    case STEP_REDUCE: describe_reduction(program, step, device); break;
    case STEP_GATHER: device->walk_extent = (int)step->input.walks[0].extent; break;
    case STEP_SCATTER: device->indexed_axis = step->indexed_axis; break;
    case STEP_LOOKUP:
    case STEP_RESAMPLE: memcpy(device->tables, step->tables, sizeof device->tables); break;
    default: break;
    }
}

int step_traits(const Program *program, const Step *step, const Tiling *tiling,
                const Variant *variant) {
    const Buffer *output = buffer_of(program, &step->output);
    int merge = tiling->is_flagged ? TRAIT_IS_FLAGGED : tiling->splits > 1 ? TRAIT_IS_FENCED : 0;
    bool adds_bytes =
        step->operand_count && buffer_of(program, &step->operands[0])->storage == STORAGE_QUANTIZED;
    return variant->traits | merge | step->has_scales * TRAIT_HAS_SCALES |
           (output->storage == STORAGE_QUANTIZED ? TRAIT_STORES_BYTES : TRAIT_STORES_FLOATS) |
           (adds_bytes            ? TRAIT_ADDS_BYTES
            : step->operand_count ? TRAIT_ADDS_FLOATS
                                  : 0) |
           (!variant->value && stores_planes(step, tiling)) * TRAIT_STORES_PLANES |
           is_present(&step->count) * TRAIT_IS_COUNTED | step->checks_input * TRAIT_CHECKS_INPUT |
           (output->kind == BUFFER_OUTPUT && output->storage == STORAGE_F16) * TRAIT_MAY_OVERFLOW;
}

// The fill is a lane of the input's kind.
static void describe_numbers(const Program *program, const Step *step, DeviceStep *device) {
    Storage storage = program->buffers.items[step->input.buffer].storage;
    bool is_integer = storage_holds_integers(storage);
    // A narrow integer's lane is a float.
    double real = step->fill.integer ? (double)step->fill.integer : step->fill.real;
    if (step->has_64_bit_lanes) {
        device->doubles.scale = step->scale;
        memcpy(&device->doubles.fill, is_integer ? (const void *)&step->fill.integer : &real, 8);
        return;
    }
    device->fill = (float)real;
    if (is_integer)
        memcpy(&device->fill, &step->fill.integer, sizeof device->fill);
    list_formula_constants(&step->formula, device->constants);
}

// All that does not depend on a tiling.
static DeviceStep describe_work(const Program *program, int index, const Location *locations,
                                const int *formula_numbers) {
    const Step *step = &program->steps.items[index];
    DeviceStep device = {.kind = step->kind,
                         .formula = formula_numbers ? formula_numbers[index] : 0,
                         .operand_count = step->operand_count,
                         .stored_columns = (int)step_stored_columns(step),
                         .depth = (int)step_depth(step),
                         .window = {step->window[0], step->window[1]},
                         .channels = step->channels,
                         .by_channels = divisor_for(step->channels),
                         .by_taps_x = divisor_for(step->window[1].taps),
                         .combiner = step->combiner,
                         .scale = (float)step->scale};
    describe_accesses(program, locations, index, &device);
    describe_kind(program, step, &device);
    describe_numbers(program, step, &device);
    for (int axis = 0; axis < STEP_RANK; axis++)
        device.extent[axis] = (int)step->extent[axis];
    for (int axis = 0; axis < COLUMN_AXIS; axis++)
        device.by_extent[axis] = divisor_for(step->extent[axis]);
    return device;
}

DeviceStep describe_step(const Program *program, const StepChoice *choice,
                         const Location *locations, const int *formula_numbers) {
    const Tiling *tiling = &choice->tiling;
    if (is_grouped(tiling))
        return (DeviceStep){0};
    Problem problem = tiled_problem(program, choice->step, tiling);
    DeviceStep steps[MOST_GROUP_STEPS];
    for (int i = 0; i <= tiling->earlier_steps; i++)
        steps[i] = describe_work(program, problem.group.first_step + i, locations, formula_numbers);
    DeviceStep device = steps[tiling->earlier_steps];
    for (int back = 1; back <= tiling->earlier_steps; back++) {
        const DeviceStep *earlier = &steps[tiling->earlier_steps - back];
        device.formulas[back] = earlier->formula;
        memcpy(&device.constants[FIRST_CONSTANT(back)], earlier->constants,
               LAYER_CONSTANTS * sizeof(float));
    }
    Variant variant = tiling_variant(&problem, tiling, choice->shape);
    device.epilogue = (short)variant.epilogue;
    device.traits = (short)step_traits(program, problem.step, tiling, &variant);
    device.prefetches_weights = device.weights_are_constant && !tiling->is_streamed;
    describe_tiling(problem.step, tiling, &device);
    if (tiling->method->describe)
        tiling->method->describe(&problem, tiling, &device);
    if (tiling->method->describe_group)
        tiling->method->describe_group(&problem, tiling, choice->shape, steps, &device);
    return device;
}
