// A model's inputs and outputs, which keep their ONNX types and layouts.
#include "ir/lower/steps/state.h"

#include "ir/graph/formula/spelling.h"
#include "ir/graph/minifloat.h"
#include "support/core/text.h"

Storage port_storage(ElementType type) {
    switch (type) {
    case TYPE_F16: return STORAGE_F16;
    case TYPE_F32: return STORAGE_F32;
    case TYPE_BF16: return STORAGE_BF16;
    case TYPE_F64: return STORAGE_F64;
    case TYPE_I64: return STORAGE_I64;
    case TYPE_U64: return STORAGE_U64;
    case TYPE_I32:
    case TYPE_U32: return STORAGE_I32;
    case TYPE_I16: return STORAGE_I16;
    case TYPE_U16: return STORAGE_U16;
    default: return type_is_signed(type) && !type_is_float(type) ? STORAGE_I8 : STORAGE_U8;
    }
}

static View add_port(Lowering *lowering, const Tensor *tensor, BufferKind kind) {
    work_on(lowering, tensor->name);
    int64_t elements;
    View view = view_dense(NO_BUFFER, &tensor->shape, NO_AXIS, &elements);
    bool is_narrow =
        type_bits(tensor->type) == 64 &&
        lowering->formats[tensor - lowering->graph->tensors.items].storage == STORAGE_I32;
    view.buffer = add_buffer(lowering, kind,
                             is_narrow ? STORAGE_I32_IN_64 : port_storage(tensor->type), elements);
    PUSH(lowering->program->arena, &lowered_model(lowering)->ports,
         (Port){view.buffer, tensor->shape, .type = tensor->type});
    return view;
}

// A port of 8-bit floats holds their codes.
static void recode(Lowering *lowering, int (*rule)(Formula *, int, ElementType), ElementType type,
                   View from, View to) {
    Result result = result_new(lowering);
    result.formula.result = rule(&result.formula, result.formula.result, type);
    result.views.items[0] = to;
    add_map(lowering, result, from);
}

static Status at_port(Lowering *lowering, const char *role) {
    return status_at(take_refusal(lowering), "%s %s", role,
                     quoted(lowering->scratch, lowering->name));
}

// Every other step reads the count. The caller's needs no step, unless it must outlast the run.
static void add_count(Lowering *lowering) {
    Model *model = lowered_model(lowering);
    const Repetition *repetition = &model->repetition;
    work_on(lowering, "the count of items");
    if (repetition->count == COUNT_FIXED) {
        void *count;
        model->count = lower_constant(lowering, STORAGE_I32, 1, &count);
        *(int32_t *)count = repetition->most_present;
        return;
    }
    View given = view_row_major(&(Shape){1, {1}});
    given.buffer = model->count = model->given_count =
        add_buffer(lowering, BUFFER_INPUT, port_storage(repetition->count_type), 1);
    if (!clears_absent_items(repetition))
        return;
    Result result = result_new(lowering);
    Formula *formula = &result.formula;
    int count = formula_as(
        formula, formula_unpack(formula, formula->result, repetition->count_type), VALUE_FLOAT);
    formula->result = formula_pack(
        formula, BINARY(MIN, BINARY(MAX, count, NUMBER(0)), NUMBER(repetition->most_present)),
        TYPE_I32);
    model->count =
        result_to_temporary(lowering, &result, &given.shape, NO_AXIS, STORAGE_I32).buffer;
    add_map(lowering, result, given);
}

static bool is_read_as_frame(const Graph *graph, int tensor) {
    FOR_EACH (const Node, node, graph->nodes)
        FOR_EACH (const int, input, node->inputs)
            if (*input == tensor)
                return node_is(node, "FitFrame");
    return true;
}

