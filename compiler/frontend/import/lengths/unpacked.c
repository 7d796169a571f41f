// A detector picks rows by a mask, suppresses among them, and gathers the survivors. Packing the
// rows takes several steps, which a suppression can do without. So each packed tensor is built in
// both forms, and the one that nothing reads is removed later as dead code.
#include "compiler/frontend/import/lengths/rules.h"

#include "ir/accuracy/traits.h"

#include <math.h>

enum { BOX_COLUMN = 2, MOST_INPUTS = 16 };

static Unpacked unpacked_at(const Site *site, int input) {
    return dynamic_of(site->lengths, input_at(site, input)).unpacked;
}

// A single list takes the mask's shape, so that the comparison behind the mask can fuse.
static int mask_scores(Builder *b, int scores, int mask) {
    Shape shape = shape_of(b, scores), of_mask = shape_of(b, mask);
    int none = build_number(b, type_of(b, scores), -INFINITY);
    if (shape_elements(&shape) != shape_elements(&of_mask))
        return APPLY("Where", mask, scores, none);
    return build_reshape(b, APPLY("Where", mask, build_reshape(b, scores, of_mask), none), shape);
}

int read_unpacked(Site *site) {
    Builder *b = site->b;
    Unpacked data = unpacked_at(site, 0), other = unpacked_at(site, 1);
    if (data.kind != UNPACKED_ROWS || !other.kind || other.mask != data.mask)
        return NO_TENSOR;
    bool suppresses = node_is(site->node, "NonMaxSuppression") && other.kind == UNPACKED_ROWS &&
                      length_at(site, 0).axis == 1 && length_at(site, 1).axis == 2;
    bool gathers = node_is(site->node, "Gather") && other.kind == UNPACKED_PLACES &&
                   node_int(site->node, "axis", 0) == length_at(site, 0).axis;
    if (!suppresses && !gathers)
        return NO_TENSOR;
    Length length = length_at(site, 1);
    Ints *inputs = &site->node->inputs;
    inputs->items = arena_copy(b->scratch, inputs->items, (size_t)inputs->count * sizeof(int));
    inputs->items[0] = data.tensor;
    inputs->items[1] = gathers ? other.tensor : mask_scores(b, other.tensor, data.mask);
    if (gathers)
        *dynamic_for(site->lengths, other.tensor) = (Dynamic){length, .pads_with_last = true};
    return gathers ? NO_TENSOR : data.mask;
}

int pack_choices(Site *site, int choices, int mask) {
    Builder *b = site->b;
    int box = build_slice(b, choices, 1, BOX_COLUMN, BOX_COLUMN + 1, 1), zero = build_whole(b, 0);
    int picked = APPLY("CumSum", build_cast(b, mask, TYPE_I64), zero);
    int packed = APPLY("Sub", APPLY("Gather", picked, box), build_whole(b, 1));
    return APPLY_WITH("Concat", "axis", 1, build_slice(b, choices, 1, 0, BOX_COLUMN, 1),
                      APPLY("Where", APPLY("Less", box, zero), box, packed));
}

static Unpacked unpack_non_zero(const Site *site, Builder *b, int mask) {
    Shape shape = shape_of(b, mask);
    if (shape.rank != 1 || has_length(site->lengths, mask))
        return (Unpacked){0};
    return (Unpacked){UNPACKED_ROWS,
                      build_reshape(b, build_count(b, shape.dims[0], 0), (Shape){2, {1, -1}}),
                      build_cast(b, mask, TYPE_BOOL)};
}

static bool takes_box_column(const Site *site, const Builder *b) {
    if (!node_is(site->node, "Gather") || node_int(site->node, "axis", 0) != 1)
        return false;
    const Tensor *column = &b->graph->tensors.items[input_at(site, 1)];
    return column->data && shape_elements(&column->shape) == 1 &&
           tensor_element(column, 0) == BOX_COLUMN;
}

static Unpacked unpack_places(Site *site, Builder *b) {
    Unpacked from = unpacked_at(site, 0);
    const Node *node = site->node;
    if (from.kind == UNPACKED_CHOICES
            ? !takes_box_column(site, b)
            : !node->op->is_reshape && !node_is_among(node, " Identity Slice "))
        return (Unpacked){0};
    int places =
        from.kind == UNPACKED_PLACES
            ? build_again(b, node, 0, from.tensor)
            : build_reshape(b, build_slice(b, from.tensor, 1, BOX_COLUMN, BOX_COLUMN + 1, 1),
                            shape_of(b, node->outputs.items[0]));
    return (Unpacked){UNPACKED_PLACES, places, from.mask};
}

// For a node that treats each row alike. One that is not picked must not fail the run.
static Unpacked unpack_rows(Site *site, Builder *b, const Node *node) {
    int inputs[MOST_INPUTS] = {0}, mask = NO_TENSOR;
    if (node->inputs.count > MOST_INPUTS || node->op->reads_halves ||
        (node_is_among(node, " Div Mod ") && !type_is_float(type_of(b, node->outputs.items[0]))))
        return (Unpacked){0};
    for (int i = 0; i < node->inputs.count; i++) {
        Dynamic own = dynamic_of(site->lengths, inputs[i] = node->inputs.items[i]);
        if (!own.length.is_open)
            continue;
        if (own.unpacked.kind != UNPACKED_ROWS || own.length.count != site->result.count ||
            (mask != NO_TENSOR && mask != own.unpacked.mask))
            return (Unpacked){0};
        bool is_index = i && !node->op->formula && !node_is(node, "Concat");
        if (is_index && !b->graph->tensors.items[own.unpacked.tensor].data)
            return (Unpacked){0};
        inputs[i] = own.unpacked.tensor;
        mask = own.unpacked.mask;
    }
    if (mask == NO_TENSOR)
        return (Unpacked){0};
    Node copy = *node;
    copy.inputs.items = inputs;
    return (Unpacked){UNPACKED_ROWS, build_again(b, &copy, 0, inputs[0]), mask};
}

void follow_unpacked(Site *site, const Node *given) {
    int output = given->outputs.items[0];
    bool is_gather = node_is_among(given, " Gather GatherND ");
    if (!has_length(site->lengths, output) || given->outputs.count != 1)
        return;
    Builder builder = builder_for(site->lengths->graph, given, site->lengths->scratch);
    int first = given->inputs.count ? given->inputs.items[0] : NO_TENSOR;
    Unpacked unpacked = {0};
    if (node_is(given, "NonZero"))
        unpacked = unpack_non_zero(site, &builder, first);
    else if (site->result.is_open && unpacked_at(site, 0).kind > UNPACKED_ROWS)
        unpacked = unpack_places(site, &builder);
    else if (site->result.is_open) // a gather's rule has hidden its indices behind a Where
        unpacked = unpack_rows(site, &builder,
                               is_gather && !has_length(site->lengths, first) ? given : site->node);
    if (unpacked.kind && !failed(builder.status))
        dynamic_for(site->lengths, output)->unpacked = unpacked;
    status_free(builder.status); // the packed form always serves
}
