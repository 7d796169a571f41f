// A step's weights and bias, laid out again as the libraries read them. The weights keep their
// bits, unless they are a quantised layer's in fp16, which take its scales.
#include "bench/cudnn/plan/planning.h"

#include "support/numbers.h"

#include <string.h>

static Image add_constant(CudnnPlan *plan, const Step *step, Image shape, void **out_data) {
    shape.pitch = shape.channels;
    shape.buffer =
        plan_add_buffer(plan, step, BUFFER_CONSTANT, shape.storage,
                        (int64_t)shape.images * shape.height * shape.width * shape.channels);
    *out_data = plan->glue.buffers.items[shape.buffer].data;
    return shape;
}

static const uint16_t *weights_of(const CudnnPlan *plan, const Step *step) {
    return plan->glue.buffers.items[step->weights.buffer].data;
}

float plan_scale_at(const CudnnPlan *plan, const Step *step, const Point *point) {
    const float *values = step->has_scales ? buffer_of(plan->source, &step->bias)->data : NULL;
    return values ? values[scale_place(step, point)] : 1;
}

Image plan_add_filter(CudnnPlan *plan, const Step *step, int parts, Storage storage) {
    int columns = (int)step->extent[COLUMN_AXIS], padded = (int)round_up(columns, LANES);
    int taps = step->window[0].taps * step->window[1].taps;
    int channels = tap_channels(step) / parts;
    void *data;
    Image filter = add_constant(plan, step,
                                (Image){.storage = storage,
                                        .images = (int)step->extent[GROUP_AXIS] * padded,
                                        .height = step->window[0].taps,
                                        .width = step->window[1].taps,
                                        .channels = channels},
                                &data);
    const uint16_t *weights = weights_of(plan, step);
    for (int output = 0; output < filter.images; output++) {
        Point point = {.at = {[GROUP_AXIS] = output / padded, [COLUMN_AXIS] = output % padded}};
        int first_channel = output % padded / (padded / parts) * channels;
        float scale = storage == STORAGE_F16 && output % padded < columns
                          ? plan_scale_at(plan, step, &point)
                          : 1;
        int64_t next = (int64_t)output * taps * channels;
        for (int tap = 0; output % padded < columns && tap < taps; tap++)
            for (int channel = 0; channel < channels; channel++)
                store_element(data, storage, next++,
                              scale * weight_at(step, weights, STORAGE_F16, &point, tap,
                                                first_channel + channel));
    }
    return filter;
}

static bool is_block_diagonal(const Step *step, const uint16_t *weights, int blocks) {
    int64_t columns = step->extent[COLUMN_AXIS];
    for (int64_t output = 0; output < step->extent[GROUP_AXIS] * columns; output++) {
        Point point = {.at = {[GROUP_AXIS] = output / columns, [COLUMN_AXIS] = output % columns}};
        for (int depth = 0; depth < step_depth(step); depth++) {
            int tap = depth / step->channels, channel = depth % step->channels;
            if (channel / (step->channels / blocks) != output % columns / (columns / blocks) &&
                weights[weight_place(step, &point, tap, channel)])
                return false;
        }
    }
    return true;
}

// Lowering packs narrow groups side by side, with zeros between them. This finds them again.
int count_diagonal_blocks(const CudnnPlan *plan, const Step *step) {
    if (step->kind != STEP_MATMUL || step->extent[COLUMN_AXIS] % LANES)
        return 1;
    int most = (int)common_divisor(step->channels, step->extent[COLUMN_AXIS]);
    for (int blocks = most; blocks > 1; blocks--)
        if (most % blocks == 0 && is_block_diagonal(step, weights_of(plan, step), blocks))
            return blocks;
    return 1;
}

Image plan_add_bias(CudnnPlan *plan, const Step *step, int channels, Storage storage) {
    void *data;
    Image bias = add_constant(plan, step, (Image){0, 0, storage, 1, 1, 1, channels, 0}, &data);
    if (step->bias.buffer == NO_BUFFER)
        return bias;
    const float *values = plan->glue.buffers.items[step->bias.buffer].data;
    for (int64_t i = 0; i < step->extent[GROUP_AXIS] * step->extent[COLUMN_AXIS]; i++)
        store_element(data, storage, i, values[i]);
    return bias;
}

Image plan_add_floats(CudnnPlan *plan, const Step *step, int channels, const float *values) {
    void *data;
    Image image = add_constant(plan, step, (Image){0, 0, STORAGE_F32, 1, 1, 1, channels, 0}, &data);
    memcpy(data, values, (size_t)channels * sizeof *values);
    return image;
}

Image plan_add_scalar(CudnnPlan *plan, const Step *step, float value) {
    return plan_add_floats(plan, step, 1, &value);
}
