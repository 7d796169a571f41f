// The steps that run on tensor cores, and their weights.
#include "ir/lower/steps/arrange.h"

#include "ir/lower/steps/bytes.h"
#include "ir/lower/steps/state.h"
#include "support/numbers.h"

Weights weights_new(Lowering *lowering, Shape batch, int64_t columns, int64_t depth) {
    int64_t tile_depth = DEPTH_TILE * operand_packing(working_operand_type(lowering));
    int64_t tile_stride = columns * DEPTH_TILE, matrix = ceil_div(depth, tile_depth) * tile_stride,
            count;
    View view = view_dense(NO_BUFFER, &batch, NO_AXIS, &count);
    for (int axis = 0; axis < batch.rank; axis++)
        view.strides[axis] *= matrix;
    view = view_insert_axis(view, batch.rank);
    view.shape.dims[batch.rank] = columns;
    view.strides[batch.rank] = DEPTH_TILE;
    void *data;
    Storage storage =
        lowering->takes_bytes ? STORAGE_I16 : lower_working_storage(lowering); // pairs
    view.buffer = lower_constant(lowering, storage, count * matrix, &data);
    return (Weights){view, tile_stride, depth, .packed = data,
                     .totals = NEW(lowering->scratch, int, columns)};
}

void weights_set(Lowering *lowering, const Weights *weights, int64_t batch, int64_t column,
                 int64_t depth, float value) {
    int rank = weights->columns.shape.rank;
    int64_t matrix = rank > 1 ? weights->columns.strides[rank - 2] : 0;
    int64_t term = lowering->takes_bytes ? depth / 2 : depth,
            place = batch * matrix + term / DEPTH_TILE * weights->depth_tile_stride +
                    column * DEPTH_TILE + term % DEPTH_TILE;
    if (!lowering->takes_bytes) {
        lower_set_weight(lowering, weights->packed, place, value);
        return;
    }
    ((int8_t *)weights->packed)[2 * place + depth % 2] = (int8_t)value;
    weights->totals[column] += (int)value;
}

Weights **weights_kept(Lowering *lowering, const Call *call, bool is_transposed) {
    Value *value = &lowering->values[call->node->inputs.items[1]];
    OperandType type = working_operand_type(lowering);
    return &value->packed[is_transposed][type == OPERAND_TF32 ? OPERAND_F32 : type];
}

bool can_multiply_bytes(const Tensor *weights, int64_t channels, int64_t depth) {
    return round_up(channels, LANES) % VECTOR_BYTES == 0 &&
           depth <= INT32_MAX / (UINT8_MAX * -INT8_MIN) && holds_int8(weights);
}

Weights weights_from_view(Lowering *lowering, View columns_by_depth) {
    int depth_axis = columns_by_depth.shape.rank - 1;
    View vectors = lower_as_vectors(lowering, columns_by_depth, depth_axis);
    return (Weights){view_remove_axis(vectors, depth_axis), DEPTH_TILE,
                     .real_depth = vectors.shape.dims[depth_axis]};
}

Weights weights_from_kernels(Lowering *lowering, View kernels) {
    enum { Y = 2, X, CHANNEL };
    View dense = new_arena_view(lowering, &kernels.shape, CHANNEL, lower_working_storage(lowering));
    lower_copy(lowering, kernels, dense);
    return (Weights){view_remove_axis(view_remove_axis(view_remove_axis(dense, CHANNEL), X), Y),
                     DEPTH_TILE, .real_depth = shape_span(&kernels.shape, Y, CHANNEL + 1)};
}

// The bytes are multiplied as they are, and the bias takes back what their zero point adds.
static Affine less_zero_point(Lowering *lowering, const Step *step, const Weights *weights,
                              Affine affine) {
    int64_t columns = step->extent[COLUMN_AXIS];
    double zero_point = buffer_of(lowering->program, &step->input)->zero_point;
    float *bias = NEW(lowering->scratch, float, columns),
          *scales = NEW(lowering->scratch, float, columns);
    for (int64_t i = 0; i < columns; i++) {
        bias[i] = (float)((affine.bias ? affine.bias[i] : 0) - zero_point * weights->totals[i]);
        scales[i] = affine.scales ? affine.scales[i] : 1;
    }
    return (Affine){bias, scales};
}

