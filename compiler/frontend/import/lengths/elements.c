// The operators that read elements, where a length depends on the data.
#include "compiler/frontend/import/lengths/rules.h"

#include "ir/accuracy/traits.h"
#include "support/numbers.h"

#include <math.h>

static Shape shape_at(const Site *site, int input) {
    return shape_of(site->b, input_at(site, input));
}

static int axis_of(const Site *site, int64_t fallback) {
    int64_t axis = node_int(site->node, "axis", fallback), rank = shape_at(site, 0).rank;
    return axis < -rank || axis >= rank ? NO_AXIS : (int)(axis < 0 ? axis + rank : axis);
}

static bool has_other_lengths(const Site *site, int first) {
    for (int i = first; i < site->node->inputs.count; i++)
        if (length_at(site, i).is_open)
            return true;
    return false;
}

// The inputs have one length, since a valid run has. Where one has a fixed size, so has the result.
static bool share_length(Site *site, int rank, int joined_axis) {
    Length *result = &site->result;
    int64_t room = INT64_MAX, fixed = 0;
    for (int i = 0; i < site->node->inputs.count; i++) {
        Length own = length_at(site, i);
        if (!own.is_open)
            continue;
        room = min_i64(room, shape_at(site, i).dims[own.axis]);
        own.axis += rank - shape_at(site, i).rank;
        if (result->is_open && result->axis != own.axis)
            return false;
        *result = result->is_open ? *result : own;
    }
    for (int i = 0; i < site->node->inputs.count; i++) {
        Shape shape = input_at(site, i) == NO_TENSOR ? (Shape){0} : shape_at(site, i);
        int axis = result->axis - rank + shape.rank;
        if (!length_at(site, i).is_open && axis >= 0 && shape.dims[axis] > (joined_axis == NO_AXIS))
            fixed = shape.dims[axis];
    }
    for (int i = 0; i < site->node->inputs.count; i++)
        if (length_at(site, i).is_open &&
            shape_at(site, i).dims[length_at(site, i).axis] != (fixed ? fixed : room))
            narrow_input(site, i, fixed ? fixed : room);
    result->is_open = !fixed;
    return true;
}

static bool follow_pointwise(Site *site) {
    int rank = 0;
    if (node_is(site->node, "CastLike")) {
        site->result = length_at(site, 0);
        return true;
    }
    for (int i = 0; i < site->node->inputs.count; i++)
        if (input_at(site, i) != NO_TENSOR)
            rank = (int)max_i64(rank, shape_at(site, i).rank);
    // Padding must not divide an integer by zero.
    if (node_is_among(site->node, " Div Mod ") &&
        !type_is_float(type_of(site->b, input_at(site, 1))))
        fill_padding(site, 1, 1);
    return share_length(site, rank, NO_AXIS);
}

// A gather closes the gaps that the padding of each part leaves.
static bool follow_concat(Site *site) {
    Builder *b = site->b;
    int axis = axis_of(site, 0), count = site->node->inputs.count;
    bool joins_lengths = false;
    for (int i = 0; i < count; i++) {
        if (input_at(site, i) == NO_TENSOR || shape_at(site, i).rank != shape_at(site, 0).rank)
            return false;
        joins_lengths |= length_at(site, i).is_open && length_at(site, i).axis == axis;
    }
    if (!joins_lengths || count == 1)
        return axis != NO_AXIS && share_length(site, shape_at(site, 0).rank, axis);
    int joined = build_again(b, site->node, 0, input_at(site, 0));
    int64_t room = shape_of(b, joined).dims[axis], start = 0;
    int rows = build_count(b, room, 0), places = rows, total = build_whole(b, 0);
    for (int i = 0; i < count && !failed(b->status); start += shape_at(site, i++).dims[axis]) {
        Length own = length_at(site, i);
        if (own.is_open && own.axis != axis)
            return false;
        places = APPLY("Where", APPLY("Less", rows, total), places,
                       APPLY("Add", APPLY("Sub", rows, total), build_whole(b, start)));
        total = APPLY("Add", total,
                      own.is_open ? own.count : build_whole(b, shape_at(site, i).dims[axis]));
    }
    replace_node(site, APPLY_WITH("Gather", "axis", axis, joined,
                                  APPLY("Min", places, build_whole(b, room - 1))));
    site->result = (Length){true, axis, .count = total};
    return true;
}

