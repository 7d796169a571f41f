// What an operator's `lower` works with. It either names its output as a view of its input:
//
//     lower_bind(lowering, call, 0, view_permute(lower_input(lowering, call, 0), order));
//
// or opens a result, and adds the steps that fill it (ir/lower/steps/steps.h):
//
//     Result result = result_new(lowering);
//     result_to_output(lowering, &result, call, CHANNEL_AXIS);
//     add_pool(lowering, result, ...);
#pragma once

#include "ir/graph/operator.h"
#include "ir/program/program.h"

enum { CHANNEL_AXIS = 1 };

// Records why the node cannot be lowered. The first reason is reported when its `lower` returns,
// and until then the functions here are safe to call and add nothing.
PRINTF_LIKE(2) void lower_refuse(Lowering *lowering, const char *format, ...);

View lower_input(Lowering *lowering, const Call *call, int input);
void lower_bind(Lowering *lowering, const Call *call, int output, View view);

// An earlier node of that operator which has the same first input, and has stored its result in the
// arena with no rounding; or NULL.
const Node *lower_earlier_reader(const Lowering *lowering, const Call *call, const char *op,
                                 View *out_result);

// What the node's products and windows work on: fp16, fp32 at a higher precision, float64,
// or quantised bytes.
Storage lower_working_storage(const Lowering *lowering);

// The same elements as vectors along `axis`, copied if they are not that already. The second takes
// the working storage.
View lower_as_vectors_of(Lowering *lowering, View view, int axis, Storage storage);
View lower_as_vectors(Lowering *lowering, View view, int axis);
View lower_input_as_image(Lowering *lowering, const Call *call); // the first, copied at most once

// The same elements in another shape, copied if no strides can express it.
View lower_reshaped(Lowering *lowering, View view, const Shape *shape);

// Binds the first output to `view` in the output's shape; a copy goes straight to its place.
void lower_bind_reshaped(Lowering *lowering, const Call *call, View view);

// A tensor's destination is where a later node would like it: a part of a concatenation, or the
// model's output. An operator's `place`, which runs from the last node to the first, passes
// destinations on.
bool lower_output_destination(const Lowering *lowering, const Call *call, View *out_destination);
bool lower_input_destination(const Lowering *lowering, const Call *call, int input,
                             View *out_destination);
View lower_make_output_destination(Lowering *lowering, const Call *call,
                                   const View *preferred); // or NULL
void lower_offer_destination(Lowering *lowering, const Call *call, int input, View destination);
void lower_offer_reshaped_destination(Lowering *lowering, const Call *call,
                                      View destination); // to input 0

// Copies an input to `place`, unless it was written there.
void lower_deliver(Lowering *lowering, const Call *call, int input, View place);

// The end of a step: the formula that its value passes through, and where that is stored.
typedef struct {
    Formula formula;
    ARRAY(View) views; // the output, then the formula's operands
    ValueType type;    // of the value, and of the operands that the operator adds
} Result;

// Its formula is the value itself, until the caller extends `formula.result`.
Result result_new(Lowering *lowering);

// Both return the term that reads the operand, which must broadcast to the output when the step is
// added.
int result_add_view(Result *result, View operand);
int result_add_tensor(Lowering *lowering, Result *result, const Tensor *operand, Shape shape,
                      int inner_axis);

// For a product of quantised values: the constant, for each place along `axis`, by which the chain
// would first multiply it. The caller does that instead. NULL if there is none.
const float *lower_take_scales(Lowering *lowering, const Call *call, int axis);

// Sends the result to the node's output, through the pointwise nodes that are fused after it. A
// step will then run its vectors along `column_axis`; with NO_AXIS, along any. Their operands are
// added in the output's shape, so an operator that rearranges the output can do the same to them.
void result_to_output(Lowering *lowering, Result *result, const Call *call, int column_axis);
// The same for [..., head, token, depth], with each token's heads side by side, which makes the
// usual Transpose and Reshape after attention a view.
void result_to_output_by_tokens(Lowering *lowering, Result *result, const Call *call);
View result_to_temporary(Lowering *lowering, Result *result, const Shape *shape, int column_axis,
                         Storage storage);

// That of the node's output, unless it is repeated over an image (Operator.repeatable_depth).
Shape lower_stored_shape(const Lowering *lowering, const Call *call);

// The axis that vectors should run along for an output laid out like `input`.
int lower_column_axis(const Lowering *lowering, const Call *call, const View *input);
Storage lower_storage_of(const Lowering *lowering, const View *view);

// Gives the formula, and the node's name, to an earlier step that only converts all of `input` to
// fp16. False if there is none.
bool lower_into_conversion(Lowering *lowering, View input, const Formula *formula);

// A zeroed constant that the caller fills.
int lower_constant(Lowering *lowering, Storage storage, int64_t elements, void **out_data);
// Into a constant of the working storage. Refuses a weight that overflows.
void lower_set_weight(Lowering *lowering, void *weights, int64_t place, float weight);

// A constant input that is only copied from, such as an embedding: as narrow as the node's output.
View lower_table(Lowering *lowering, const Call *call, int input);

// Between a lane that holds an element of `type` and its value.
int formula_unpack(Formula *formula, int term, ElementType type);
int formula_pack(Formula *formula, int term, ElementType type);
