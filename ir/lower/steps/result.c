// Results: where a step stores, and the chain of pointwise nodes that it takes along.
#include "ir/lower/steps/state.h"

#include "ir/graph/elements.h"
#include "ir/lower/steps/steps.h"
#include "ir/reference/pointwise.h"
#include "support/numbers.h"

Result result_new(Lowering *lowering) {
    Result result = {.formula.arena = lowering->program->arena,
                     .type = lowering->is_double ? VALUE_DOUBLE : VALUE_FLOAT};
    result.formula.result = formula_typed_input(&result.formula, 0, result.type);
    PUSH(result.formula.arena, &result.views, (View){.buffer = NO_BUFFER});
    return result;
}

int result_add_view(Result *result, View operand) {
    PUSH(result->formula.arena, &result->views, operand);
    return formula_typed_input(&result->formula, result->views.count - 1, result->type);
}

int result_add_tensor(Lowering *lowering, Result *result, const Tensor *operand, Shape shape,
                      int inner_axis) {
    if (is_literal(operand))
        return type_is_float(operand->type)
                   ? formula_weight(&result->formula, tensor_element(operand, 0))
                   : formula_integer(&result->formula, *(const int64_t *)operand->data);
    if (operand->data)
        return result_add_view(result, constant_view(lowering, operand, shape, inner_axis));
    View view = tensor_view(lowering, (int)(operand - lowering->graph->tensors.items));
    return result_add_view(result, lower_reshaped(lowering, view, &shape));
}

static ValueType lane_type(ElementType type) {
    return type == TYPE_F64 ? VALUE_DOUBLE : VALUE_FLOAT;
}

int formula_unpack(Formula *formula, int term, ElementType type) {
    Term given = formula->terms.items[term];
    if (!type_is_wide_integer(type) && given.kind == TERM_INPUT)
        return formula_typed_input(formula, given.arguments[0], lane_type(type));
    if (!type_is_wide_integer(type) || given.type == VALUE_INTEGER)
        return term;
    term = given.kind == TERM_PACK ? given.arguments[0]
                                   : formula_unary(formula, TERM_UNPACK_INTEGER, term);
    return type == TYPE_U32 ? formula_wrap(formula, term, 32, false) : term;
}

int formula_pack(Formula *formula, int term, ElementType type) {
    if (!type_is_wide_integer(type))
        return formula_as(formula, term, lane_type(type));
    return formula_unary(formula, TERM_PACK, formula_as(formula, term, VALUE_INTEGER));
}

typedef struct {
    int tensor, term;
} Binding;

typedef struct {
    Lowering *lowering;
    Result *result;
    int axes_after_column;
    ARRAY(Binding) bindings;
} Composer;

static int term_of(Composer *composer, int tensor) {
    FOR_EACH (Binding, binding, composer->bindings)
        if (binding->tensor == tensor)
            return binding->term;
    const Tensor *operand = &composer->lowering->graph->tensors.items[tensor];
    int term = result_add_tensor(composer->lowering, composer->result, operand, operand->shape,
                                 operand->shape.rank - 1 - composer->axes_after_column);
    term = formula_unpack(&composer->result->formula, term, operand->type);
    PUSH(composer->lowering->scratch, &composer->bindings, (Binding){tensor, term});
    return term;
}

// Extends the result's formula, whose present value is that of tensor `source`, by the chain.
static void apply_chain(Lowering *lowering, Result *result, int source, int axes_after_column) {
    Composer composer = {lowering, result, .axes_after_column = axes_after_column};
    Formula *formula = &result->formula;
    ElementType type = lowering->graph->tensors.items[source].type;
    PUSH(lowering->scratch, &composer.bindings,
         (Binding){source, formula_unpack(formula, formula->result, type)});
    FOR_EACH (int, member, lowering->chain->members) {
        const Node *node = &lowering->graph->nodes.items[*member];
        if (node == lowering->scaling) {
            PUSH(lowering->scratch, &composer.bindings,
                 (Binding){node->outputs.items[0], composer.bindings.items[0].term});
            formula->result = composer.bindings.items[0].term;
            continue;
        }
        int count = (int)max_i64(node->inputs.count, 3),
            *terms = NEW(lowering->scratch, int, count);
        Call call = call_of(lowering->graph, node, lowering->scratch);
        for (int i = 0; i < count; i++)
            terms[i] = call_input(&call, i) && operator_reads(node->op, i)
                           ? term_of(&composer, node->inputs.items[i])
                           : NO_TERM;
        formula->result = pointwise_apply(&call, formula, terms);
        type = call_output(&call, 0)->type;
        PUSH(lowering->scratch, &composer.bindings,
             (Binding){node->outputs.items[0], formula->result});
    }
    formula->result = formula_pack(formula, formula->result, type);
    lowering->chain = NULL;
}

