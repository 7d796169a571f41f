#include "bench/cudnn/plan/step_value.h"

#include "support/numbers.h"

#include <math.h>

typedef struct {
    const Program *program;
    const Step *step;
    void *const *contents;
} Reader;

Point step_point(const Step *step, int64_t index) {
    Point point;
    for (int axis = COLUMN_AXIS; axis >= 0; axis--) {
        point.at[axis] = index % step->extent[axis];
        index /= step->extent[axis];
    }
    return point;
}

int64_t access_place(const Access *access, const Point *point) {
    int64_t place = access->offset;
    for (int axis = 0; axis < STEP_RANK; axis++)
        place += point->at[axis] * access->strides[axis];
    return place;
}

int64_t weight_place(const Step *step, const Point *point, int tap, int channel) {
    const int64_t *strides = step->weights.strides, *at = point->at;
    int64_t column = step->weights.offset + at[0] * strides[0] + at[1] * strides[1] +
                     at[COLUMN_AXIS] * strides[COLUMN_AXIS];
    if (step->kind == STEP_DEPTHWISE)
        return column + tap * strides[WIDTH_AXIS];
    int depth = tap * step->channels + channel;
    return column + depth / DEPTH_TILE * strides[WIDTH_AXIS] + depth % DEPTH_TILE;
}

float load_element(const void *data, Storage storage, int64_t place) {
    return storage == STORAGE_F16  ? half_to_float(((const uint16_t *)data)[place])
           : storage == STORAGE_I8 ? (float)((const int8_t *)data)[place]
                                   : ((const float *)data)[place];
}

void store_element(void *data, Storage storage, int64_t place, float value) {
    if (storage == STORAGE_F16)
        ((uint16_t *)data)[place] = half_from_float(value);
    else if (storage == STORAGE_I8)
        ((int8_t *)data)[place] = (int8_t)rintf(fminf(fmaxf(value, INT8_MIN), INT8_MAX));
    else
        ((float *)data)[place] = value;
}

int tap_channels(const Step *step) {
    return step->kind == STEP_MATMUL ? step->channels * operand_packing(step->operand_type) : 1;
}

float weight_at(const Step *step, const void *weights, Storage storage, const Point *point, int tap,
                int channel) {
    if (step->operand_type == OPERAND_I8)
        return load_element(weights, STORAGE_I8,
                            2 * weight_place(step, point, tap, channel / 2) + channel % 2);
    return load_element(weights, storage, weight_place(step, point, tap, channel));
}

static float load(const Reader *reader, const Access *access, int64_t place) {
    const Buffer *buffer = buffer_of(reader->program, access);
    return load_element(reader->contents[access->buffer], buffer->storage, place) -
           (float)buffer->zero_point;
}

static float load_or_zero(const Reader *reader, const Access *access, const Point *point) {
    return access->buffer == NO_BUFFER ? 0 : load(reader, access, access_place(access, point));
}

static Tap table_tap(const Reader *reader, int axis, int64_t coordinate, int tap) {
    const AxisTable *table = &reader->step->tables[axis];
    const Tap *taps = reader->contents[reader->step->taps.buffer];
    return taps[table->first_tap + coordinate * table->taps_each + tap];
}

static float lookup_at(const Reader *reader, Point point) {
    for (int axis = 0; axis < STEP_RANK; axis++) {
        if (reader->step->tables[axis].taps_each)
            point.at[axis] = table_tap(reader, axis, point.at[axis], 0).index;
        if (point.at[axis] < 0)
            return (float)reader->step->fill.real;
    }
    return load_or_zero(reader, &reader->step->input, &point);
}

static float resample_at(const Reader *reader, Point point) {
    const Step *step = reader->step;
    int across = step->tables[WIDTH_AXIS].taps_each;
    Point source = point;
    float sum = 0;
    for (int tap = 0, taps = (int)step_depth(step); tap < taps; tap++) {
        Tap y = table_tap(reader, HEIGHT_AXIS, point.at[HEIGHT_AXIS], tap / across);
        Tap x = table_tap(reader, WIDTH_AXIS, point.at[WIDTH_AXIS], tap % across);
        source.at[HEIGHT_AXIS] = y.index;
        source.at[WIDTH_AXIS] = x.index;
        sum += y.weight * x.weight * load_or_zero(reader, &step->input, &source);
    }
    return sum;
}

static double combine(Combiner combiner, double total, double value) {
    switch (combiner) {
    case COMBINE_SUM_OF_SQUARES: return total + value * value;
    case COMBINE_SUM_OF_EXPS: return total + exp(value);
    case COMBINE_MAX: return total > value || isnan(total) ? total : value;
    case COMBINE_MIN: return total < value || isnan(total) ? total : value;
    case COMBINE_PRODUCT: return total * value;
    default: return total + value;
    }
}

static double identity_of(Combiner combiner) {
    if (combiner == COMBINE_MAX || combiner == COMBINE_MIN)
        return combiner == COMBINE_MAX ? -INFINITY : INFINITY;
    return combiner == COMBINE_PRODUCT;
}

