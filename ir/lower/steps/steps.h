// One function for each kind of step. Each takes views in the operator's own axis order, and
// arranges them into the step's rows and columns. A Result may be used for several steps.
#pragma once

#include "ir/lower/steps/lowering.h"
#include "ir/program/frames.h"

// A copy whose views can be changed without changing the original's.
Result result_copy(Result result);

void add_map(Lowering *lowering, Result result, View input);

// `tables` has an entry for each axis: NULL, or for each output coordinate the input's, or -1.
void add_lookup(Lowering *lowering, Result result, View input, const int32_t *const *tables,
                Scalar fill);

// Output i along `axis` is a weighted sum of `count` inputs. With no `indices` it is input i.
typedef struct {
    int axis, count;
    const int32_t *indices;
    const float *weights;
} AxisTaps;

// `input` holds vectors of the working storage along `column_axis`.
void add_resample(Lowering *lowering, Result result, View input, const AxisTaps taps[2],
                  int column_axis);

typedef struct {
    Combiner combiner;
    Axes axes;                   // along which the result, which has the input's rank, has size 1
    double scale;                // multiplies the result
    const View *centre;          // NULL, or of the result's shape
    float low_limit, high_limit; // for COMBINE_SUM_OF_GRADES
} Reducing;

int reduce_column_axis(const View *input, const Axes *axes); // NO_AXIS if none is left
void add_reduce(Lowering *lowering, Result result, View input, const Reducing *reducing);
View add_statistic(Lowering *lowering, View input,
                   const Reducing *reducing); // to a temporary of 32 bits or more

// A sum becomes (sum + bias) * scale. Each is NULL, or has a value for each output channel.
typedef struct {
    const float *bias, *scales;
} Affine;

// These two take NCHW views, with such vectors along the input's channels.
void add_pool(Lowering *lowering, Result result, View input, const StepWindow window[2],
              Combiner combiner);
void add_depthwise(Lowering *lowering, Result result, View input, const StepWindow window[2],
                   const float *weights, Affine affine);

// The right-hand matrices of a product, such vectors along the depth.
typedef struct {
    View columns; // [batch axes..., column]: where each column starts
    int64_t depth_tile_stride;
    int64_t real_depth; // of a column, less any padding
    void *packed;       // for weights_set(); NULL where they are computed at run time, or refused
    bool has_gaps;      // as in Step
    int *totals;        // of each column's int8 weights
} Weights;

// Zeros, in the order that tiles read them: [batch][depth tile][column][depth within the tile].
Weights weights_new(Lowering *lowering, Shape batch, int64_t columns, int64_t depth);
void weights_set(Lowering *lowering, const Weights *weights, int64_t batch, int64_t column,
                 int64_t depth, float value);
// Where the node's second input is kept once it is packed, for the other nodes that multiply by it.
Weights **weights_kept(Lowering *lowering, const Call *call, bool is_transposed);
// Whether a product with so many channels in each of its rows or taps suits OPERAND_I8.
bool can_multiply_bytes(const Tensor *weights, int64_t channels, int64_t depth);
Weights weights_from_view(Lowering *lowering, View columns_by_depth);
Weights weights_from_kernels(Lowering *lowering, View kernels); // [group][column][y][x][channel]

// The views are [group][batch][y][x][channel].
void add_convolution(Lowering *lowering, Result result, View input, const StepWindow window[2],
                     const Weights *weights, Affine affine);

// The result is [batch axes..., row, column]; `input` and `weights` broadcast along those axes.
void add_product(Lowering *lowering, Result result, View input, const Weights *weights,
                 Affine affine);

// The axis along which one step can normalise over `axes`. NO_AXIS where they are several, or so
// long that many blocks should share a row, or the elements are float64.
int normalize_axis(const Lowering *lowering, const Shape *shape, const Axes *axes);

typedef struct {
    Normalizer normalizer;
    float epsilon;
    const float *scale, *shift; // both NULL, or a value for each column
} Normalizing;

// Each row along `axis` is normalised. The result was opened with that axis as its columns.
void add_normalize(Lowering *lowering, Result result, View input, int axis,
                   const Normalizing *normalizing);

// All but the mask are [batch axes..., token, depth], and broadcast along the batch axes.
typedef struct {
    View queries, keys, values;
    const View *mask; // NULL, or added to the scores
    float scale;      // multiplies the scores before that
    float masked_row; // the result where every score is minus infinity
} Attending;

void add_attention(Lowering *lowering, Result result, const Attending *attending);

// `input` and `indices` have the result's shape. An index moves along `walk` from the input's
// element.
void add_gather(Lowering *lowering, Result result, View input, Walk walk, View indices);

// `indices` and `updates` have one shape, which is the input's but along `axis`.
void add_scatter(Lowering *lowering, Result result, View input, int axis, View indices,
                 View updates, Combiner combiner);

// The result lists places along `axis`, which is its columns. COMBINE_MAX puts the largest first.
void add_rank_order(Lowering *lowering, Result result, View input, int axis, Combiner first,
                    bool are_truths);

// The result is [batch, class, place], `boxes` [batch, box, corner] and `scores` [batch, class,
// box].
void add_suppress(Lowering *lowering, Result result, View boxes, View scores, float overlap_limit,
                  float score_limit);

// The result is [1, y, x, channel], with one pixel in each vector or with two. `boxes` is NULL, or
// has a row for each item.
void add_frame(Lowering *lowering, Result result, View bytes, const FrameFit *fit,
               const View *boxes);

// Whether the node's result is stored as fp16, for a strided convolution alone.
bool lower_feeds_stem(const Lowering *lowering, const Call *call);
