#include "compiler/frontend/import/lengths/rules.h"

#include "ir/accuracy/traits.h"
#include "support/core/text.h"
#include "support/numbers.h"

#include <inttypes.h>
#include <math.h>

Dynamic dynamic_of(const Importer *importer, int tensor) {
    const Lengths *lengths = &importer->whole->lengths;
    return tensor != NO_TENSOR && tensor < lengths->by_tensor.count
               ? lengths->by_tensor.items[tensor]
               : (Dynamic){0};
}

Dynamic *dynamic_for(Importer *importer, int tensor) {
    Lengths *lengths = &importer->whole->lengths;
    while (lengths->by_tensor.count <= tensor)
        PUSH(importer->scratch, &lengths->by_tensor, (Dynamic){0});
    return &lengths->by_tensor.items[tensor];
}

bool has_length(const Importer *importer, int tensor) {
    return dynamic_of(importer, tensor).length.is_open;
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
    dynamic_for(site->importer, filled)->length = length;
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

int choose_with_lengths(Importer *importer, Builder *b, int condition, int yes, int no) {
    Length first = dynamic_of(importer, yes).length, second = dynamic_of(importer, no).length;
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
        dynamic_for(importer, chosen)->length = (Length){true, open, .count = count};
    return chosen;
}

static const char *count_name(const Importer *importer, int tensor) {
    Graph *graph = importer->graph;
    const char *name = arena_printf(graph->arena, "%s%s_count", importer->prefix,
                                    graph->tensors.items[tensor].name);
    while (wiring_find(&importer->wiring, name))
        name = arena_printf(graph->arena, "%s_", name);
    return name;
}

static void report_count(Importer *importer, const char *subject, int tensor, int axis, int count) {
    Graph *graph = importer->graph;
    PUSH(importer->scratch, &importer->whole->lengths.counts, count);
    graph_note(
        graph,
        "%s has room for %" PRId64
        " rows; the added output %s says how many are real, there and in what is made from them",
        subject, graph->tensors.items[tensor].shape.dims[axis],
        quoted(importer->scratch, graph->tensors.items[count].name));
}

// Each of these three gives its count as a second output. `mask` is from read_unpacked().
static Status add_selection(Site *site, int mask) {
    Importer *importer = site->importer;
    Graph *graph = importer->graph;
    Node *node = site->node;
    bool suppresses = node_is(node, "NonMaxSuppression");
    if (node->outputs.count != 1)
        return FAIL("%s %s: must have one output", node->op->name,
                    quoted(importer->scratch, node->name));
    int result = node->outputs.items[0], axis = node_is(node, "NonZero");
    int count = graph_add_tensor(graph, count_name(importer, result), TYPE_I64, (Shape){0}, NULL);
    int chosen =
        mask == NO_TENSOR
            ? result
            : graph_add_tensor(graph, arena_printf(graph->arena, "%s/unpacked", node->name),
                               TYPE_I64, (Shape){0}, NULL);
    node->outputs =
        (Ints){arena_copy(importer->scratch, (int[]){chosen, count}, 2 * sizeof(int)), 2, 2};
    TRY(graph_add_node(graph, *node));
    if (mask != NO_TENSOR) {
        replace_node(site, pack_choices(site, chosen, mask));
        node->outputs.items[0] = result;
        node->outputs.count = 1;
        if (failed(site->b->status))
            return OK;
        TRY(graph_add_node(graph, *node));
        dynamic_for(importer, result)->unpacked = (Unpacked){UNPACKED_CHOICES, chosen, mask};
    }
    if (graph->tensors.items[count].data && !suppresses)
        return OK;
    if (node_is(node, "Compress"))
        TRY(resolve_axis(node_int(node, "axis", 0), graph->tensors.items[result].shape.rank,
                         &axis));
    if (suppresses)
        report_count(importer,
                     arena_printf(importer->scratch, "NonMaxSuppression %s",
                                  quoted(importer->scratch, node->name)),
                     result, axis, count);
    int scalar = build_reshape(site->b, count, (Shape){0});
    dynamic_for(importer, result)->length = (Length){true, axis, scalar, .is_reported = suppresses};
    return OK;
}

static int first_unknown_parameter(const Graph *graph, const Node *node) {
    for (int i = 0; i < node->inputs.count && i < node->op->max_inputs; i++) {
        int input = node->inputs.items[i];
        if (operator_needs_constant(node->op, i) && input != NO_TENSOR &&
            !graph->tensors.items[input].data)
            return input;
    }
    return NO_TENSOR;
}

static Status apply_rule(Site *site, const Onnx__NodeProto *stored) {
    const Importer *importer = site->importer;
    const Node given = *site->node;
    bool has_lengths = false;
    FOR_EACH (const int, input, given.inputs)
        has_lengths |= has_length(importer, *input);
    int unknown = first_unknown_parameter(importer->graph, &given);
    if (!has_lengths && unknown == NO_TENSOR)
        return OK;
    Status status = operator_check((Call[]){call_of(importer->graph, &given, importer->scratch)});
    bool is_malformed = failed(status) && unknown == NO_TENSOR;
    status_free(status);
    if (is_malformed)
        return OK; // which adding it will report
    site->node->inputs.items =
        arena_copy(importer->scratch, given.inputs.items, (size_t)given.inputs.count * sizeof(int));
    Rule *rule = rule_for_shapes(&given) ? rule_for_shapes(&given) : rule_for_elements(&given);
    bool has_inputs = given.inputs.count >= given.op->min_inputs;
    for (int i = 0; has_inputs && i < given.op->min_inputs; i++)
        has_inputs = given.inputs.items[i] != NO_TENSOR;
    if (rule && has_inputs && rule(site) &&
        (failed(site->b->status) ||
         first_unknown_parameter(importer->graph, site->node) == NO_TENSOR))
        return OK;
    if (unknown != NO_TENSOR)
        return import_refuse_unknown(importer, stored, &given, unknown);
    return FAIL(
        "%s %s: it would mix in the padding of an axis whose length depends on the data; %s",
        stored->op_type, quoted(importer->scratch, given.name),
        import_way_to_cut(importer, stored));
}

static Status add_node(Site *site, const Onnx__NodeProto *stored) {
    Importer *importer = site->importer;
    Node *node = site->node;
    int mask = read_unpacked(site);
    if (!failed(site->b->status))
        TRY(apply_rule(site, stored));
    if (failed(site->b->status))
        return OK;
    if (node_is_among(node, " NonMaxSuppression NonZero Compress "))
        return add_selection(site, mask);
    TRY(graph_add_node(importer->graph, *node));
    FOR_EACH (const int, output, node->outputs)
        if (*output != NO_TENSOR && site->result.is_open)
            dynamic_for(importer, *output)->length = site->result;
    if (!site->result.is_open && importer->whole->lengths.by_tensor.count)
        follow_bounds(site);
    return OK;
}

Status add_node_with_lengths(Importer *importer, const Onnx__NodeProto *stored, Node node) {
    const Node given = node;
    Builder builder = builder_for(importer->graph, &given, importer->scratch);
    Site site = {importer, &node, .b = &builder};
    Status status = add_node(&site, stored);
    if (!failed(status) && !failed(builder.status))
        follow_unpacked(&site, &given);
    if (!failed(builder.status))
        return status;
    return status_at(builder_finish(&builder, status), "%s %s", given.op->name,
                     quoted(importer->scratch, given.name));
}

Status add_count_outputs(Importer *importer) {
    Graph *graph = importer->graph;
    Ints told = {0};
    FOR_EACH (const int, output, graph->outputs) {
        Length length = dynamic_of(importer, *output).length;
        FOR_EACH (const int, count, told)
            length.is_reported |= *count == length.count;
        if (!length.is_open || length.is_reported)
            continue;
        PUSH(importer->scratch, &told, length.count);
        Node like = {.name = count_name(importer, *output)};
        Builder builder = builder_for(graph, &like, importer->scratch);
        int count = build_reshape(&builder, length.count, (Shape){1, {1}});
        TRY(builder_finish(&builder, OK));
        graph->tensors.items[count].name = like.name;
        report_count(importer,
                     arena_printf(importer->scratch, "output %s",
                                  quoted(importer->scratch, graph->tensors.items[*output].name)),
                     *output, length.axis, count);
    }
    FOR_EACH (const int, count, importer->whole->lengths.counts)
        PUSH(graph->arena, &graph->outputs, *count);
    return OK;
}
