// TopK, NonMaxSuppression, NonZero and Compress. Each is made of an inner operator that chooses
// places, and of others that put those in ONNX's form.
#include "ir/operators/indices/selection.h"

#include "ir/graph/elements.h"
#include "ir/operators/family.h"
#include "support/numbers.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    double real;
    int64_t integer, place;
} Candidate;

// Ascending, with NaN last. Equal values keep their order.
static int compare_values(const Candidate *a, const Candidate *b) {
    if (isnan(a->real) || isnan(b->real))
        return !isnan(b->real) - !isnan(a->real);
    return (a->real > b->real || a->integer > b->integer) -
           (a->real < b->real || a->integer < b->integer);
}

static int compare_places(const Candidate *a, const Candidate *b) {
    return (a->place > b->place) - (a->place < b->place);
}

static int smallest_first(const void *a, const void *b) {
    return compare_values(a, b) ? compare_values(a, b) : compare_places(a, b);
}

static int largest_first(const void *a, const void *b) {
    return compare_values(a, b) ? compare_values(b, a) : compare_places(a, b);
}

static void sort_row(const Tensor *tensor, int64_t first, int64_t count, int64_t stride,
                     bool descends, Candidate *out_sorted) {
    for (int64_t i = 0; i < count; i++) {
        out_sorted[i] = (Candidate){.place = i};
        if (type_is_float(tensor->type))
            out_sorted[i].real = tensor_element(tensor, first + i * stride);
        else // with its top bit turned, a uint64 sorts as an int64 does
            out_sorted[i].integer = ((const int64_t *)tensor->data)[first + i * stride] ^
                                    (tensor->type == TYPE_U64 ? INT64_MIN : 0);
    }
    qsort(out_sorted, (size_t)count, sizeof *out_sorted, descends ? largest_first : smallest_first);
}

static int axis_of(const Call *call) {
    return (int)node_int(call->node, "axis", 0);
}

static Status infer_rank(const Call *call) {
    Tensor *output = call_output(call, 0);
    output->type = TYPE_I64;
    output->shape = call_input(call, 0)->shape;
    output->shape.dims[axis_of(call)] = node_int(call->node, "count", 0);
    return OK;
}

static double sorting_work(const Tensor *tensor, int axis) {
    return (double)shape_elements(&tensor->shape) * log2((double)tensor->shape.dims[axis] + 1);
}

static double rank_work(const Call *call) {
    return sorting_work(call_input(call, 0), axis_of(call));
}

static Status run_rank(const Call *call) {
    const Tensor *input = call_input(call, 0);
    int axis = axis_of(call);
    int64_t count = input->shape.dims[axis], kept = call_output(call, 0)->shape.dims[axis];
    int64_t inner = shape_span(&input->shape, axis + 1, input->shape.rank),
            *places = call_output(call, 0)->data;
    Candidate *sorted = NEW(call->scratch, Candidate, count);
    for (int64_t row = 0; row < shape_span(&input->shape, 0, axis) * inner; row++) {
        sort_row(input, row / inner * count * inner + row % inner, count, inner,
                 node_int(call->node, "largest", 1), sorted);
        for (int64_t i = 0; i < kept; i++)
            places[(row / inner * kept + i) * inner + row % inner] = sorted[i].place;
    }
    return OK;
}

static Status lower_rank(Lowering *lowering, const Call *call) {
    if (call_input(call, 0)->type == TYPE_U32)
        return FAIL("is not supported on uint32 at run time; cast its input to int64");
    Result result = result_new(lowering);
    result_to_output(lowering, &result, call, axis_of(call));
    add_rank_order(lowering, result, lower_input(lowering, call, 0), axis_of(call),
                   node_int(call->node, "largest", 1) ? COMBINE_MAX : COMBINE_MIN,
                   call_input(call, 0)->type == TYPE_BOOL);
    return OK;
}