const float *lower_take_scales(Lowering *lowering, const Call *call, int axis) {
    int sums = call->node->outputs.items[0];
    if (!lowering->chain || lowering->uses[sums] != 1 || lowering->precision != PRECISION_FP16 ||
        !lowering->formats[call->node->inputs.items[0]].is_quantized)
        return NULL;
    Shape by_column = call_output(call, 0)->shape;
    for (int other = 0; other < by_column.rank; other++)
        by_column.dims[other] = other == axis ? by_column.dims[axis] : 1;
    FOR_EACH (const int, member, lowering->chain->members) {
        const Node *node = &lowering->graph->nodes.items[*member];
        if (!node_is(node, "Mul") || node->inputs.items[0] != sums)
            continue;
        const Tensor *scales = &call->tensors[node->inputs.items[1]];
        if (!scales->data || scales->type != TYPE_F32 ||
            !shape_broadcasts_to(&scales->shape, &by_column))
            return NULL;
        lowering->scaling = node;
        return elements_broadcast(call->scratch, scales, &by_column);
    }
    return NULL;
}

static const Node *chain_root(const Lowering *lowering) {
    const Ints *members = &lowering->chain->members;
    return &lowering->graph->nodes.items[members->items[members->count - 1]];
}

int final_tensor(const Lowering *lowering, const Call *call) {
    return (lowering->chain ? chain_root(lowering) : call->node)->outputs.items[0];
}

Shape lower_stored_shape(const Lowering *lowering, const Call *call) {
    return lowering->graph->tensors.items[final_tensor(lowering, call)].shape;
}

// A step writes padding only after its own columns, and only up to the end of their vector.
static bool can_fill(const View *destination, int column_axis) {
    return destination->buffer != NO_BUFFER &&
           (!destination->zeros ||
            (destination->padded_axis == column_axis &&
             (destination->shape.dims[column_axis] + destination->zeros) % LANES == 0));
}

static int count_readers(const Formula *formula, int term) {
    int count = 0;
    FOR_EACH (const Term, reader, formula->terms)
        for (int i = 0; i < term_info(reader->kind)->arity; i++)
            count += reader->arguments[i] == term;
    return count;
}

// For a result that is stored as bytes. A quantiser that Weft has placed itself hides far more than
// a rough sigmoid does to a SiLU.
static void cheapen_quantizer(Formula *formula, bool may_be_rough) {
    Term *terms = formula->terms.items;
    if (terms[formula->result].kind != TERM_SATURATE)
        return;
    terms[formula->result].kind = TERM_CLAMP;
    FOR_EACH (const Term, product, formula->terms)
        for (int i = 0; may_be_rough && product->kind == TERM_MULTIPLY && i < 2; i++) {
            Term *gate = &terms[product->arguments[i]];
            if (gate->kind == TERM_SIGMOID && gate->type == VALUE_FLOAT &&
                gate->arguments[0] == product->arguments[!i] &&
                count_readers(formula, product->arguments[i]) == 1)
                gate->kind = TERM_ROUGH_SIGMOID;
        }
}

