// Fourier transforms, as products with a constant matrix, and the windows and filters around them.
#include "ir/graph/builder.h"
#include "ir/graph/elements.h"
#include "ir/operators/family.h"
#include "support/numbers.h"

#include <math.h>

enum { MOST_FACTORS = 1 << 26 };

typedef struct {
    int64_t length, inputs, outputs; // the last two count what is read and written along the axis
    int input_parts, output_parts;   // 1 for real numbers, and 2 for complex ones
    bool is_inverse;
} Transform;

// [input, part] by [output, part].
static Status build_factors(Builder *b, Transform t, int *out_factors) {
    Shape shape = {2, {t.inputs * t.input_parts, t.outputs * t.output_parts}};
    if (t.length < 1 || t.length > MOST_FACTORS || shape_elements(&shape) > MOST_FACTORS)
        return FAIL("its length must be from 1 to about 4000; cut the signal into frames");
    float *factors = NEW(b->scratch, float, shape_elements(&shape)), *next = factors;
    for (int64_t n = 0; n < t.inputs; n++) {
        // A real result's other half of the spectrum mirrors this one.
        bool is_mirrored = t.output_parts == 1 && n && 2 * n != t.length;
        double weight = t.is_inverse ? (1.0 + is_mirrored) / (double)t.length : 1;
        for (int part = 0; part < t.input_parts; part++)
            for (int64_t k = 0; k < t.outputs; k++) {
                double angle =
                    (t.is_inverse ? 2 : -2) * M_PI * (double)(n * k % t.length) / (double)t.length;
                *next++ = (float)(weight * (part ? -sin(angle) : cos(angle)));
                if (t.output_parts == 2)
                    *next++ = (float)(weight * (part ? cos(angle) : sin(angle)));
            }
    }
    *out_factors = build_constant(b, TYPE_F32, shape, factors);
    return OK;
}

// Of [..., input, part]. A spectrum spans many powers of ten, so it is worked out in fp32.
static Status build_transform(Builder *b, int signal, Transform t, int *out_spectrum) {
    int factors = NO_TENSOR;
    Shape shape = shape_of(b, signal);
    if (failed(b->status))
        return OK;
    TRY(build_factors(b, t, &factors));
    b->precision = PRECISION_FP32;
    int rows = build_reshape(b, build_slice(b, signal, shape.rank - 2, 0, t.inputs, 1),
                             (Shape){2, {-1, t.inputs * t.input_parts}});
    shape.dims[shape.rank - 2] = t.outputs;
    shape.dims[shape.rank - 1] = t.output_parts;
    *out_spectrum =
        build_reshape(b, APPLY("MatMul", rows, build_cast(b, factors, type_of(b, rows))), shape);
    return OK;
}

static Status count_parts(const Call *call, int *out_parts) {
    const Tensor *signal = call_input(call, 0);
    TRY(call_expect_rank(call, signal, 2, MAX_RANK));
    *out_parts = (int)signal->shape.dims[signal->shape.rank - 1];
    return *out_parts == 1 || *out_parts == 2
               ? OK
               : FAIL("the last axis of %s must hold 1 or 2 parts", call_describe(call, signal));
}

static Status expand_dft(Builder *b, const Call *call) {
    const Shape *shape = &call_input(call, 0)->shape;
    Transform t = {.output_parts = 2, .is_inverse = node_int(call->node, "inverse", 0)};
    bool is_onesided = node_int(call->node, "onesided", 0);
    double given_axis, length;
    int axis, last = shape->rank - 2, spectrum = NO_TENSOR;
    TRY(count_parts(call, &t.input_parts));
    TRY(call_scalar(call, 2, (double)node_int(call->node, "axis", call->node->opset < 20 ? 1 : -2),
                    &given_axis));
    TRY(resolve_axis(integer_from_float(given_axis), shape->rank, &axis));
    if (axis > last)
        return FAIL("its axis cannot be the last, which holds the parts");
    int64_t size = shape->dims[axis];
    bool is_real = t.is_inverse && is_onesided;
    TRY(call_scalar(call, 1, (double)(is_real ? 2 * (size - 1) : size), &length));
    t.length = min_i64(max_i64(integer_from_float(length), 0), MOST_FACTORS + 1);
    t.inputs = min_i64(size, is_real ? t.length / 2 + 1 : t.length);
    t.outputs = is_onesided && !is_real ? t.length / 2 + 1 : t.length;
    t.output_parts -= is_real;
    TRY(build_transform(b, build_move_axis(b, INPUT_AT(0), axis, last), t, &spectrum));
    build_output(b, 0, build_move_axis(b, spectrum, last, axis));
    return OK;
}

