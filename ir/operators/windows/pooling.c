// MaxPool, AveragePool and LpPool. The global pools are reductions.
#include "ir/operators/windows/unpooling.h"
#include "ir/operators/windows/volumes.h"
#include "ir/operators/windows/window.h"
#include "support/numbers.h"

#include <math.h>

typedef struct {
    Window window;
    bool is_average;
    bool counts_padding; // in an average's divisor; what overhangs the padding never counts
} Pooling;

static Status decode_pooling(const Call *call, Pooling *out_pooling) {
    out_pooling->is_average = node_is(call->node, "AveragePool");
    out_pooling->counts_padding = node_int(call->node, "count_include_pad", 0) != 0;
    TRY(window_decode(call, NULL, &out_pooling->window));
    const WindowAxis *y = &out_pooling->window.y, *x = &out_pooling->window.x;
    if (max_i64(y->pad_before, y->pad_after) >= window_extent(y) ||
        max_i64(x->pad_before, x->pad_after) >= window_extent(x))
        return FAIL("its pads must be smaller than its window");
    return OK;
}

static Status infer_pooling(const Call *call) {
    Pooling pooling;
    TRY(call_expect_float(call, call_input(call, 0)));
    TRY(decode_pooling(call, &pooling));
    const int64_t *dims = call_input(call, 0)->shape.dims;
    call_output(call, 0)->shape = window_output_shape(&pooling.window, dims[0], dims[1]);
    return OK;
}

// One window along one axis: the taps that land in the input, and its factor of the divisor.
typedef struct {
    int64_t first, end; // positions in the input, a dilation apart
    int64_t divisor;
} Coverage;

static Coverage window_span(const WindowAxis *axis, int64_t output, bool counts_padding) {
    int64_t start = output * axis->stride - axis->pad_before, end = start + window_extent(axis);
    Coverage span = {start + round_up(max_i64(-start, 0), axis->dilation),
                     min_i64(end, axis->input), 0};
    int64_t counted = counts_padding ? min_i64(end, axis->input + axis->pad_after) - start
                                     : span.end - span.first;
    span.divisor = ceil_div(max_i64(counted, 1), axis->dilation);
    return span;
}

static double pool_window(const Pooling *pooling, const Tensor *input, int64_t plane, Coverage rows,
                          Coverage columns) {
    const WindowAxis *y = &pooling->window.y, *x = &pooling->window.x;
    double sum = 0, largest = -INFINITY;
    for (int64_t row = rows.first; row < rows.end; row += y->dilation) {
        for (int64_t column = columns.first; column < columns.end; column += x->dilation) {
            double value = tensor_element(input, (plane * y->input + row) * x->input + column);
            sum += value;
            largest = value > largest || isnan(value) ? value : largest;
        }
    }
    return pooling->is_average ? sum / (double)(rows.divisor * columns.divisor) : largest;
}

static double pooling_work(const Call *call) {
    Pooling pooling;
    status_free(decode_pooling(call, &pooling));
    const WindowAxis *y = &pooling.window.y, *x = &pooling.window.x;
    return output_elements(call) *
           (double)(1 + min_i64(y->kernel, y->input) * min_i64(x->kernel, x->input));
}

static Status run_pooling(const Call *call) {
    Pooling pooling;
    TRY(decode_pooling(call, &pooling));
    const WindowAxis *y = &pooling.window.y, *x = &pooling.window.x;
    const Tensor *input = call_input(call, 0);
    const Tensor *output = call_output(call, 0);
    int64_t planes = shape_span(&input->shape, 0, 2);
    Coverage *columns = NEW(call->scratch, Coverage, x->output);
    for (int64_t column = 0; column < x->output; column++)
        columns[column] = window_span(x, column, pooling.counts_padding);
    for (int64_t line = 0; line < planes * y->output; line++) {
        Coverage rows = window_span(y, line % y->output, pooling.counts_padding);
        for (int64_t column = 0; column < x->output; column++)
            tensor_set(output, line * x->output + column,
                       pool_window(&pooling, input, line / y->output, rows, columns[column]));
    }
    return OK;
}

static bool covers_input(const WindowAxis *axis) {
    return axis->output == 1 && axis->kernel == axis->input && axis->dilation == 1 &&
           !axis->pad_before;
}

static StepWindow pooling_window(const Pooling *pooling, const WindowAxis *axis) {
    StepWindow window = window_for_step(axis);
    if (pooling->counts_padding) {
        window.mean_first -= (int)axis->pad_before;
        window.mean_end += (int)axis->pad_after;
    }
    return window;
}