// An index into the open axis counts back from its real end, and one past that is out of range.
static int index_into(Site *site, int indices, Length length) {
    Builder *b = site->b;
    int zero = build_whole(b, 0), index = build_cast(b, indices, TYPE_I64);
    index = APPLY("Where", APPLY("Less", index, zero), APPLY("Add", index, length.count), index);
    int is_inside =
        APPLY("And", APPLY("GreaterOrEqual", index, zero), APPLY("Less", index, length.count));
    return APPLY("Where", is_inside, index, build_whole(b, MAX_TENSOR_ELEMENTS));
}

static bool follow_gather(Site *site) {
    Length data = length_at(site, 0), indices = length_at(site, 1);
    Shape places = shape_at(site, 1);
    bool is_nd = node_is(site->node, "GatherND"),
         is_elementwise = node_is(site->node, "GatherElements");
    int axis = is_nd ? 0 : axis_of(site, 0), taken = 1, added = places.rank - is_nd;
    if (axis == NO_AXIS || node_int(site->node, "batch_dims", 0) ||
        (is_nd && (added < 0 || (indices.is_open && indices.axis == added))))
        return false;
    taken = is_nd ? (int)places.dims[added] : taken;
    bool picks_rows = data.is_open && data.axis >= axis && data.axis < axis + taken;
    if (data.is_open && !picks_rows) {
        if (indices.is_open && !(is_elementwise && indices.axis == data.axis))
            return false;
        site->result = is_elementwise ? indices : data;
        site->result.axis += !is_elementwise && data.axis > axis ? added - taken : 0;
    } else {
        site->result = indices;
        site->result.axis += is_elementwise ? 0 : axis;
    }
    if (picks_rows && taken == 1) {
        int index = index_into(site, input_at(site, 1), data);
        if (failed(site->b->status))
            return true;
        site->node->inputs.items[1] = index;
        dynamic_for(site->lengths, index)->length = indices;
    }
    if (!dynamic_of(site->lengths, input_at(site, 1)).pads_with_last)
        fill_padding(site, 1, 0);
    return !picks_rows || taken == 1;
}

// The padding of the updates goes to a spare row, which is then dropped.
static bool follow_scatter(Site *site) {
    Builder *b = site->b;
    Length data = site->result = length_at(site, 0), indices = length_at(site, 1);
    int axis = node_is(site->node, "ScatterND") ? 0 : axis_of(site, 0);
    Shape places = shape_at(site, 1);
    if (axis == NO_AXIS || (data.is_open && data.axis != axis) ||
        (node_is(site->node, "ScatterND") && (places.rank != 2 || places.dims[1] != 1)))
        return false;
    for (int i = 1; i <= 2; i++)
        if (length_at(site, i).is_open != indices.is_open ||
            (indices.is_open && length_at(site, i).axis != axis))
            return false;
    int64_t room = shape_at(site, 0).dims[axis];
    int64_t rows = min_i64(places.dims[axis], shape_at(site, 2).dims[axis]);
    for (int i = 1; indices.is_open && i <= 2; i++)
        narrow_input(site, i, rows);
    int index = index_into(site, input_at(site, 1),
                           data.is_open ? data : (Length){.count = build_whole(b, room)});
    if (indices.is_open)
        index = APPLY("Where", real_rows(b, index, indices), index, build_whole(b, room));
    int scattered =
        APPLY_LIKE(site->node->op->name, site->node,
                   widen_axis(b, input_at(site, 0), axis, room + 1), index, input_at(site, 2));
    replace_node(site, build_slice(b, scattered, axis, 0, room, 1));
    return true;
}