static Status expand_top_k(Builder *b, const Call *call) {
    const Tensor *input = call_input(call, 0);
    int axis;
    IntList k;
    TRY(call_axis(call, -1, input->shape.rank, &axis));
    TRY(call_ints(call, "k", 1, &k));
    if (k.count != 1 || k.items[0] < 0 || k.items[0] > input->shape.dims[axis])
        return FAIL("k must be one number, and no more than axis %d of %s holds", axis,
                    call_describe(call, input));
    Node like = build_attribute(b, "axis", axis);
    node_set_ints(b->graph->arena, &like, "count", k.items, 1);
    node_set_ints(b->graph->arena, &like, "largest", &(int64_t){node_int(call->node, "largest", 1)},
                  1);
    b->precision = PRECISION_FP32; // in fp16, close scores would tie
    int places = APPLY_LIKE("RankOrder", &like, INPUT_AT(0));
    build_output(b, 0, APPLY_WITH("GatherElements", "axis", axis, INPUT_AT(0), places));
    build_output(b, 1, places);
    return OK;
}

static Status infer_suppress(const Call *call) {
    Tensor *output = call_output(call, 0);
    output->type = TYPE_I64;
    output->shape = call_input(call, 1)->shape;
    output->shape.dims[2] = 1 + node_int(call->node, "count", 0);
    return OK;
}

typedef struct {
    float low[2], high[2];
} Box;

// From two opposite corners, in either order.
static Box box_of(const float *corners) {
    return (Box){{fminf(corners[0], corners[2]), fminf(corners[1], corners[3])},
                 {fmaxf(corners[0], corners[2]), fmaxf(corners[1], corners[3])}};
}

static bool overlaps(const Box *a, const Box *b, float limit) {
    if (!((a->low[0] < b->high[0]) & (b->low[0] < a->high[0]) & (a->low[1] < b->high[1]) &
          (b->low[1] < a->high[1]))) // most pairs end here, at one branch
        return false;
    float common = 1, area_a = 1, area_b = 1;
    for (int i = 0; i < 2; i++) {
        common *= (a->high[i] < b->high[i] ? a->high[i] : b->high[i]) -
                  (a->low[i] > b->low[i] ? a->low[i] : b->low[i]);
        area_a *= a->high[i] - a->low[i];
        area_b *= b->high[i] - b->low[i];
    }
    return common > 0 && common / (area_a + area_b - common) > limit;
}

// At worst, every box is compared with all that are kept.
static double suppress_work(const Call *call) {
    const Tensor *scores = call_input(call, 1);
    return sorting_work(scores, 2) + output_elements(call) * (double)scores->shape.dims[2];
}

static Status run_suppress(const Call *call) {
    const Tensor *scores = call_input(call, 1), *output = call_output(call, 0);
    int64_t classes = scores->shape.dims[1], count = scores->shape.dims[2],
            most = output->shape.dims[2] - 1;
    float overlap_limit = node_float(call->node, "overlap", 0),
          score_limit = node_float(call->node, "score", 0);
    Candidate *sorted = NEW(call->scratch, Candidate, count);
    Box *chosen = NEW(call->scratch, Box, most);
    for (int64_t row = 0; row < scores->shape.dims[0] * classes; row++) {
        const float *boxes = (const float *)call_input(call, 0)->data + row / classes * count * 4;
        int64_t *kept = (int64_t *)output->data + row * (1 + most) + 1, found = 0;
        sort_row(scores, row * count, count, 1, true, sorted);
        for (int64_t i = 0; i < count && found < most && !(sorted[i].real <= score_limit); i++) {
            if (isnan(sorted[i].real)) // it passes no threshold
                continue;
            int64_t other = 0;
            chosen[found] = box_of(boxes + sorted[i].place * 4);
            while (other < found && !overlaps(&chosen[other], &chosen[found], overlap_limit))
                other++;
            if (other == found)
                kept[found++] = sorted[i].place;
        }
        kept[-1] = found;
        while (found < most)
            kept[found++] = -1;
    }
    return OK;
}

