#include "compiler/frontend/import/lengths/rules.h"

#include "ir/accuracy/traits.h"
#include "support/numbers.h"

#include <math.h>

Dynamic dynamic_of(const Lengths *lengths, int tensor) {
    return tensor != NO_TENSOR && tensor < lengths->by_tensor.count
               ? lengths->by_tensor.items[tensor]
               : (Dynamic){0};
}

Dynamic *dynamic_for(Lengths *lengths, int tensor) {
    while (lengths->by_tensor.count <= tensor)
        PUSH(lengths->scratch, &lengths->by_tensor, (Dynamic){0});
    return &lengths->by_tensor.items[tensor];
}

bool has_length(const Lengths *lengths, int tensor) {
    return dynamic_of(lengths, tensor).length.is_open;
}

int real_rows(Builder *b, int tensor, Length length) {
    Shape shape = shape_of(b, tensor);
    if (failed(b->status))
        return NO_TENSOR;
    return APPLY("Less", build_count(b, shape.dims[length.axis], shape.rank - 1 - length.axis),
                 length.count);
}

static int build_filler(Builder *b, ElementType type, double value) {
    if (type_is_float(type) || isfinite(value))
        return build_number(b, type, value);
    int bits = type == TYPE_BOOL ? 1 : type_bits(type) - type_is_signed(type);
    int64_t highest = (int64_t)(~(uint64_t)0 >> (64 - bits));
    int64_t end = value > 0 ? highest : type_is_signed(type) ? -highest - 1 : 0;
    return build_constant(b, type, (Shape){0}, &end);
}

void fill_padding(Site *site, int input, double value) {
    Builder *b = site->b;
    Length length = length_at(site, input);
    int x = input_at(site, input);
    if (!length.is_open)
        return;
    int filled = APPLY("Where", real_rows(b, x, length), x, build_filler(b, type_of(b, x), value));
    if (failed(b->status))
        return;
    site->node->inputs.items[input] = filled;
    dynamic_for(site->lengths, filled)->length = length;
}

void narrow_input(Site *site, int input, int64_t rows) {
    int narrow =
        build_slice(site->b, input_at(site, input), length_at(site, input).axis, 0, rows, 1);
    if (!failed(site->b->status))
        site->node->inputs.items[input] = narrow;
}

void replace_node(Site *site, int tensor) {
    Node *node = site->node;
    node->op = operator_find("Identity");
    node->inputs.items[0] = tensor;
    node->inputs.count = 1;
    node->attributes.count = 0;
}

int widen_axis(Builder *b, int tensor, int axis, int64_t room) {
    Shape rest = shape_of(b, tensor);
    if (failed(b->status) || rest.dims[axis] == room)
        return tensor;
    bool is_empty = !rest.dims[axis];
    rest.dims[axis] = room - rest.dims[axis];
    int zeros = build_expand(b, build_number(b, type_of(b, tensor), 0), rest);
    return is_empty ? zeros : APPLY_WITH("Concat", "axis", axis, tensor, zeros);
}

int choose_with_lengths(Lengths *lengths, Builder *b, int condition, int yes, int no) {
    Length first = dynamic_of(lengths, yes).length, second = dynamic_of(lengths, no).length;
    Shape own = shape_of(b, yes), other = shape_of(b, no);
    int open = NO_AXIS;
    if (own.rank != other.rank)
        return NO_TENSOR;
    for (int axis = 0; axis < own.rank; axis++) {
        if (own.dims[axis] == other.dims[axis] && !(first.is_open && first.axis == axis) &&
            !(second.is_open && second.axis == axis))
            continue;
        if (open != NO_AXIS)
            return NO_TENSOR;
        open = axis;
    }
    if (open == NO_AXIS)
        return APPLY("Where", condition, yes, no);
    int64_t room = max_i64(own.dims[open], other.dims[open]);
    int chosen =
        APPLY("Where", condition, widen_axis(b, yes, open, room), widen_axis(b, no, open, room));
    int count =
        APPLY("Where", condition, first.is_open ? first.count : build_whole(b, own.dims[open]),
              second.is_open ? second.count : build_whole(b, other.dims[open]));
    if (!failed(b->status))
        dynamic_for(lengths, chosen)->length = (Length){true, open, .count = count};
    return chosen;
}
