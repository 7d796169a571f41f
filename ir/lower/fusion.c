// Finds the chains of pointwise nodes. A chain grows backwards from its root, over nodes that
// nothing outside it reads, so it can run where the root stands and no result of it is needed
// twice.
#include "ir/lower/steps/state.h"

#include "ir/accuracy/traits.h"
#include "support/numbers.h"

enum { LONGEST_CHAIN = 32 };

typedef struct {
    const Graph *graph;
    const int *uses;
    const Format *formats;
    const int *depths; // by node: the longest path to it
    Arena *arena;
    Chain *chain;
    Ints sources; // tensors that the chain reads and does not make; once for each use
} Grower;

bool is_literal(const Tensor *tensor) {
    return tensor->data && shape_elements(&tensor->shape) == 1;
}

static void add_sources(const Graph *graph, const Node *node, Arena *arena, Ints *sources) {
    for (int i = 0; i < node->inputs.count; i++) {
        int tensor = node->inputs.items[i];
        if (tensor != NO_TENSOR && operator_reads(node->op, i) &&
            !is_literal(&graph->tensors.items[tensor]))
            PUSH(arena, sources, tensor);
    }
}

static int occurrences(const int *items, int count, int value) {
    int found = 0;
    for (int i = 0; i < count; i++)
        found += items[i] == value;
    return found;
}

static int count_distinct(const Ints *tensors) {
    int count = 0;
    for (int i = 0; i < tensors->count; i++)
        count += !occurrences(tensors->items, i, tensors->items[i]);
    return count;
}

// The node that makes `tensor`, if only the chain reads it and it has the chain's shape.
static const Node *private_producer(const Grower *grower, int tensor) {
    const Graph *graph = grower->graph;
    const Tensor *source = &graph->tensors.items[tensor];
    const Node *root = &graph->nodes.items[grower->chain->members.items[0]];
    if (source->producer == NO_NODE ||
        occurrences(grower->sources.items, grower->sources.count, tensor) != grower->uses[tensor] ||
        !shape_equal(&source->shape, &graph->tensors.items[root->outputs.items[0]].shape))
        return NULL;
    return &graph->nodes.items[source->producer];
}

static bool absorb(Grower *grower, int tensor, int most_operands) {
    const Node *node = private_producer(grower, tensor);
    Ints sources = {0};
    FOR_EACH (int, other, grower->sources)
        if (*other != tensor)
            PUSH(grower->arena, &sources, *other);
    add_sources(grower->graph, node, grower->arena, &sources);
    if (count_distinct(&sources) > 1 + most_operands)
        return false;
    PUSH(grower->arena, &grower->chain->members, (int)(node - grower->graph->nodes.items));
    grower->sources = sources;
    return true;
}

static bool belongs_to_layer(const Graph *graph, const Node *node) {
    if (!node_is(node, "Mul") || !graph->tensors.items[node->inputs.items[1]].data)
        return node_is(node, "Saturate");
    int producer = graph->tensors.items[node->inputs.items[0]].producer;
    return producer != NO_NODE &&
           node_is_among(&graph->nodes.items[producer], " Conv ConvTranspose Gemm ");
}

// A quantiser, or the scaling of integer sums, belongs in the epilogue of the layer before it. So
// of several, a chain takes only the one that leads to its anchor.
static bool absorb_one(Grower *grower) {
    const Tensor *tensors = grower->graph->tensors.items;
    int deepest = NO_TENSOR;
    bool has_anchor = false;
    FOR_EACH (int, tensor, grower->sources) {
        const Node *node = private_producer(grower, *tensor);
        if (!node)
            continue;
        has_anchor |= node->op->takes_epilogue;
        if (!belongs_to_layer(grower->graph, node)) {
            if (node->op->formula && absorb(grower, *tensor, MAX_OPERANDS))
                return true;
        } else if (deepest == NO_TENSOR || grower->depths[tensors[*tensor].producer] >
                                               grower->depths[tensors[deepest].producer]) {
            deepest = *tensor;
        }
    }
    return !has_anchor && deepest != NO_TENSOR && absorb(grower, deepest, CHAIN_OPERANDS);
}

static bool is_64_bit(const Grower *grower, int tensor) {
    return storage_is_64_bit(grower->formats[tensor].storage);
}

static bool needs_64_bit_lanes(const Grower *grower) {
    FOR_EACH (int, source, grower->sources)
        if (is_64_bit(grower, *source))
            return true;
    return is_64_bit(grower,
                     grower->graph->nodes.items[grower->chain->members.items[0]].outputs.items[0]);
}

