#include "ir/graph/text/structure.h"

#include "ir/graph/operator.h"
#include "support/core/text.h"

#include <string.h>

// Tensors that are computed at run time are numbered as they are met, so equal wiring gives equal
// numbers.
typedef struct {
    const Graph *graph;
    int *numbers; // by tensor; 0 until it is met
    int met;
    int next_node;
} Walker;

static int number_of(Walker *walker, int tensor) {
    if (!walker->numbers[tensor])
        walker->numbers[tensor] = ++walker->met;
    return walker->numbers[tensor];
}

// What is folded counts only as the constant that it gives.
static const Node *next_node(Walker *walker) {
    const Graph *graph = walker->graph;
    while (walker->next_node < graph->written_nodes.count) {
        const Node *node = &graph->written_nodes.items[walker->next_node++];
        FOR_EACH (const int, output, node->outputs)
            if (*output != NO_TENSOR && !graph->tensors.items[*output].data)
                return node;
    }
    return NULL;
}

// Narrower integers are quantised weights, biases and zero points.
static bool holds_indices(const Tensor *constant, bool is_parameter) {
    return constant->type == TYPE_I64 || constant->type == TYPE_U64 ||
           (constant->type == TYPE_I32 && is_parameter);
}

static const char *tensor_difference(Walker *old, int old_index, Walker *new, int new_index,
                                     bool is_parameter) {
    if (old_index == NO_TENSOR || new_index == NO_TENSOR)
        return old_index == new_index ? NULL : "is wired otherwise";
    const Tensor *a = &old->graph->tensors.items[old_index],
                 *b = &new->graph->tensors.items[new_index];
    if (a->type != b->type || !shape_equal(&a->shape, &b->shape))
        return "has a tensor of another type or shape";
    if (!a->data != !b->data ||
        (!a->data && number_of(old, old_index) != number_of(new, new_index)))
        return "is wired otherwise";
    return a->data && holds_indices(a, is_parameter) &&
                   memcmp(a->data, b->data, tensor_host_bytes(a))
               ? "has other integer constants"
               : NULL;
}

// `reader` is the operator that takes them, if there is one.
static const char *list_difference(Walker *old, Ints a, Walker *new, Ints b,
                                   const Operator *reader) {
    const char *difference = NULL;
    for (int i = 0; !difference && (i < a.count || i < b.count); i++)
        difference = tensor_difference(
            old, i < a.count ? a.items[i] : NO_TENSOR, new, i < b.count ? b.items[i] : NO_TENSOR,
            reader && i < reader->max_inputs && operator_needs_constant(reader, i));
    return difference;
}

static bool same_attribute(const Attribute *a, const Attribute *b) {
    if (!b || a->kind != b->kind || a->count != b->count)
        return false;
    size_t count = (size_t)a->count;
    switch (a->kind) {
    case ATTRIBUTE_INTS: return !count || !memcmp(a->ints, b->ints, count * sizeof *a->ints);
    case ATTRIBUTE_FLOATS:
        return !count || !memcmp(a->floats, b->floats, count * sizeof *a->floats);
    case ATTRIBUTE_STRING: return !strcmp(a->string, b->string);
    default:
        return a->tensor->type == b->tensor->type &&
               shape_equal(&a->tensor->shape, &b->tensor->shape);
    }
}

const char *other_attribute(const Node *a, const Node *b) {
    FOR_EACH (const Attribute, attribute, a->attributes)
        if (!same_attribute(attribute, node_attribute(b, attribute->name)))
            return attribute->name;
    return NULL;
}

static const char *node_difference(Walker *old, const Node *a, Walker *new, const Node *b,
                                   Arena *arena) {
    if (a->op != b->op)
        return arena_printf(arena, "stands where there was a %s", a->op->name);
    const char *attribute = other_attribute(a, b);
    attribute = attribute ? attribute : other_attribute(b, a);
    if (attribute)
        return arena_printf(arena, "differs in its attribute %s", quoted(arena, attribute));
    const char *difference = list_difference(old, a->inputs, new, b->inputs, a->op);
    return difference ? difference : list_difference(old, a->outputs, new, b->outputs, NULL);
}

const char *structure_difference(const Graph *old, const Graph *new, Arena *arena) {
    Walker before = {old, .numbers = NEW(arena, int, old->tensors.count)},
           after = {new, .numbers = NEW(arena, int, new->tensors.count)};
    if (list_difference(&before, old->inputs, &after, new->inputs, NULL))
        return "its inputs differ in number, type or shape; an input that was bound needs --bind "
               "again";
    const Node *a = next_node(&before), *b = next_node(&after);
    for (; a && b; a = next_node(&before), b = next_node(&after)) {
        const char *difference = node_difference(&before, a, &after, b, arena);
        if (difference)
            return arena_printf(arena, "%s %s %s", b->op->name, quoted(arena, b->name), difference);
    }
    if (a || b)
        return arena_printf(arena, "%s %s is %s", (a ? a : b)->op->name,
                            quoted(arena, (a ? a : b)->name), a ? "gone" : "new");
    return list_difference(&before, old->outputs, &after, new->outputs, NULL) ? "its outputs differ"
                                                                              : NULL;
}
