// The operators that read or make shapes, where a length depends on the data.
#include "compiler/frontend/import/lengths/rules.h"

#include "ir/accuracy/traits.h"
#include "support/numbers.h"

#include <math.h>
#include <string.h>

// A list of sizes, of which at most one is known only at run time.
typedef struct {
    int count;
    int64_t lows[2 * MAX_RANK], highs[2 * MAX_RANK];
    int open;  // its place, or NO_AXIS
    int value; // that one, as a scalar
} Sizes;

static bool read_sizes(Site *site, int input, Sizes *out_sizes) {
    Builder *b = site->b;
    int tensor = input_at(site, input);
    Bounds bounds = bounds_of(site->lengths, tensor);
    *out_sizes = (Sizes){.open = NO_AXIS};
    if (tensor == NO_TENSOR || !bounds.is_known || type_is_float(type_of(b, tensor)))
        return false;
    const Tensor *low = &b->graph->tensors.items[bounds.low],
                 *high = &b->graph->tensors.items[bounds.high];
    if (shape_elements(&low->shape) > COUNT_OF(out_sizes->lows))
        return false;
    for (; out_sizes->count < shape_elements(&low->shape); out_sizes->count++) {
        int i = out_sizes->count;
        out_sizes->lows[i] = ((const int64_t *)low->data)[i];
        out_sizes->highs[i] = ((const int64_t *)high->data)[i];
        if (out_sizes->lows[i] != out_sizes->highs[i] && out_sizes->open != NO_AXIS)
            return false;
        out_sizes->open = out_sizes->lows[i] == out_sizes->highs[i] ? out_sizes->open : i;
    }
    if (out_sizes->open != NO_AXIS)
        out_sizes->value =
            APPLY("Gather", build_reshape(b, build_cast(b, tensor, TYPE_I64), (Shape){1, {-1}}),
                  build_whole(b, out_sizes->open));
    return true;
}

static void give_sizes(Site *site, int input, const Sizes *sizes) {
    site->node->inputs.items[input] = build_list(site->b, sizes->highs, sizes->count);
}

// A tensor with the length's count in the place of one of its numbers.
static bool give_with_count(Site *site, Shape shape, int64_t *numbers, int place, int64_t factor) {
    Builder *b = site->b;
    int high = build_constant(b, TYPE_I64, shape, numbers);
    numbers[place] = 0;
    int low = build_constant(b, TYPE_I64, shape, numbers);
    memset(numbers, 0, (size_t)shape_elements(&shape) * sizeof *numbers);
    numbers[place] = factor;
    int sizes =
        APPLY("Add", low,
              APPLY("Mul", length_at(site, 0).count, build_constant(b, TYPE_I64, shape, numbers)));
    if (!failed(b->status))
        set_bounds(site->lengths, sizes, low, high);
    replace_node(site, sizes);
    return true;
}

static bool follow_shape(Site *site) {
    Shape shape = shape_of(site->b, input_at(site, 0));
    int axis = length_at(site, 0).axis;
    if (node_is(site->node, "Size"))
        return give_with_count(site, (Shape){0}, &(int64_t){shape_elements(&shape)}, 0,
                               shape_span(&shape, 0, axis) *
                                   shape_span(&shape, axis + 1, shape.rank));
    int64_t first = node_int(site->node, "start", 0), end = node_int(site->node, "end", shape.rank);
    first = max_i64(first < 0 ? first + shape.rank : first, 0);
    end = min_i64(end < 0 ? end + shape.rank : end, shape.rank);
    return axis < first || axis >= end ||
           give_with_count(site, (Shape){1, {end - first}}, shape.dims + first, axis - (int)first,
                           1);
}

// The rows stay first only where the axes before them are unchanged.
static bool follow_rows(Site *site, Shape to, int open) {
    Builder *b = site->b;
    Shape from = shape_of(b, input_at(site, 0));
    Length length = length_at(site, 0);
    int64_t outer = shape_span(&from, 0, length.axis),
            inner = shape_span(&from, length.axis + 1, from.rank);
    for (int axis = 0; open == NO_AXIS && axis < to.rank; axis++)
        if (shape_span(&to, 0, axis) == outer && (to.dims[axis] > 1 || axis == to.rank - 1))
            open = axis;
    if (open == NO_AXIS || open >= to.rank || shape_span(&to, 0, open) != outer)
        return false;
    int64_t new_inner = shape_span(&to, open + 1, to.rank);
    if (new_inner != inner && (!new_inner || !inner))
        return false;
    if (new_inner != inner)
        length =
            (Length){true, .count = APPLY("Div", APPLY("Mul", length.count, build_whole(b, inner)),
                                          build_whole(b, new_inner))};
    site->result = length;
    site->result.axis = open;
    return true;
}