// The deepest: a residual block's shortcut then runs beside the main path, not after it.
static int choose_anchor(const Grower *grower) {
    int anchor = NO_NODE;
    FOR_EACH (int, tensor, grower->sources) {
        const Node *node = private_producer(grower, *tensor);
        int index = grower->graph->tensors.items[*tensor].producer;
        if (node && node->op->takes_epilogue &&
            (is_64_bit(grower, *tensor) || !needs_64_bit_lanes(grower)) &&
            (anchor == NO_NODE || grower->depths[index] > grower->depths[anchor]))
            anchor = index;
    }
    return anchor;
}

// Whether a gate, made from `layer` and one pixel large, is worth working out at every pixel of
// the image that it scales. That saves a step, and on a small image the wait is what a step costs.
static bool is_worth_repeating(const Grower *grower, const Node *layer, const Shape *image) {
    enum { MOST_ELEMENTS = 1 << 18, MOST_PRODUCTS = 1 << 25 };
    Call call = call_of(grower->graph, layer, grower->arena);
    int64_t depth = layer->op->repeatable_depth ? layer->op->repeatable_depth(&call) : 0;
    return depth && image->rank == 4 && shape_elements(image) <= MOST_ELEMENTS &&
           shape_elements(image) * depth <= MOST_PRODUCTS &&
           image->dims[CHANNEL_AXIS] == call_output(&call, 0)->shape.dims[CHANNEL_AXIS];
}

// Follows a source back through pointwise nodes that read nothing else. If it comes from a layer
// worth repeating, they join the chain, and that layer is returned as its anchor.
static int absorb_gate(Grower *grower, int tensor) {
    const Graph *graph = grower->graph;
    const Node *root = &graph->nodes.items[grower->chain->members.items[0]];
    const Shape *image = &graph->tensors.items[root->outputs.items[0]].shape,
                *pixel = &graph->tensors.items[tensor].shape;
    Ints members = {0}, sources = grower->sources;
    while (members.count < LONGEST_CHAIN) {
        const Tensor *source = &graph->tensors.items[tensor];
        if (source->producer == NO_NODE || !shape_equal(&source->shape, pixel) ||
            occurrences(sources.items, sources.count, tensor) != grower->uses[tensor])
            break;
        const Node *node = &graph->nodes.items[source->producer];
        if (is_worth_repeating(grower, node, image)) {
            FOR_EACH (int, member, members)
                PUSH(grower->arena, &grower->chain->members, *member);
            return source->producer;
        }
        sources = (Ints){0};
        add_sources(graph, node, grower->arena, &sources);
        if (!node->op->formula || !sources.count || count_distinct(&sources) > 1)
            break;
        PUSH(grower->arena, &members, source->producer);
        tensor = sources.items[0];
    }
    return NO_NODE;
}

static int *node_depths(const Graph *graph, Arena *arena) {
    int *depths = NEW(arena, int, graph->nodes.count);
    for (int node = 0; node < graph->nodes.count; node++)
        FOR_EACH (int, input, graph->nodes.items[node].inputs) {
            int producer = *input == NO_TENSOR ? NO_NODE : graph->tensors.items[*input].producer;
            if (producer != NO_NODE)
                depths[node] = (int)max_i64(depths[node], depths[producer] + 1);
        }
    return depths;
}

Fusion fuse_epilogues(const Graph *graph, const int *uses, const Format *formats, bool may_repeat,
                      Arena *arena) {
    Fusion fusion = {NEW(arena, Chain, graph->nodes.count), NEW(arena, bool, graph->nodes.count)};
    const int *depths = node_depths(graph, arena);
    for (int root = graph->nodes.count - 1; root >= 0; root--) {
        if (fusion.is_absorbed[root] || !graph->nodes.items[root].op->formula)
            continue;
        Chain *chain = &fusion.chains[root];
        Grower grower = {graph, uses, formats, depths, arena, .chain = chain};
        PUSH(arena, &chain->members, root);
        add_sources(graph, &graph->nodes.items[root], arena, &grower.sources);
        while (chain->members.count < LONGEST_CHAIN && absorb_one(&grower))
            continue;
        bool may_have_anchor = count_distinct(&grower.sources) <= 1 + CHAIN_OPERANDS;
        chain->anchor = may_have_anchor ? choose_anchor(&grower) : NO_NODE;
        FOR_EACH (int, source, grower.sources)
            if (may_repeat && may_have_anchor && !needs_64_bit_lanes(&grower) &&
                chain->anchor == NO_NODE)
                chain->anchor = absorb_gate(&grower, *source);
        FOR_EACH (int, member, chain->members)
            fusion.is_absorbed[*member] = *member != root;
        if (chain->anchor != NO_NODE)
            fusion.is_absorbed[chain->anchor] = true;
        ints_sort(&chain->members);
    }
    return fusion;
}