// Whether the last step alone could write the tensor, and would read no frame.
static bool is_made_last(const Lowering *lowering, int tensor) {
    const Graph *graph = lowering->graph;
    bool *is_of_frame = NEW(lowering->scratch, bool, graph->tensors.count);
    const Node *last = NULL;
    FOR_EACH (const Node, node, graph->nodes) {
        bool *own = &is_of_frame[node->outputs.items[0]];
        *own = node_is(node, "FitFrame");
        FOR_EACH (const int, input, node->inputs)
            *own |= node->op->formula && *input != NO_TENSOR && is_of_frame[*input];
        last = node_is(node, "CheckRange") ? last : node;
    }
    return last && last->outputs.items[0] == tensor && !last->op->place && !is_of_frame[tensor];
}

// An output is copied at the end if that copy is to clear the absent items, or if it would change
// before the model's last run.
static View place_for_output(Lowering *lowering, int tensor, View port) {
    const Repetition *repetition = &lowered_model(lowering)->repetition;
    if (!clears_absent_items(repetition) &&
        (repetition->every <= 1 || is_made_last(lowering, tensor)))
        return port;
    return new_arena_view(lowering, &port.shape, NO_AXIS, lower_storage_of(lowering, &port));
}

Status add_ports(Lowering *lowering, View *out_outputs) {
    const Graph *graph = lowering->graph;
    const Repetition *repetition = &lowered_model(lowering)->repetition;
    if (is_counted(repetition))
        add_count(lowering);
    FOR_EACH (int, input, graph->inputs) {
        const Tensor *tensor = &graph->tensors.items[*input];
        View port = add_port(lowering, tensor, BUFFER_INPUT),
             *view = &lowering->values[*input].view;
        *view = port;
        if (type_is_minifloat(tensor->type) && shape_elements(&tensor->shape)) {
            *view = new_arena_view(lowering, &tensor->shape, NO_AXIS, STORAGE_F16);
            recode(lowering, minifloat_decode, tensor->type, port, *view);
        } else if (repetition->every > 1 && shape_elements(&tensor->shape) &&
                   !is_read_as_frame(graph, *input)) { // it is gone by the next run
            *view = new_arena_view(lowering, &tensor->shape, NO_AXIS,
                                   lower_storage_of(lowering, &port));
            lower_copy(lowering, port, *view);
        }
        TRY(at_port(lowering, "input"));
    }
    bool has_elements = false;
    for (int i = 0; i < graph->outputs.count; i++) {
        int output = graph->outputs.items[i];
        const Tensor *tensor = &graph->tensors.items[output];
        out_outputs[i] = add_port(lowering, tensor, BUFFER_OUTPUT);
        TRY(at_port(lowering, "output"));
        if (lowering->uses[output] == 1 && !type_is_minifloat(tensor->type))
            lowering->values[output].destination =
                place_for_output(lowering, output, out_outputs[i]);
        has_elements |= shape_elements(&tensor->shape) > 0;
    }
    return has_elements ? OK : FAIL("its outputs have no elements, so there is nothing to compute");
}

Status fill_outputs(Lowering *lowering, const View *outputs) {
    const Graph *graph = lowering->graph;
    for (int i = 0; i < graph->outputs.count; i++) {
        const Tensor *tensor = &graph->tensors.items[graph->outputs.items[i]];
        if (!shape_elements(&tensor->shape))
            continue;
        work_on(lowering, tensor->name);
        View value = tensor_view(lowering, graph->outputs.items[i]);
        if (type_is_minifloat(tensor->type))
            recode(lowering, minifloat_encode, tensor->type, value, outputs[i]);
        else
            lower_copy(lowering, value, outputs[i]);
        const View *place = &lowering->values[graph->outputs.items[i]].destination;
        Buffer *buffers = lowering->program->buffers.items;
        if (place->buffer != NO_BUFFER && !buffers[place->buffer].writers.count)
            buffers[place->buffer].elements = 0; // the output turned out to be a view
        TRY(at_port(lowering, "output"));
    }
    return OK;
}
