// RoiAlign and DeformConv, which sample an image at places that are computed at run time.
#include "ir/graph/builder.h"
#include "ir/operators/windows/window.h"
#include "support/numbers.h"

#define REAL(value) build_real(b, value)

// Each is [region, bin, tap]. A sample has two taps.
typedef struct {
    int places, weights;
    int is_used; // by regions that choose their own number of samples; else NO_TENSOR
} Taps;

typedef struct {
    int64_t regions, ratio; // the second is 0 where it depends on the region
    double scale;
    bool is_aligned, is_mean;
} Pooling;

static int corner(Builder *b, const Call *call, const Pooling *p, int column) {
    int corners = build_cast(b, build_slice(b, INPUT_AT(1), 1, column, column + 1, 1), TYPE_F32);
    return build_reshape(
        b, APPLY("Sub", APPLY("Mul", corners, REAL(p->scale)), REAL(p->is_aligned ? 0.5 : 0)),
        (Shape){3, {p->regions, 1, 1}});
}

static int both_taps(Builder *b, int low, int high, const Shape *shape) {
    return APPLY_WITH("Concat", "axis", 2, build_expand(b, low, *shape),
                      build_expand(b, high, *shape));
}

// `column` is 0 for x and 1 for y. A region may need the samples of one and a half images, and a
// larger one fails the run by an index that is out of range.
static Taps taps_along(Builder *b, const Call *call, const Pooling *p, int column, int64_t bins) {
    int64_t extent = call_input(call, 0)->shape.dims[3 - column];
    Shape shape = {3, {p->regions, bins, p->ratio ? p->ratio : ceil_div(3 * extent, 2 * bins)}};
    int start = corner(b, call, p, column),
        size = APPLY("Sub", corner(b, call, p, column + 2), start);
    int bin = APPLY("Div", p->is_aligned ? size : APPLY("Max", size, REAL(1)), REAL((double)bins));
    int count = p->ratio ? REAL((double)p->ratio) : APPLY("Ceil", bin);
    int sample = build_cast(b, build_count(b, shape.dims[2], 0), TYPE_F32);
    int at = APPLY(
        "Add",
        APPLY("Add", start, APPLY("Mul", build_cast(b, build_count(b, bins, 1), TYPE_F32), bin)),
        APPLY("Div", APPLY("Mul", APPLY("Add", sample, REAL(0.5)), bin),
              APPLY("Max", count, REAL(1))));
    int is_used = APPLY("Less", sample, count), last = REAL((double)extent - 1);
    int counts = APPLY("And", APPLY("GreaterOrEqual", at, REAL(-1)),
                       APPLY("LessOrEqual", at, REAL((double)extent)));
    counts = APPLY("And", counts, is_used);
    at = APPLY("Where", counts, APPLY("Clip", at, REAL(0), last), REAL(0));
    int low = APPLY("Floor", at), rest = APPLY("Sub", at, low);
    int share =
        APPLY("Where", counts,
              p->is_mean ? APPLY("Reciprocal", APPLY("Max", count, REAL(1))) : REAL(1), REAL(0));
    int high = APPLY("Where", APPLY("Greater", count, REAL((double)shape.dims[2])),
                     REAL(MAX_TENSOR_ELEMENTS), APPLY("Min", APPLY("Add", low, REAL(1)), last));
    return (Taps){build_cast(b, both_taps(b, low, high, &shape), TYPE_I64),
                  both_taps(b, APPLY("Mul", APPLY("Sub", REAL(1), rest), share),
                            APPLY("Mul", rest, share), &shape),
                  p->ratio ? NO_TENSOR : both_taps(b, is_used, is_used, &shape)};
}

// To [region, bin of y, bin of x, tap, 1].
static int join_axes(Builder *b, const char *op, int y, int x) {
    Shape ys = shape_of(b, y), xs = shape_of(b, x);
    int pairs =
        APPLY(op, build_reshape(b, y, (Shape){5, {ys.dims[0], ys.dims[1], 1, ys.dims[2], 1}}),
              build_reshape(b, x, (Shape){5, {xs.dims[0], 1, xs.dims[1], 1, xs.dims[2]}}));
    return build_reshape(
        b, pairs, (Shape){5, {ys.dims[0], ys.dims[1], xs.dims[1], ys.dims[2] * xs.dims[2], 1}});
}

static Status decode_pooling(const Call *call, Pooling *out_pooling) {
    static const char *const modes[] = {"half_pixel", "output_half_pixel", NULL};
    int mode, combiner;
    TRY(call_choice(call, "coordinate_transformation_mode", modes, &mode));
    TRY(call_choice(call, "mode", (const char *const[]){"avg", "max", NULL}, &combiner));
    TRY(call_expect_float(call, call_input(call, 0)));
    TRY(call_expect_rank(call, call_input(call, 0), 4, 4));
    TRY(call_expect_rank(call, call_input(call, 2), 1, 1));
    *out_pooling =
        (Pooling){call_input(call, 2)->shape.dims[0], node_int(call->node, "sampling_ratio", 0),
                  node_float(call->node, "spatial_scale", 1),
                  .is_aligned = call->node->opset >= 16 && !mode, .is_mean = !combiner};
    int64_t height = node_int(call->node, "output_height", 1),
            width = node_int(call->node, "output_width", 1);
    if (out_pooling->ratio < 0 || height < 1 || width < 1 || out_pooling->ratio > 4096 ||
        height > 4096 || width > 4096)
        return FAIL("its output's sizes must be from 1 to 4096, and its sampling_ratio from 0");
    return call_expect_shape(call, call_input(call, 1), (Shape){2, {out_pooling->regions, 4}});
}