static bool follow_reshape(Site *site) {
    Builder *b = site->b;
    Length length = length_at(site, 0);
    int open = NO_AXIS;
    if (!length.is_open)
        return false;
    if (node_is(site->node, "Reshape")) {
        Sizes sizes;
        if (!read_sizes(site, 1, &sizes) || sizes.count > MAX_RANK)
            return false;
        Shape from = shape_of(b, input_at(site, 0));
        open = sizes.open;
        if (open == NO_AXIS && length.axis < sizes.count && !sizes.highs[length.axis] &&
            !node_int(site->node, "allowzero", 0))
            open = length.axis;
        bool has_free_size = false;
        for (int i = 0; i < sizes.count; i++) {
            has_free_size |= sizes.highs[i] == -1;
            open = open == NO_AXIS && sizes.highs[i] == -1 ? i : open;
        }
        if (sizes.open != NO_AXIS && !has_free_size)
            sizes.highs[sizes.open] = -1; // its bound may be looser than the input's
        give_sizes(site, 1, &sizes);
        if (open == NO_AXIS) { // so the model knows how many rows there are
            Shape to = {.rank = sizes.count};
            memcpy(to.dims, sizes.highs, (size_t)sizes.count * sizeof *to.dims);
            from.dims[length.axis] = 1;
            if (failed(b->status = shape_check(&to)) || !shape_elements(&from))
                return failed(b->status);
            narrow_input(site, 0, shape_elements(&to) / shape_elements(&from));
            return true;
        }
    }
    int reshaped = build_again(b, site->node, 0, input_at(site, 0));
    return failed(b->status) || follow_rows(site, shape_of(b, reshaped), open);
}

static bool follow_transpose(Site *site) {
    const Attribute *order = node_attribute(site->node, "perm");
    int given = length_at(site, 0).axis;
    site->result = length_at(site, 0);
    site->result.axis = shape_of(site->b, input_at(site, 0)).rank - 1 - given;
    for (int axis = 0; order && axis < order->count; axis++)
        if (order->ints[axis] == given)
            site->result.axis = axis;
    return true;
}

static bool follow_expand(Site *site) {
    Length length = length_at(site, 0);
    Shape from = shape_of(site->b, input_at(site, 0));
    Sizes sizes;
    if (!read_sizes(site, 1, &sizes))
        return false;
    int rank = (int)max_i64(from.rank, sizes.count), own = length.axis + sizes.count - from.rank;
    site->result = length;
    site->result.axis += rank - from.rank;
    if (sizes.open != NO_AXIS && length.is_open) {
        if (own != sizes.open)
            return false;
        sizes.highs[own] = 1;
    } else if (sizes.open != NO_AXIS) {
        site->result = (Length){true, sizes.open + rank - sizes.count, .count = sizes.value};
    } else if (own >= 0 && sizes.highs[own] > 1) {
        narrow_input(site, 0, sizes.highs[own]);
        site->result = (Length){0};
    }
    give_sizes(site, 1, &sizes);
    return true;
}

static bool follow_fill(Site *site) {
    Sizes sizes;
    if (!read_sizes(site, 0, &sizes) || sizes.open == NO_AXIS)
        return false;
    site->result = (Length){true, sizes.open, .count = sizes.value};
    give_sizes(site, 0, &sizes);
    return true;
}

static bool follow_range(Site *site) {
    Builder *b = site->b;
    Sizes start, end, step;
    if (!read_sizes(site, 0, &start) || !read_sizes(site, 1, &end) || !read_sizes(site, 2, &step) ||
        start.open != NO_AXIS || step.open != NO_AXIS || end.count != 1 || step.highs[0] != 1)
        return false;
    site->node->inputs.items[1] = bounds_of(site->lengths, input_at(site, 1)).high;
    int count = APPLY("Sub", end.value, build_whole(b, start.highs[0]));
    site->result = (Length){true, .count = APPLY("Max", count, build_whole(b, 0))};
    return true;
}

// Constant padding only, and along the open axis only after it.
static bool follow_pad(Site *site) {
    Builder *b = site->b;
    Length length = length_at(site, 0);
    int x = input_at(site, 0), rank = shape_of(b, x).rank, end = rank + length.axis;
    Sizes pads;
    if (!length.is_open || !read_sizes(site, 1, &pads) || pads.count != 2 * rank ||
        input_at(site, 3) != NO_TENSOR || (pads.open != NO_AXIS && pads.open != end) ||
        pads.highs[length.axis] || pads.highs[end] < 0 ||
        strcmp(node_string(site->node, "mode", "constant"), "constant") != 0)
        return false;
    site->result = length;
    bool pads_others = false;
    for (int i = 0; i < pads.count; i++)
        pads_others |= i != end && pads.highs[i];
    if (pads.open != NO_AXIS || pads.highs[end]) {
        int filler = input_at(site, 2) == NO_TENSOR
                         ? build_number(b, type_of(b, x), 0)
                         : build_reshape(b, input_at(site, 2), (Shape){0});
        site->node->inputs.items[0] = fill_at_source(site, x, filler);
        int added = pads.open == NO_AXIS ? build_whole(b, pads.highs[end]) : pads.value;
        site->result = (Length){true, length.axis, .count = APPLY("Add", length.count, added)};
        if (!pads_others) { // a Concat takes no step, and a later Slice may see through it
            Shape rest = shape_of(b, x);
            rest.dims[length.axis] = pads.highs[end];
            replace_node(site, APPLY_WITH("Concat", "axis", length.axis, input_at(site, 0),
                                          build_expand(b, filler, rest)));
            return true;
        }
    }
    give_sizes(site, 1, &pads);
    return true;
}