static Status expand_stft(Builder *b, const Call *call) {
    enum { SIGNAL, HOP, WINDOW, LENGTH };
    const Tensor *signal = call_input(call, SIGNAL), *window = call_input(call, WINDOW);
    Transform t = {.output_parts = 2};
    double hop, length;
    int spectrum = NO_TENSOR;
    TRY(call_expect_rank(call, signal, 3, 3));
    TRY(count_parts(call, &t.input_parts));
    TRY(call_scalar(call, HOP, 0, &hop));
    TRY(call_scalar(call, LENGTH,
                    (double)(window ? shape_elements(&window->shape) : signal->shape.dims[1]),
                    &length));
    t.length = t.inputs = integer_from_float(length);
    if (!(hop >= 1) || t.length < 1 || t.length > signal->shape.dims[1])
        return FAIL("its step must be at least 1, and a frame must fit %s",
                    call_describe(call, signal));
    t.outputs = node_int(call->node, "onesided", 1) ? t.length / 2 + 1 : t.length;
    int64_t step = integer_from_float(hop), frames = (signal->shape.dims[1] - t.length) / step + 1;
    b->precision = PRECISION_FP32;
    int places = APPLY("Add", APPLY("Mul", build_count(b, frames, 1), build_whole(b, step)),
                       build_count(b, t.length, 0));
    int framed = APPLY_WITH("Gather", "axis", 1, INPUT_AT(SIGNAL), places);
    if (window)
        framed =
            APPLY("Mul", framed, build_reshape(b, INPUT_AT(WINDOW), (Shape){2, {t.length, 1}}));
    TRY(build_transform(b, framed, t, &spectrum));
    build_output(b, 0, spectrum);
    return OK;
}

static void give_constant(Builder *b, const Call *call, Shape shape, const float *values) {
    build_output(b, 0,
                 APPLY_WITH("Cast", "to", node_int(call->node, "output_datatype", TYPE_F32),
                            build_constant(b, TYPE_F32, shape, values)));
}

static Status expand_window(Builder *b, const Call *call) {
    static const double HANN[] = {0.5, 0.5, 0}, BLACKMAN[] = {0.42, 0.5, 0.08};
    bool is_exact =
        call->node->opset < 29; // which rounded the coefficients, and made them attributes
    const double hamming[] = {node_float(call->node, "alpha", is_exact ? 25.0f / 46 : 0.54f),
                              node_float(call->node, "beta", is_exact ? 21.0f / 46 : 0.46f), 0};
    const double *terms = node_is(call->node, "HannWindow")      ? HANN
                          : node_is(call->node, "HammingWindow") ? hamming
                                                                 : BLACKMAN;
    double size;
    TRY(call_scalar(call, 0, 0, &size));
    if (!(size >= 1 && size <= 1 << 20))
        return FAIL("its size must be from 1 to 2^20");
    double period = fmax(size - !node_int(call->node, "periodic", 1), 1);
    float *values = NEW(b->scratch, float, (size_t)size);
    for (int i = 0; i < (int)size; i++)
        values[i] = (float)(terms[0] - terms[1] * cos(2 * M_PI * i / period) +
                            terms[2] * cos(4 * M_PI * i / period));
    give_constant(b, call, (Shape){1, {(int64_t)size}}, values);
    return OK;
}

static double to_mel(double hertz) {
    return 2595 * log10(1 + hertz / 700);
}

// Triangles whose corners are whole bins of the spectrum.
static Status expand_mel_weights(Builder *b, const Call *call) {
    enum { BANDS, LENGTH, RATE, LOWEST, HIGHEST, COUNT };
    double given[COUNT];
    for (int i = 0; i < COUNT; i++)
        TRY(call_scalar(call, i, 0, &given[i]));
    if (!(given[BANDS] >= 1 && given[LENGTH] >= 1 && given[BANDS] * given[LENGTH] <= 1 << 24 &&
          given[LOWEST] >= 0 && given[LOWEST] <= given[HIGHEST] &&
          2 * given[HIGHEST] <= given[RATE] && given[RATE] > 0 && isfinite(given[RATE])))
        return FAIL("its bands must lie between 0 and half the sample rate");
    int64_t bands = (int64_t)given[BANDS], bins = (int64_t)given[LENGTH] / 2 + 1;
    double low = to_mel(given[LOWEST]), step = (to_mel(given[HIGHEST]) - low) / (double)(bands + 2);
    float *weights = NEW(b->scratch, float, bins *bands);
    for (int64_t band = 0; band < bands; band++) {
        double corners[3];
        for (int i = 0; i < 3; i++)
            corners[i] =
                floor((given[LENGTH] + 1) * 700 *
                      (pow(10, (low + (double)(band + i) * step) / 2595) - 1) / given[RATE]);
        for (int64_t bin = (int64_t)corners[0]; bin <= (int64_t)corners[2] && bin < bins; bin++) {
            double from_peak = (double)bin - corners[1];
            weights[bin * bands + band] =
                (float)(from_peak ? 1 - from_peak / (corners[from_peak > 0 ? 2 : 0] - corners[1])
                                  : 1);
        }
    }
    give_constant(b, call, (Shape){2, {bins, bands}}, weights);
    return OK;
}

#define WINDOW(name, more)                                                                         \
    COMPOSITE(name, 1, 1, expand_window), .attributes = "output_datatype:int periodic:int" more,   \
                                          .constant_inputs = INPUT(0)

const Operator signal_operators[] = {
    {COMPOSITE("DFT", 1, 3, expand_dft), .attributes = "axis:int inverse:int onesided:int",
     .constant_inputs = INPUT(1) | INPUT(2), .needs_floats = true},
    {COMPOSITE("STFT", 2, 4, expand_stft), .attributes = "onesided:int",
     .constant_inputs = INPUT(1) | INPUT(3), .needs_floats = true},
    {WINDOW("HannWindow", "")},
    {WINDOW("HammingWindow", " alpha:float beta:float")},
    {WINDOW("BlackmanWindow", "")},
    {COMPOSITE("MelWeightMatrix", 5, 5, expand_mel_weights), .attributes = "output_datatype:int",
     .constant_inputs = INPUT(5) - 1},
    {0},
};
