// Fills a tensor's padding before the reshapes and concatenations that made it. There it takes no
// step, since whatever computes each part does it on the way.
#include "compiler/frontend/import/lengths/rules.h"

enum { MOST_LEVELS = 4, MOST_FOLDED = 1 << 16 };

// The truths have the tensor's shape where that is small, since only then do they fuse.
static int fill_here(Builder *b, int tensor, Length length, int filler) {
    Shape shape = shape_of(b, tensor);
    if (failed(b->status))
        return NO_TENSOR;
    int rows = build_count(b, shape.dims[length.axis], shape.rank - 1 - length.axis);
    if (shape_elements(&shape) <= MOST_FOLDED)
        rows = build_expand(b, rows, shape);
    int is_real = APPLY("Less", rows, length.is_clipped ? length.unclipped : length.count);
    return APPLY("Where", is_real, tensor, filler);
}

static bool joins_like_parts(const Lengths *lengths, const Node *node, Length length) {
    FOR_EACH (const int, input, node->inputs) {
        Length own = dynamic_of(lengths, *input).length;
        if (!own.is_open || own.axis != length.axis || own.count != length.count)
            return false;
    }
    return node_is(node, "Concat");
}

static int fill_parts(Site *site, int tensor, int filler, int levels) {
    Builder *b = site->b;
    Length length = dynamic_of(site->lengths, tensor).length;
    int producer = b->graph->tensors.items[tensor].producer;
    if (producer == NO_NODE || !levels)
        return fill_here(b, tensor, length, filler);
    const Node node = b->graph->nodes.items[producer];
    if (node.op->is_reshape && has_length(site->lengths, node.inputs.items[0])) {
        int filled = fill_parts(site, node.inputs.items[0], filler, levels - 1);
        return build_reshape(b, filled, shape_of(b, tensor));
    }
    if (!joins_like_parts(site->lengths, &node, length))
        return fill_here(b, tensor, length, filler);
    int *parts = NEW(b->scratch, int, node.inputs.count);
    for (int i = 0; i < node.inputs.count; i++)
        parts[i] = fill_parts(site, node.inputs.items[i], filler, levels - 1);
    return build_node(b, "Concat", &node, parts, node.inputs.count);
}

int fill_at_source(Site *site, int tensor, int filler) {
    return fill_parts(site, tensor, filler, MOST_LEVELS);
}
