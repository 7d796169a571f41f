#include "ir/accuracy/measure.h"

#include <math.h>

#define SHARE_A_STEP_OFF 0.02

// Positions that span less are fractions of a picture or cells, and more are no picture's.
#define FEWEST_PIXELS 32.0
#define MOST_PIXELS 32768.0

// A result may be this many times as far from the reference as the worst of a few trials is. One
// element of many may be much farther than it was in those.
#define BEYOND_TRIALS 2.0
#define BEYOND_OWN_TRIALS 16.0

static double largest_size(const Tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0, count = shape_elements(&tensor->shape); i < count; i++)
        if (isfinite(tensor_element(tensor, i)))
            largest = fmax(largest, fabs(tensor_element(tensor, i)));
    return largest;
}

double largest_difference(const Tensor *a, const Tensor *b) {
    double largest = 0;
    for (int64_t i = 0, count = shape_elements(&a->shape); i < count; i++) {
        double difference = fabs(tensor_element(a, i) - tensor_element(b, i));
        largest = isfinite(difference) ? fmax(largest, difference) : largest;
    }
    return largest;
}

// The type holds every whole number up to this.
static double whole_limit(ElementType type) {
    return type == TYPE_F64   ? 0x1p53
           : type == TYPE_F32 ? 0x1p24
           : type == TYPE_F16 ? 0x1p11
                              : 0x1p8;
}

OutputKind output_kind(const Traits *traits, const Tensor *reference) {
    if (traits->least_step > 0 && reference->type != TYPE_BOOL)
        return OUTPUT_QUANTIZED;
    if (!type_is_float(reference->type))
        return OUTPUT_WHOLE;
    double largest = largest_size(reference);
    if (traits->is_whole && largest <= whole_limit(reference->type))
        return OUTPUT_WHOLE;
    bool has_grid = traits->grid_span >= FEWEST_PIXELS && traits->grid_span <= MOST_PIXELS;
    bool has_boxes = traits->is_boxes && largest >= FEWEST_PIXELS && largest <= MOST_PIXELS;
    return (has_grid || has_boxes) && type_bits(reference->type) >= 32 ? OUTPUT_COORDINATES
                                                                       : OUTPUT_VALUES;
}

static bool differs(const Tensor *result, const Tensor *answer, int64_t index) {
    if (!type_is_float(answer->type))
        return ((const int64_t *)result->data)[index] != ((const int64_t *)answer->data)[index];
    double a = tensor_element(result, index), b = tensor_element(answer, index);
    return a != b && !(isnan(a) && isnan(b));
}

// The worse of two findings stands.
static void add_finding(Verdict *verdict, double excess, const char *remark) {
    if (excess > verdict->excess || (!verdict->remark && excess > 1))
        verdict->remark = remark;
    verdict->excess = fmax(verdict->excess, excess);
}

static void measure_whole(const Tensor *result, const Tensor *answer, Arena *arena,
                          Verdict *verdict) {
    int64_t count = shape_elements(&answer->shape), different = 0;
    for (int64_t i = 0; i < count; i++)
        different += differs(result, answer, i);
    *verdict = (Verdict){.error = different ? (double)different / (double)count : 0};
    if (different)
        add_finding(
            verdict, 1 + (double)different,
            arena_printf(arena, "%ld of %ld whole numbers differ", (long)different, (long)count));
}

// Such as a column of labels beside boxes.
static void measure_whole_channels(const Tensor *result, const Tensor *answer, int axis,
                                   Arena *arena, Verdict *verdict) {
    const Shape *shape = &answer->shape;
    int64_t count = shape->dims[axis], stride = shape_span(shape, axis + 1, shape->rank);
    Arena scratch = {0};
    bool *has_fractions = NEW(&scratch, bool, count);
    int64_t *different = NEW(&scratch, int64_t, count);
    for (int64_t i = 0, elements = shape_elements(shape); i < elements; i++) {
        double value = tensor_element(answer, i);
        // Near the type's limit, any value is whole.
        has_fractions[i / stride % count] |=
            value != floor(value) || fabs(value) > whole_limit(answer->type) / 16;
        different[i / stride % count] += fabs(tensor_element(result, i) - value) > 0.5;
    }
    for (int64_t i = 0; i < count; i++)
        if (!has_fractions[i] && 1 + (double)different[i] > fmax(verdict->excess, 1))
            add_finding(verdict, 1 + (double)different[i],
                        arena_printf(arena,
                                     "channel %ld of axis %d holds whole numbers, and %ld differ",
                                     (long)i, axis, (long)different[i]));
    arena_free(&scratch);
}