static bool follow_reduction(Site *site) {
    Builder *b = site->b;
    const Node *node = site->node;
    Length length = site->result = length_at(site, 0);
    Call call = call_of(b->graph, node, b->scratch);
    int rank = shape_at(site, 0).rank;
    Axes axes = {0};
    if (node_is_among(node, " ArgMax ArgMin ") && axis_of(site, 0) != NO_AXIS)
        axes = axes_range(axis_of(site, 0), axis_of(site, 0) + 1);
    else if (!length.is_open || (call_input(&call, 1) && !call_input(&call, 1)->data))
        return false;
    else if (failed(b->status = call_axes(&call, "axes", 1, rank, &axes)))
        return true;
    if (!axes.count && !node_int(node, "noop_with_empty_axes", 0))
        axes = axes_range(0, rank);
    if (!axes.has[length.axis]) {
        for (int axis = 0; axis < length.axis && !node_int(node, "keepdims", 1); axis++)
            site->result.axis -= axes.has[axis];
        return true;
    }
    site->result = (Length){0};
    fill_padding(site, 0,
                 node_is_among(node, " ReduceMax ArgMax ReduceLogSumExp ") ? -INFINITY
                 : node_is_among(node, " ReduceMin ArgMin ")               ? INFINITY
                                                             : node_is(node, "ReduceProd"));
    if (!node_is(node, "ReduceMean"))
        return !node_int(node, "select_last_index", 0);
    ElementType type = type_of(b, input_at(site, 0));
    int share = APPLY("Div", build_cast(b, length.count, type),
                      build_number(b, type, (double)shape_at(site, 0).dims[length.axis]));
    replace_node(site, APPLY("Div", build_again(b, node, 0, input_at(site, 0)), share));
    return type_is_float(type);
}

static bool follow_softmax(Site *site) {
    site->result = length_at(site, 0);
    int axis = axis_of(site, site->node->opset < 13 ? 1 : -1);
    if (site->result.axis == axis || (site->node->opset < 13 && site->result.axis > axis))
        fill_padding(site, 0, -INFINITY);
    return true;
}

static bool follow_split(Site *site) {
    site->result = length_at(site, 0);
    return site->result.is_open && site->result.axis != axis_of(site, 0);
}

// These treat each row of their first axis by itself.
static bool follow_batch(Site *site) {
    const Node *node = site->node;
    site->result = length_at(site, 0);
    int rank = shape_at(site, 0).rank;
    return site->result.is_open && site->result.axis == 0 && rank > 1 &&
           !has_other_lengths(site, 1) && !node_int(node, "transA", 0);
}

// These mix only their last axes.
static bool follow_tokens(Site *site) {
    site->result = length_at(site, 0);
    if (node_is(site->node, "MatMul") && shape_at(site, 1).rank != 2)
        return false;
    return site->result.is_open && site->result.axis < axis_of(site, -1) &&
           !has_other_lengths(site, 1);
}

static bool follow_regions(Site *site) {
    site->result = length_at(site, 1);
    fill_padding(site, 1, 0);
    fill_padding(site, 2, 0);
    return !length_at(site, 0).is_open && site->result.is_open && site->result.axis == 0;
}

// What is padding is never chosen.
static bool follow_selection(Site *site) {
    bool suppresses = node_is(site->node, "NonMaxSuppression");
    int input = !node_is(site->node, "NonZero");
    Length chooser = length_at(site, input), data = length_at(site, 0);
    fill_padding(site, input, suppresses ? -INFINITY : 0);
    if (!input)
        return true;
    if (suppresses)
        return chooser.is_open && chooser.axis == 2 && data.is_open && data.axis == 1;
    return !data.is_open || data.axis == axis_of(site, 0);
}

Rule *rule_for_elements(const Node *node) {
    static const struct {
        const char *names;
        Rule *rule;
    } rules[] = {
        {" Identity Dropout ", follow_pointwise},
        {" Concat ", follow_concat},
        {" Split ", follow_split},
        {" Gather GatherND GatherElements ", follow_gather},
        {" ScatterElements ScatterND ", follow_scatter},
        {" ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare "
         "ReduceLogSum ReduceLogSumExp ArgMax ArgMin ",
         follow_reduction},
        {" Softmax LogSoftmax ", follow_softmax},
        {" Conv ConvTranspose Gemm MaxPool AveragePool GlobalAveragePool GlobalMaxPool "
         "BatchNormalization ",
         follow_batch},
        {" MatMul LayerNormalization RMSNormalization ", follow_tokens},
        {" RoiAlign ", follow_regions},
        {" NonZero Compress NonMaxSuppression ", follow_selection}};
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (node_is_among(node, rules[i].names))
            return rules[i].rule;
    return node->op->formula ? follow_pointwise : NULL;
}