static float reduce_at(const Reader *reader, Point point) {
    const Step *step = reader->step;
    double total = identity_of(step->combiner),
           centre = load_or_zero(reader, &step->centre, &point);
    int64_t first = access_place(&step->input, &point);
    for (int64_t i = 0, depth = step_depth(step); i < depth; i++) {
        int64_t place = first, rest = i;
        for (int axis = REDUCE_RANK - 1; axis >= 0; axis--) {
            place += rest % step->reduce_extent[axis] * step->reduce_strides[axis];
            rest /= step->reduce_extent[axis];
        }
        total = combine(step->combiner, total, load(reader, &step->input, place) - centre);
    }
    return (float)(total * step->scale);
}

// Moves the point to the input pixel under a tap. False where that is padding.
static bool move_to_tap(const Step *step, int tap, Point *point, bool *out_is_in_mean) {
    const int taps[] = {tap / step->window[1].taps, tap % step->window[1].taps};
    bool is_inside = *out_is_in_mean = true;
    for (int axis = 0; axis < 2; axis++) {
        const StepWindow *window = &step->window[axis];
        int64_t *at = &point->at[HEIGHT_AXIS + axis];
        *at = *at * window->stride - window->pad_before + taps[axis] * window->dilation;
        is_inside &= *at >= 0 && *at < window->input_extent;
        *out_is_in_mean &= *at >= window->mean_first && *at < window->mean_end;
    }
    return is_inside;
}

static float pool_at(const Reader *reader, Point point) {
    const Step *step = reader->step;
    double total = identity_of(step->combiner);
    int counted = 0;
    for (int tap = 0, taps = (int)step_depth(step); tap < taps; tap++) {
        Point source = point;
        bool is_in_mean;
        if (move_to_tap(step, tap, &source, &is_in_mean))
            total = combine(step->combiner, total, load_or_zero(reader, &step->input, &source));
        counted += is_in_mean;
    }
    return (float)(step->combiner == COMBINE_MAX ? total : total / (double)max_i64(counted, 1));
}

static float convolve_at(const Reader *reader, Point point) {
    const Step *step = reader->step;
    // The bias of a product of bytes expects them unsigned, and with their zero point.
    int added = step->operand_type == OPERAND_I8
                    ? buffer_of(reader->program, &step->input)->zero_point + 128
                    : 0;
    double sum = 0;
    for (int tap = 0; tap < step->window[0].taps * step->window[1].taps; tap++) {
        Point source = point;
        bool is_in_mean, is_inside = move_to_tap(step, tap, &source, &is_in_mean);
        if (step->kind == STEP_MATMUL)
            source.at[COLUMN_AXIS] = 0;
        int64_t pixel = access_place(&step->input, &source);
        for (int channel = 0; (is_inside || added) && channel < tap_channels(step); channel++)
            sum += ((is_inside ? load(reader, &step->input, pixel + channel) : 0) + (float)added) *
                   weight_at(step, reader->contents[step->weights.buffer],
                             buffer_of(reader->program, &step->weights)->storage, &point, tap,
                             channel);
    }
    if (step->has_scales)
        sum *= load(reader, &step->bias, scale_place(step, &point));
    return (float)(sum + load_or_zero(reader, &step->bias, &point));
}

static float normalize_at(const Reader *reader, Point point) {
    const Step *step = reader->step;
    bool is_softmax = step->normalizer <= NORMALIZE_LOG_SOFTMAX;
    int64_t count = step->extent[COLUMN_AXIS];
    double own = load_or_zero(reader, &step->input, &point), centre = is_softmax ? own : 0, sum = 0;
    int64_t *column = &point.at[COLUMN_AXIS];
    for (*column = 0; step->normalizer != NORMALIZE_RMS && *column < count; ++*column) {
        double x = load_or_zero(reader, &step->input, &point);
        centre = is_softmax ? fmax(centre, x) : centre + x / (double)count;
    }
    for (*column = 0; *column < count; ++*column) {
        double x = load_or_zero(reader, &step->input, &point) - centre;
        sum += is_softmax ? exp(x) : x * x;
    }
    if (!is_softmax)
        return (float)((own - centre) / sqrt(sum / (double)count + step->epsilon));
    double logarithm = own - centre - log(sum);
    return (float)(step->normalizer == NORMALIZE_SOFTMAX ? exp(logarithm) : logarithm);
}

static float value_at(const Reader *reader, Point point) {
    switch (reader->step->kind) {
    case STEP_LOOKUP: return lookup_at(reader, point);
    case STEP_RESAMPLE: return resample_at(reader, point);
    case STEP_POOL: return pool_at(reader, point);
    case STEP_REDUCE: return reduce_at(reader, point);
    case STEP_NORMALIZE: return normalize_at(reader, point);
    case STEP_DEPTHWISE:
    case STEP_MATMUL: return convolve_at(reader, point);
    default: return load_or_zero(reader, &reader->step->input, &point);
    }
}

void step_values(const Program *program, const Step *step, void *const *contents,
                 const Point *points, int count, float *out_values) {
    Arena scratch = {0};
    Reader reader = {program, step, contents};
    const float *inputs[1 + MAX_OPERANDS];
    for (int input = 0; input <= step->operand_count; input++) {
        float *values = NEW(&scratch, float, count);
        for (int i = 0; i < count; i++)
            values[i] = input ? load_or_zero(&reader, &step->operands[input - 1], &points[i])
                              : value_at(&reader, points[i]);
        inputs[input] = values;
    }
    formula_evaluate(&step->formula, inputs, count, out_values);
    arena_free(&scratch);
}
