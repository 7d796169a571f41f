// Chooses how each tensor is stored. Feature maps are fp16. What may leave fp16's range (a square,
// an exponential, a sum, a huge constant) or arrives as fp32 is fp32, and so is what follows from
// it, up to the next operator that reads halves anyway. A node of a higher precision reads and
// writes fp32. An integer takes the narrowest storage that holds its type, or for int64 its
// proved range.
#include "ir/lower/steps/state.h"

#include "ir/graph/elements.h"
#include "ir/lower/intervals.h"
#include "ir/lower/steps/bytes.h"

static Storage storage_for(ElementType type, bool is_wide) {
    if (type_bits(type) == 64)
        return port_storage(type);
    if (type_is_wide_integer(type))
        return STORAGE_I32;
    bool needs_floats = type_bits(type) > 8 && (is_wide || !type_is_float(type));
    return needs_floats ? STORAGE_F32 : STORAGE_F16;
}

static bool fits_32_bits(ElementType type, Interval interval) {
    return type_is_wide_integer(type) && interval.low > INT32_MIN && interval.high <= INT32_MAX;
}

Storage constant_storage(const Tensor *constant) {
    bool is_narrow = type_is_wide_integer(constant->type) &&
                     fits_32_bits(constant->type, interval_of_constant(constant));
    return is_narrow                        ? STORAGE_I32
           : type_bits(constant->type) < 32 ? STORAGE_F32
                                            : storage_for(constant->type, true);
}

static void narrow_integers(const Graph *graph, Arena *arena, Format *formats) {
    const Interval *intervals = find_intervals(graph, arena);
    for (int i = 0; i < graph->tensors.count; i++) {
        const Tensor *tensor = &graph->tensors.items[i];
        if (tensor->data)
            formats[i].storage = constant_storage(tensor);
        else if (fits_32_bits(tensor->type, intervals[i]))
            formats[i].storage = STORAGE_I32;
    }
}

static bool reads_halves(const Node *node, int input) {
    return node->op->reads_halves && node->precision == PRECISION_FP16 &&
           !operator_keeps_wide(node->op, input);
}

static bool passes_width_on(const Node *node, int input, ElementType type) {
    if (!operator_reads(node->op, input) || node->op->reads_halves || node->op->narrows)
        return false;
    return type_is_float(type) || node->op->formula; // an index says nothing of the result
}

static void spread_forwards(const Graph *graph, const Node *node, Arena *arena, Format *formats) {
    const Operator *op = node->op;
    Call call = call_of(graph, node, arena);
    bool is_wide = node->precision != PRECISION_FP16 || (op->widens && op->widens(&call)) ||
                   (!op->reads_halves && constant_beyond_halves(&call));
    bool is_from_image = op->reads_image;
    int rank = call_output(&call, 0)->shape.rank;
    for (int i = 0; i < node->inputs.count; i++) {
        const Tensor *input = call_input(&call, i);
        if (!input || input->data)
            continue;
        const Format *format = &formats[node->inputs.items[i]];
        is_wide |= format->storage != STORAGE_F16 && passes_width_on(node, i, input->type);
        is_from_image |= format->is_from_image && !op->is_reshape && !op->reorders_axes &&
                         input->shape.rank == rank;
    }
    FOR_EACH (int, output, node->outputs)
        if (*output != NO_TENSOR)
            formats[*output] = (Format){storage_for(graph->tensors.items[*output].type, is_wide),
                                        .is_from_image = is_from_image};
}

Format *choose_formats(const Graph *graph, Arena *arena) {
    const Tensor *tensors = graph->tensors.items;
    Format *formats = NEW(arena, Format, graph->tensors.count);
    FOR_EACH (int, input, graph->inputs)
        formats[*input].storage =
            storage_for(tensors[*input].type, tensors[*input].type != TYPE_F16);
    FOR_EACH (Node, node, graph->nodes)
        spread_forwards(graph, node, arena, formats);

    int *wide_uses = graph_count_uses(graph, arena);
    FOR_EACH (int, output, graph->outputs)
        formats[*output].is_only_an_output = wide_uses[*output] == 1;
    FOR_EACH (Node, node, graph->nodes) {
        if (node->op->reads_image)
            formats[node->inputs.items[0]].is_wanted_as_image = true;
        for (int i = 0; i < node->inputs.count; i++) {
            int input = node->inputs.items[i];
            if (input == NO_TENSOR)
                continue;
            if (node->precision != PRECISION_FP16)
                formats[input].storage = storage_for(tensors[input].type, true);
            else if (reads_halves(node, i) && !--wide_uses[input])
                formats[input].storage = storage_for(tensors[input].type, false);
        }
    }
    narrow_integers(graph, arena, formats);
    return formats;
}

static bool reads_bytes(const Call *call, int input, const bool *needs_halves) {
    const Node *node = call->node;
    if (node->op->takes_bytes)
        return input == 0 && node->precision == PRECISION_FP16 && node->op->takes_bytes(call);
    if (!keeps_elements(call))
        return node->op->formula;
    FOR_EACH (const int, output, node->outputs)
        if (needs_halves[*output])
            return false;
    return true;
}

// fp16 holds such a tensor exactly too, and does so if any reader would have to convert the bytes.
void choose_quantized_formats(const Graph *graph, bool prefers_signed, Arena *arena,
                              Format *formats) {
    ByteRange *ranges = NEW(arena, ByteRange, graph->tensors.count);
    bool *needs_halves = NEW(arena, bool, graph->tensors.count), has_quantizer = false;
    FOR_EACH (const Node, node, graph->nodes) {
        Call call = call_of(graph, node, arena);
        has_quantizer |= node_is(node, "Saturate") || node_is(node, "Round");
        FOR_EACH (const int, output, node->outputs)
            if (*output != NO_TENSOR)
                ranges[*output] = byte_range_after(&call, ranges);
    }
    for (int index = graph->nodes.count - 1; index >= 0; index--) {
        Call call = call_of(graph, &graph->nodes.items[index], arena);
        for (int i = 0; i < call.node->inputs.count; i++) {
            int input = call.node->inputs.items[i];
            if (input != NO_TENSOR && is_byte_range(ranges[input]))
                needs_halves[input] |= !reads_bytes(&call, i, needs_halves);
        }
    }
    for (int i = 0; has_quantizer && i < graph->tensors.count; i++) {
        if (!is_byte_range(ranges[i]))
            continue;
        formats[i].is_quantized = true;
        bool is_signed = prefers_signed && ranges[i].low >= INT8_MIN && ranges[i].high <= INT8_MAX;
        formats[i].zero_point = is_signed ? -INT8_MIN : -ranges[i].low;
        formats[i].storage = needs_halves[i] ? STORAGE_F16 : STORAGE_QUANTIZED;
    }
}