// A count that is computed from the data may be anything, so its bound is the whole axis.
static bool read_counts(Site *site, int input, Sizes *out_sizes) {
    Builder *b = site->b;
    int tensor = input_at(site, input);
    if (read_sizes(site, input, out_sizes))
        return true;
    if (tensor == NO_TENSOR || b->graph->tensors.items[tensor].producer == NO_NODE ||
        shape_elements(&b->graph->tensors.items[tensor].shape) != 1)
        return false; // an input of the model is better bound
    *out_sizes = (Sizes){1,
                         {INT32_MIN},
                         {INT32_MAX},
                         .value = build_reshape(b, build_cast(b, tensor, TYPE_I64), (Shape){0})};
    return true;
}

static bool follow_slice(Site *site) {
    enum { STARTS = 1, ENDS, AXES, STEPS };
    Builder *b = site->b;
    Length length = site->result = length_at(site, 0);
    Shape shape = shape_of(b, input_at(site, 0));
    Sizes lists[STEPS + 1] = {0};
    static const char *const names[] = {NULL, "starts", "ends", "axes", "steps"};
    for (int i = STARTS; i <= STEPS; i++) {
        const Attribute *old = node_attribute(site->node, names[i]);
        lists[i].open = NO_AXIS;
        for (; old && lists[i].count < old->count && lists[i].count < MAX_RANK; lists[i].count++)
            lists[i].highs[lists[i].count] = old->ints[lists[i].count];
        if (input_at(site, i) != NO_TENSOR &&
            (i == ENDS ? !read_counts(site, i, &lists[i])
                       : !read_sizes(site, i, &lists[i]) || lists[i].open != NO_AXIS))
            return false;
    }
    Sizes *ends = &lists[ENDS];
    for (int i = 0; i < lists[STARTS].count; i++) {
        int64_t axis = lists[AXES].count ? lists[AXES].highs[i] : i, start = lists[STARTS].highs[i];
        axis += axis < 0 ? shape.rank : 0;
        if (i != ends->open && !(length.is_open && axis == length.axis))
            continue;
        if (axis < 0 || axis >= shape.rank || start < 0 ||
            (length.is_open && axis != length.axis) ||
            (lists[STEPS].count && lists[STEPS].highs[i] != 1))
            return false;
        int rows = length.is_open ? length.count : build_whole(b, shape.dims[axis]),
            zero = build_whole(b, 0);
        int end = i == ends->open ? ends->value : build_whole(b, ends->highs[i]);
        end = APPLY("Where", APPLY("Less", end, zero), APPLY("Add", end, rows),
                    APPLY("Min", end, rows));
        site->result = (Length){
            true, (int)axis, .count = APPLY("Max", APPLY("Sub", end, build_whole(b, start)), zero)};
        site->result.is_clipped = i != ends->open && !start && ends->highs[i] >= 0;
        site->result.unclipped = length.is_clipped ? length.unclipped : rows;
        if (i == ends->open && ends->lows[i] < 0)
            ends->highs[i] = INT32_MAX;
    }
    if (ends->open != NO_AXIS)
        give_sizes(site, ENDS, ends);
    return true;
}

// A stable sort puts the padding after any real element that it ties with.
static bool follow_top_k(Site *site) {
    Length length = site->result = length_at(site, 0);
    Shape shape = shape_of(site->b, input_at(site, 0));
    int64_t axis = node_int(site->node, "axis", -1);
    axis += axis < 0 ? shape.rank : 0;
    Sizes k = {.open = NO_AXIS};
    if (axis < 0 || axis >= shape.rank ||
        (input_at(site, 1) != NO_TENSOR && !read_counts(site, 1, &k)))
        return false;
    if (length.is_open && length.axis != axis)
        return k.open == NO_AXIS;
    fill_padding(site, 0, node_int(site->node, "largest", 1) ? -INFINITY : INFINITY);
    site->result = (Length){k.open != NO_AXIS, (int)axis, .count = k.value};
    if (k.open != NO_AXIS) {
        k.highs[0] = min_i64(k.highs[0], shape.dims[axis]);
        give_sizes(site, 1, &k);
    }
    return true;
}

Rule *rule_for_shapes(const Node *node) {
    static const struct {
        const char *names;
        Rule *rule;
    } rules[] = {{" Shape Size ", follow_shape},
                 {" Reshape Flatten Squeeze Unsqueeze ", follow_reshape},
                 {" Transpose ", follow_transpose},
                 {" Expand ", follow_expand},
                 {" ConstantOfShape ", follow_fill},
                 {" Range ", follow_range},
                 {" Pad ", follow_pad},
                 {" Slice ", follow_slice},
                 {" TopK ", follow_top_k}};
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (node_is_among(node, rules[i].names))
            return rules[i].rule;
    return NULL;
}