// The frame has the step's six axes, or its last five. Its last view is of the weights.
static void add_matmul(Lowering *lowering, Frame *frame, const Result *result,
                       const StepWindow window[2], const Weights *weights, Affine affine,
                       int64_t bias_groups) {
    Step step;
    if (!frame_to_step(lowering, frame, result, STEP_MATMUL, &step))
        return;
    step.operand_type = working_operand_type(lowering);
    step.window[0] = window[0];
    step.window[1] = window[1];
    step.channels = (int)round_up(frame_input(frame)->shape.dims[frame_rank(frame) - 1], LANES) /
                    operand_packing(step.operand_type);
    step.real_depth = weights->real_depth;
    step.has_gaps = weights->has_gaps;
    step.weights = view_access(&frame->views[frame->count - 1]);
    step.weights.strides[WIDTH_AXIS] = weights->depth_tile_stride;
    step.weights.is_vector = false; // its vectors run along the depth, not the columns
    if (lowering->takes_bytes)
        affine = less_zero_point(lowering, &step, weights, affine);
    set_affine(lowering, affine, bias_groups * step.extent[COLUMN_AXIS], &step);
    step.bias.strides[BATCH_RANK - 1] = bias_groups > 1 ? step.extent[COLUMN_AXIS] : 0;
    program_add_step(lowering->program, &step);
}

// The weights' columns, with `row_axes` more axes before the last along which they repeat.
static View weights_over(const Weights *weights, int row_axes, const Shape *shape) {
    View view = weights->columns;
    for (int i = 0; i < row_axes; i++)
        view = view_insert_axis(view, view.shape.rank - 1);
    return view_broadcast(view, shape);
}

void add_convolution(Lowering *lowering, Result result, View input, const StepWindow window[2],
                     const Weights *weights, Affine affine) {
    const Shape *shape = &result.views.items[0].shape;
    Frame frame = frame_of(lowering, &result, input);
    frame_add(&frame, weights_over(weights, 3, shape));
    add_matmul(lowering, &frame, &result, window, weights, affine, shape->dims[0]);
}

void add_product(Lowering *lowering, Result result, View input, const Weights *weights,
                 Affine affine) {
    Shape shape = result.views.items[0].shape;
    View repeated = weights_over(weights, 1, &shape);
    int last = shape.rank - 1;
    shape.dims[last] = input.shape.dims[input.shape.rank - 1];
    Frame frame = frame_of(lowering, &result, view_broadcast(input, &shape));
    const View *columns = frame_add(&frame, repeated);

    // An axis along which the weights repeat only adds rows, which a tile may straddle.
    int batch_end = 0;
    for (int axis = 0; axis < last; axis++)
        if (columns->strides[axis])
            frame_move_axis(&frame, axis, batch_end++);
    int row_axes = frame_compact(&frame, batch_end, last) - batch_end;
    int batch_axes = frame_compact(&frame, 0, batch_end);
    if (batch_axes > BATCH_RANK || row_axes > COLUMN_AXIS - BATCH_RANK) {
        lower_refuse(lowering, "its batch has too many independent axes; reshape them into one");
        return;
    }
    for (; row_axes < COLUMN_AXIS - BATCH_RANK; row_axes++)
        frame_insert_axis(&frame, batch_axes);

    StepWindow window[2];
    for (int i = 0; i < 2; i++)
        window[i] =
            (StepWindow){.taps = 1,
                         .stride = 1,
                         .dilation = 1,
                         .input_extent = (int)frame.views[0].shape.dims[batch_axes + 1 + i]};
    add_matmul(lowering, &frame, &result, window, weights, affine, 1);
}