// As ONNX defines it, the mode max takes the largest weighted tap, and not the largest sample.
static Status expand_roi_align(Builder *b, const Call *call) {
    Pooling p = {0};
    TRY(decode_pooling(call, &p));
    const Shape *image = &call_input(call, 0)->shape;
    ElementType type = call_input(call, 0)->type;
    b->precision = PRECISION_FP32;
    Taps y = taps_along(b, call, &p, 1, node_int(call->node, "output_height", 1)),
         x = taps_along(b, call, &p, 0, node_int(call->node, "output_width", 1));
    int first_rows =
        APPLY("Mul",
              build_reshape(b, build_cast(b, INPUT_AT(2), TYPE_I64), (Shape){3, {p.regions, 1, 1}}),
              build_whole(b, image->dims[2]));
    int places = join_axes(
        b, "Add", APPLY("Mul", APPLY("Add", first_rows, y.places), build_whole(b, image->dims[3])),
        x.places);
    int weights = build_cast(b, join_axes(b, "Mul", y.weights, x.weights), type);
    Shape by_tap = shape_of(b, places);
    by_tap.rank = 4;

    b->precision = call->node->precision;
    int pixels =
        build_reshape(b, build_move_axis(b, INPUT_AT(0), 1, 3), (Shape){2, {-1, image->dims[1]}});
    int terms = APPLY("Mul", APPLY("Gather", pixels, build_reshape(b, places, by_tap)), weights);
    if (!p.is_mean && !p.ratio) // the first tap is used, unless the region has no samples
        terms = APPLY("Where", join_axes(b, "And", y.is_used, x.is_used), terms,
                      build_slice(b, terms, 3, 0, 1, 1));
    int pooled =
        build_reduce(b, p.is_mean ? "ReduceSum" : "ReduceMax", terms, axes_range(3, 4), false);
    build_output(b, 0, build_move_axis(b, pooled, 3, 1));
    return OK;
}

// Where each tap of each output lies along one axis, as [tap of y, tap of x, y, x, 1].
static int regular_places(Builder *b, const WindowAxis *axis, bool is_x) {
    int taps = APPLY("Mul", build_count(b, axis->kernel, 4 - is_x), build_whole(b, axis->dilation));
    int corners =
        APPLY("Mul", build_count(b, axis->output, 2 - is_x), build_whole(b, axis->stride));
    return build_cast(
        b, APPLY("Sub", APPLY("Add", taps, corners), build_whole(b, axis->pad_before)), TYPE_F32);
}

// Each tap's samples become channels, which a 1x1 convolution then mixes.
static Status expand_deformable(Builder *b, const Call *call) {
    enum { X, WEIGHTS, OFFSETS, BIAS, MASK };
    const Shape *image = &call_input(call, X)->shape, *kernel = &call_input(call, WEIGHTS)->shape;
    Window window;
    TRY(call_expect_rank(call, call_input(call, X), 4, 4));
    TRY(window_decode(call, call_input(call, WEIGHTS), &window));
    const WindowAxis *y = &window.y, *x = &window.x;
    int64_t batch = image->dims[0], groups = node_int(call->node, "offset_group", 1),
            taps = y->kernel * x->kernel, pixels = y->output * x->output;
    if (groups < 1 || image->dims[1] % groups)
        return FAIL("offset_group must divide the channels of its input");
    TRY(call_expect_shape(call, call_input(call, OFFSETS),
                          window_output_shape(&window, batch, 2 * groups * taps)));
    TRY(call_expect_shape(call, call_input(call, MASK),
                          window_output_shape(&window, batch, groups * taps)));

    b->precision = PRECISION_FP32;
    int offsets =
        build_reshape(b, build_cast(b, INPUT_AT(OFFSETS), TYPE_F32),
                      (Shape){6, {batch * groups, y->kernel, x->kernel, 2, y->output, x->output}});
    offsets = build_move_axis(b, offsets, 3, 5);
    int coordinates[2];
    for (int is_x = 0; is_x < 2; is_x++) {
        const WindowAxis *axis = is_x ? x : y;
        int at = APPLY("Add", build_slice(b, offsets, 5, is_x, is_x + 1, 1),
                       regular_places(b, axis, is_x));
        coordinates[!is_x] =
            APPLY("Sub", APPLY("Div", APPLY("Add", at, REAL(0.5)), REAL((double)axis->input / 2)),
                  REAL(1));
    }
    int grid = build_reshape(b, APPLY_WITH("Concat", "axis", 5, coordinates[0], coordinates[1]),
                             (Shape){4, {batch * groups, taps, pixels, 2}});

    b->precision = call->node->precision;
    int samples = APPLY(
        "GridSample",
        build_reshape(b, INPUT_AT(X), (Shape){4, {batch * groups, -1, y->input, x->input}}), grid);
    if (call_input(call, MASK))
        samples =
            APPLY("Mul", samples,
                  build_reshape(b, INPUT_AT(MASK), (Shape){4, {batch * groups, 1, taps, pixels}}));
    build_output(
        b, 0,
        APPLY_WITH("Conv", "group", node_int(call->node, "group", 1),
                   build_reshape(b, samples, window_output_shape(&window, batch, -1)),
                   build_reshape(b, INPUT_AT(WEIGHTS), (Shape){4, {kernel->dims[0], -1, 1, 1}}),
                   INPUT_AT(BIAS)));
    return OK;
}

const Operator region_operators[] = {
    {COMPOSITE("RoiAlign", 3, 3, expand_roi_align),
     .attributes = "coordinate_transformation_mode:string mode:string output_height:int "
                   "output_width:int sampling_ratio:int spatial_scale:float"},
    {COMPOSITE("DeformConv", 3, 5, expand_deformable), .needs_floats = true,
     .attributes =
         "kernel_shape:ints strides:ints dilations:ints pads:ints group:int offset_group:int"},
    {0},
};