static Status lower_pooling(Lowering *lowering, const Call *call) {
    Pooling pooling;
    TRY(decode_pooling(call, &pooling));
    const WindowAxis *y = &pooling.window.y, *x = &pooling.window.x;
    View input = window_image(&pooling.window, lower_input_as_image(lowering, call));
    Result result = window_result(lowering, call, &pooling.window);
    Combiner combiner = pooling.is_average ? COMBINE_SUM : COMBINE_MAX;
    // A global pool in disguise has few outputs, so many threads must share each one.
    if (covers_input(y) && covers_input(x))
        add_reduce(
            lowering, result, input,
            &(Reducing){combiner, axes_range(2, 4),
                        .scale = pooling.is_average ? 1 / (double)(y->input * x->input) : 1});
    else
        add_pool(lowering, result, input,
                 (StepWindow[]){pooling_window(&pooling, y), pooling_window(&pooling, x)},
                 combiner);
    return OK;
}

static bool needs_other_pools(const Call *call) {
    const Tensor *input = call_input(call, 0);
    bool has_bytes = input->type == TYPE_U8 || input->type == TYPE_I8;
    return call_uses_optional_outputs(call)
               ? node_is(call->node, "MaxPool") && !is_over_volume(call) &&
                     call->node->outputs.count == 2
               : has_bytes || is_over_volume(call);
}

static Status expand_pooling(Builder *b, const Call *call) {
    ElementType type = call_input(call, 0)->type;
    if (call_uses_optional_outputs(call))
        return expand_pooling_with_indices(b, call);
    if (type_is_float(type))
        return expand_volume_pooling(b, call);
    int pooled = APPLY_LIKE(call->node->op->name, call->node, build_cast(b, INPUT_AT(0), TYPE_F32));
    build_output(b, 0, build_cast(b, pooled, type));
    return OK;
}

// With the padding spelt out, the mean of the powers is their sum over a fixed count.
static Status expand_lp_pooling(Builder *b, const Call *call) {
    if (is_over_volume(call))
        return expand_volume_pooling(b, call);
    Window window;
    TRY(window_decode(call, NULL, &window));
    double p = (double)node_int(call->node, "p", 2);
    if (p < 1)
        return FAIL("p must be at least 1");
    b->precision = PRECISION_FP32;
    int powers = APPLY("Pow", APPLY("Abs", INPUT_AT(0)), build_number(b, TYPE_F32, p));
    for (int i = 0; i < window.rank; i++) {
        const WindowAxis *axis = i + 1 < window.rank ? &window.y : &window.x;
        int64_t reach = (axis->output - 1) * axis->stride + window_extent(axis);
        powers = build_pad(b, powers, 2 + i, axis->pad_before,
                           reach - axis->input - axis->pad_before, 0);
    }
    Node like = {0};
    for (const char *const *name =
             (const char *const[]){"kernel_shape", "strides", "dilations", NULL};
         *name; name++)
        if (node_attribute(call->node, *name))
            PUSH(call->scratch, &like.attributes, *node_attribute(call->node, *name));
    int sums = APPLY("Mul", APPLY_LIKE("AveragePool", &like, powers),
                     build_number(b, TYPE_F32, (double)(window.y.kernel * window.x.kernel)));
    build_output(b, 0, APPLY("Pow", sums, build_number(b, TYPE_F32, 1 / p)));
    return OK;
}

// What an adaptive pool exports as when its input already has the size.
static bool takes_single_pixels(const Call *call) {
    Pooling pooling;
    Status status = decode_pooling(call, &pooling);
    const WindowAxis *y = &pooling.window.y, *x = &pooling.window.x;
    bool is_single = !failed(status) && y->kernel * x->kernel == 1 && y->stride * x->stride == 1;
    status_free(status);
    return is_single;
}

static bool takes_bytes(const Call *call) {
    return round_up(call_input(call, 0)->shape.dims[CHANNEL_AXIS], LANES) % VECTOR_BYTES == 0;
}

const Operator pooling_operators[] = {
    {.name = "MaxPool",
     .min_inputs = 1,
     .max_inputs = 1,
     .attributes = WINDOW_ATTRIBUTES " ceil_mode:int storage_order:int",
     .expand = expand_pooling,
     .expands = needs_other_pools,
     .takes_bytes = takes_bytes,
     .infer = infer_pooling,
     .reference = run_pooling,
     .work = pooling_work,
     .is_identity = takes_single_pixels,
     WINDOW_LOWERING(lower_pooling)},
    {.name = "AveragePool",
     .min_inputs = 1,
     .max_inputs = 1,
     .attributes = WINDOW_ATTRIBUTES " ceil_mode:int count_include_pad:int",
     .expand = expand_pooling,
     .expands = needs_other_pools,
     .needs_floats = true,
     .infer = infer_pooling,
     .reference = run_pooling,
     .work = pooling_work,
     .is_identity = takes_single_pixels,
     WINDOW_LOWERING(lower_pooling)},
    {COMPOSITE("LpPool", 1, 1, expand_lp_pooling),
     .attributes = WINDOW_ATTRIBUTES " ceil_mode:int p:int", .needs_floats = true},
    {0},
};