static void send_to_tensor(Lowering *lowering, Result *result, int source, int tensor,
                           int column_axis) {
    const Shape *shape = &lowering->graph->tensors.items[tensor].shape;
    int first_of_chain = result->views.count;
    bool may_be_rough = lowering->chain && chain_root(lowering)->may_be_quantized;
    if (lowering->chain)
        apply_chain(lowering, result, source,
                    column_axis == NO_AXIS ? 0 : shape->rank - 1 - column_axis);
    Value *value = &lowering->values[tensor];
    value->view = can_fill(&value->destination, column_axis)
                      ? value->destination
                      : new_tensor_view(lowering, tensor, shape, column_axis);
    result->views.items[0] = value->view;
    if (lower_storage_of(lowering, &value->view) == STORAGE_QUANTIZED)
        cheapen_quantizer(&result->formula, may_be_rough);
    for (int i = first_of_chain; i < result->views.count; i++)
        result->views.items[i] = view_broadcast(result->views.items[i], shape);
}

void result_to_output(Lowering *lowering, Result *result, const Call *call, int column_axis) {
    send_to_tensor(lowering, result, call->node->outputs.items[0], final_tensor(lowering, call),
                   column_axis);
}

void result_to_output_by_tokens(Lowering *lowering, Result *result, const Call *call) {
    int tensor = final_tensor(lowering, call), depth = call_output(call, 0)->shape.rank - 1;
    View *destination = &lowering->values[tensor].destination;
    if (destination->buffer == NO_BUFFER && depth >= 3) {
        View tokens_first =
            view_move_axis(view_row_major(&call_output(call, 0)->shape), depth - 1, depth - 2);
        *destination = view_move_axis(new_tensor_view(lowering, tensor, &tokens_first.shape, depth),
                                      depth - 2, depth - 1);
    }
    result_to_output(lowering, result, call, depth);
}

View result_to_temporary(Lowering *lowering, Result *result, const Shape *shape, int column_axis,
                         Storage storage) {
    result->views.items[0] = new_arena_view(lowering, shape, column_axis, storage);
    return result->views.items[0];
}

int lower_column_axis(const Lowering *lowering, const Call *call, const View *input) {
    int tensor = final_tensor(lowering, call);
    const View *destination = &lowering->values[tensor].destination;
    if (destination->buffer != NO_BUFFER && destination->zeros)
        return destination->padded_axis;
    if (lowering->formats[tensor].is_wanted_as_image)
        return CHANNEL_AXIS;
    return view_inner_axis(input);
}

// The chain's largest stored input, which decides the layout of its result.
static int main_source(const Lowering *lowering) {
    const Tensor *tensors = lowering->graph->tensors.items;
    int best = NO_TENSOR;
    int64_t most = -1;
    FOR_EACH (int, member, lowering->chain->members) {
        const Node *node = &lowering->graph->nodes.items[*member];
        for (int i = 0; i < node->inputs.count; i++) {
            int input = node->inputs.items[i];
            if (input == NO_TENSOR || !operator_reads(node->op, i) ||
                (!tensors[input].data && lowering->values[input].view.buffer == NO_BUFFER))
                continue;
            int64_t size = tensors[input].data ? 0 : shape_elements(&tensors[input].shape);
            if (size > most) {
                most = size;
                best = input;
            }
        }
    }
    return best;
}

void lower_chain(Lowering *lowering) {
    Call root = call_of(lowering->graph, chain_root(lowering), lowering->scratch);
    int source = main_source(lowering);
    View input = view_broadcast(tensor_view(lowering, source), &call_output(&root, 0)->shape);
    Result result = result_new(lowering);
    send_to_tensor(lowering, &result, source, final_tensor(lowering, &root),
                   lower_column_axis(lowering, &root, &input));
    add_map(lowering, result, input);
}

bool lower_into_conversion(Lowering *lowering, View input, const Formula *formula) {
    Program *program = lowering->program;
    FOR_EACH (const int, reader, program->buffers.items[input.buffer].readers) {
        Step *step = &program->steps.items[*reader];
        const Buffer *output = &program->buffers.items[step->output.buffer];
        if ((step->kind != STEP_MAP && step->kind != STEP_LOOKUP) || !step_has_bare_formula(step) ||
            step->input.buffer != input.buffer || output->kind != BUFFER_ARENA ||
            output->storage != STORAGE_F16 ||
            step_rows(step) * step->extent[COLUMN_AXIS] < shape_elements(&input.shape))
            continue;
        step->formula = *formula;
        step->name = lowering->name;
        step->checks_input = lowering->checks_input;
        return true;
    }
    return false;
}