static Status lower_suppress(Lowering *lowering, const Call *call) {
    if (call_input(call, 1)->shape.dims[2] > MOST_SUPPRESSED_BOXES)
        return FAIL("it has more than %d boxes; keep the best with TopK first",
                    MOST_SUPPRESSED_BOXES);
    Result result = result_new(lowering);
    result_to_output(lowering, &result, call, 2);
    add_suppress(lowering, result, lower_input(lowering, call, 0), lower_input(lowering, call, 1),
                 node_float(call->node, "overlap", 0), node_float(call->node, "score", 0));
    return OK;
}

Kept build_suppress(Builder *b, int boxes, int scores, int64_t count, float overlap_limit,
                    float score_limit) {
    Node like = build_attribute(b, "count", count);
    node_set_float(b->graph->arena, &like, "overlap", overlap_limit);
    node_set_float(b->graph->arena, &like, "score", score_limit);
    Shape lists = shape_of(b, scores);
    lists.dims[2] = 1;
    int rows = count ? APPLY_LIKE("Suppress", &like, boxes, scores)
                     : build_expand(b, build_whole(b, 0), lists);
    return (Kept){build_slice(b, rows, 2, 1, 1 + count, 1), build_slice(b, rows, 2, 0, 1, 1)};
}

int corners_from_centres(Builder *b, int boxes) {
    int centres = build_slice(b, boxes, 2, 0, 2, 1);
    int reach = APPLY("Mul", build_slice(b, boxes, 2, 2, 4, 1), build_number(b, TYPE_F32, 0.5));
    return APPLY_WITH("Concat", "axis", 2, APPLY("Sub", centres, reach),
                      APPLY("Add", centres, reach));
}

// A stable sort moves the -1 that end each list to the end of them all.
static void join_lists(Builder *b, Kept kept, int64_t batch, int64_t classes, int64_t most) {
    int64_t rows = batch * classes * most;
    int zero = build_number(b, TYPE_I64, 0), none = build_number(b, TYPE_I64, -1);
    int box = build_reshape(b, kept.places, (Shape){2, {rows, 1}}), place = build_count(b, rows, 1);
    int total = build_reshape(b, kept.counts, (Shape){1, {batch * classes}});
    if (batch * classes != 1) {
        int is_real = APPLY("GreaterOrEqual", kept.places, zero);
        total = build_reduce(b, "ReduceSum", total, axes_range(0, 1), true);
        place = APPLY_WITH("RankOrder", "count", rows, build_reshape(b, is_real, shape_of(b, box)));
        box = APPLY("GatherElements", box, place);
    }
    build_output(b, 1, total);
    int list = APPLY("Div", place, build_list(b, &most, 1)), per_batch = build_list(b, &classes, 1);
    int columns[] = {APPLY("Div", list, per_batch), APPLY("Mod", list, per_batch)};
    for (int i = 0; i < COUNT_OF(columns); i++)
        columns[i] = APPLY("Where", APPLY("Less", box, zero), none, columns[i]);
    build_output(b, 0, APPLY_WITH("Concat", "axis", 1, columns[0], columns[1], box));
}

// The result has a row for every box that could be kept. A second output counts the real ones, and
// the rest are -1.
static Status expand_suppression(Builder *b, const Call *call) {
    const Tensor *scores = call_input(call, 1);
    const Shape shape = scores->shape;
    const int64_t *dims = shape.dims;
    double most, overlap_limit, score_limit;
    TRY(call_expect_rank(call, scores, 3, 3));
    TRY(call_expect_shape(call, call_input(call, 0), (Shape){3, {dims[0], dims[2], 4}}));
    TRY(call_scalar(call, 2, 0, &most));
    TRY(call_scalar(call, 3, 0, &overlap_limit));
    TRY(call_scalar(call, 4, -INFINITY, &score_limit));
    int64_t count = min_i64(max_i64(integer_from_float(most), 0), dims[2]);
    b->precision = PRECISION_FP32;
    int boxes = node_int(call->node, "center_point_box", 0) ? corners_from_centres(b, INPUT_AT(0))
                                                            : INPUT_AT(0);
    if (type_of(b, boxes) == TYPE_F64 || type_of(b, INPUT_AT(1)) == TYPE_F64)
        return FAIL("ONNX defines it on float32; cast its inputs to that");
    join_lists(
        b, build_suppress(b, boxes, INPUT_AT(1), count, (float)overlap_limit, (float)score_limit),
        dims[0], dims[1], count);
    return OK;
}