// Among thousands of coordinates, some hardly move in a few trials by chance. Their neighbours
// have the same scale, and make a larger sample.
static double spread_around(const float *spreads, int64_t index, int64_t count) {
    return fmaxf(spreads[index],
                 fmaxf(spreads[index - (index > 0)], spreads[index + (index + 1 < count)]));
}

static void measure_pixels(const Tensor *result, const Tensor *answer, const Allowance *allowance,
                           Arena *arena, Verdict *verdict) {
    double worst = 0, worst_pixels = 0, worst_limit = 0;
    for (int64_t i = 0, count = shape_elements(&answer->shape); i < count; i++) {
        double value = tensor_element(answer, i), limit = BEYOND_TRIALS * allowance->pixels;
        if (allowance->spreads)
            limit = fmin(limit, BEYOND_OWN_TRIALS * spread_around(allowance->spreads, i, count));
        limit = fmax(limit, allowance->pixel_tolerance);
        double pixels = fabs(tensor_element(result, i) - value);
        if (fabs(value) <= MOST_PIXELS && pixels / limit > worst) {
            worst = pixels / limit;
            worst_pixels = pixels;
            worst_limit = limit;
        }
    }
    add_finding(verdict, worst,
                arena_printf(arena, "a coordinate is %.2g pixels off, and may be %.2g",
                             worst_pixels, worst_limit));
}

static void measure_steps(const Tensor *result, const Tensor *answer, const Traits *traits,
                          Arena *arena, Verdict *verdict) {
    int64_t count = shape_elements(&answer->shape), off = 0;
    double between_squares = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = tensor_element(answer, i),
               distance = fabs(tensor_element(result, i) - value);
        off += distance > traits->least_step / 2;
        between_squares += distance <= traits->least_step / 2 ? distance * distance : 0;
        squares += isfinite(value) ? value * value + traits->least_step * traits->least_step : 0;
    }
    double steps = round(largest_difference(result, answer) / traits->largest_step);
    // A result that lies between the steps was not quantised, or has the wrong scale.
    double between = between_squares > 0 ? sqrt(between_squares / squares) : 0;
    *verdict =
        (Verdict){.error = verdict->error, .excess = between / precision_tolerance(PRECISION_FP16)};
    if (off)
        add_finding(verdict, fmax(steps, (double)off / fmax(SHARE_A_STEP_OFF * (double)count, 1)),
                    arena_printf(arena, "%ld of %ld quantised values are off, by up to %.0f step%s",
                                 (long)off, (long)count, fmax(steps, 1), steps > 1 ? "s" : ""));
}

static void allow_cascade(const Tensor *result, const Tensor *answer, const Traits *traits,
                          const Allowance *allowance, double error, Arena *arena,
                          Verdict *verdict) {
    double reach = BEYOND_TRIALS * allowance->cascade_reach + traits->largest_step;
    double excess = fmax(error / (BEYOND_TRIALS * allowance->cascade),
                         largest_difference(result, answer) / reach);
    if (excess >= verdict->excess)
        return;
    verdict->excess = excess;
    verdict->remark = arena_printf(
        arena, "near ties in its quantisers move the reference itself by %.1e", allowance->cascade);
}

Verdict measure(const Tensor *result, const Tensor *answer, OutputKind kind, const Traits *traits,
                const Allowance *allowance, Arena *arena) {
    NormError norm = norm_error(result, answer, allowance->floor, arena);
    Verdict verdict = {.error = norm.error, .excess = norm.error / allowance->tolerance};
    if (norm.where)
        verdict.remark = arena_printf(arena, "worst in %s", norm.where);
    else if (norm.is_near_zero)
        verdict.remark = "near zero on this input, so try a real one too";

    if (isinf(norm.error))
        verdict.remark = "not finite, or never written";
    else if (kind == OUTPUT_WHOLE)
        measure_whole(result, answer, arena, &verdict);
    else if (kind == OUTPUT_QUANTIZED)
        measure_steps(result, answer, traits, arena, &verdict);
    else if (kind == OUTPUT_COORDINATES)
        measure_pixels(result, answer, allowance, arena, &verdict);

    int rank = answer->shape.rank;
    bool is_plain = kind == OUTPUT_VALUES || kind == OUTPUT_COORDINATES;
    for (int axis = 0; is_plain && traits->may_hold_whole && axis < rank; axis++)
        if (axis <= 1 || axis == rank - 1)
            measure_whole_channels(result, answer, axis, arena, &verdict);
    // A label is not nearly right, so a near tie has to explain each one.
    if (verdict.excess > 1 && allowance->cascade > 0 &&
        !(kind == OUTPUT_WHOLE && traits->is_chosen))
        allow_cascade(result, answer, traits, allowance, norm.error, arena, &verdict);
    verdict.kind = kind;
    verdict.is_chosen = traits->is_chosen;
    return verdict;
}