// The places of the elements that are not zero, in order. Where those are not known at compile
// time, the other places follow them, and the second output counts the real ones.
static int true_places(Builder *b, int tensor) {
    int is_true = build_cast(b, build_reshape(b, tensor, (Shape){1, {-1}}), TYPE_BOOL);
    int count =
        build_reduce(b, "ReduceSum", build_cast(b, is_true, TYPE_I64), axes_range(0, 1), true);
    if (failed(b->status))
        return NO_TENSOR;
    const Tensor *known = &b->graph->tensors.items[count];
    int64_t room = known->data ? *(const int64_t *)known->data : shape_of(b, is_true).dims[0];
    build_output(b, 1, count);
    return APPLY_WITH("RankOrder", "count", room, is_true);
}

static Status expand_non_zero(Builder *b, const Call *call) {
    const Shape *shape = &call_input(call, 0)->shape;
    TRY(call_expect_rank(call, call_input(call, 0), 1, MAX_RANK));
    int places = build_reshape(b, true_places(b, INPUT_AT(0)), (Shape){2, {1, -1}}), rows[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t stride = shape_span(shape, axis + 1, shape->rank);
        rows[axis] = stride > 1 ? APPLY("Div", places, build_whole(b, stride)) : places;
        if (axis)
            rows[axis] = APPLY("Mod", rows[axis], build_whole(b, shape->dims[axis]));
    }
    build_output(
        b, 0, build_node(b, "Concat", (Node[]){build_attribute(b, "axis", 0)}, rows, shape->rank));
    return OK;
}

static Status expand_compress(Builder *b, const Call *call) {
    int axis = 0, data = INPUT_AT(0);
    TRY(call_expect_rank(call, call_input(call, 1), 1, 1));
    if (node_attribute(call->node, "axis"))
        TRY(call_axis(call, 0, call_input(call, 0)->shape.rank, &axis));
    else
        data = build_reshape(b, data, (Shape){1, {-1}});
    int chosen = build_slice(b, INPUT_AT(1), 0, 0, shape_of(b, data).dims[axis], 1);
    build_output(b, 0, APPLY_WITH("Gather", "axis", axis, data, true_places(b, chosen)));
    return OK;
}

const Operator selection_operators[] = {
    {COMPOSITE("TopK", 1, 2, expand_top_k), .attributes = "axis:int k:int largest:int sorted:int",
     .constant_inputs = INPUT(1)},
    {COMPOSITE("NonMaxSuppression", 2, 5, expand_suppression), .attributes = "center_point_box:int",
     .constant_inputs = INPUT(2) | INPUT(3) | INPUT(4), .needs_floats = true},
    {COMPOSITE("NonZero", 1, 1, expand_non_zero)},
    {COMPOSITE("Compress", 2, 2, expand_compress), .attributes = "axis:int"},
    {0},
};

const Operator inner_selection_operators[] = {
    {.name = "RankOrder",
     .min_inputs = 1,
     .max_inputs = 1,
     .attributes = "axis:int count:int largest:int",
     .infer = infer_rank,
     .reference = run_rank,
     .work = rank_work,
     .lower = lower_rank,
     .takes_epilogue = true},
    {.name = "Suppress",
     .min_inputs = 2,
     .max_inputs = 2,
     .attributes = "count:int overlap:float score:float",
     .infer = infer_suppress,
     .reference = run_suppress,
     .work = suppress_work,
     .lower = lower_suppress,
     .takes_epilogue = true},
    {0},
};
