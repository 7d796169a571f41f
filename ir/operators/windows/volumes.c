#include "ir/operators/windows/volumes.h"

#include "ir/operators/windows/window.h"

#include <string.h>

enum { BATCH, CHANNEL, DEPTH, HEIGHT, WIDTH, VOLUME_RANK };

bool is_over_volume(const Call *call) {
    return call_input(call, 0)->shape.rank == VOLUME_RANK;
}

// The node, with its lists cut down to `count` of its three axes.
static Status for_axes(Builder *b, const Node *node, int first, int count, Node *out_node) {
    *out_node = *node;
    out_node->attributes.items = NULL;
    out_node->attributes.count = out_node->attributes.capacity = 0;
    FOR_EACH (const Attribute, attribute, node->attributes) {
        bool is_pads = !strcmp(attribute->name, "pads");
        if (!is_pads && strcmp(attribute->name, "kernel_shape") &&
            strcmp(attribute->name, "strides") && strcmp(attribute->name, "dilations") &&
            strcmp(attribute->name, "output_padding") && strcmp(attribute->name, "output_shape")) {
            PUSH(b->graph->arena, &out_node->attributes, *attribute);
            continue;
        }
        if (attribute->count != (is_pads ? 6 : 3))
            return FAIL("%s has %d values, and needs %d", attribute->name, attribute->count,
                        is_pads ? 6 : 3);
        int64_t kept[4];
        int length = is_pads ? 2 * count : count;
        for (int i = 0; i < length; i++)
            kept[i] = attribute->ints[i / count * 3 + first + i % count];
        node_set_ints(b->graph->arena, out_node, attribute->name, kept, length);
    }
    return OK;
}

// [batch, channel, depth, ...] to [batch * depth, ...], and back.
static int as_slices(Builder *b, int volume, int64_t channels, const Shape *input) {
    return build_reshape(b, build_move_axis(b, volume, CHANNEL, DEPTH),
                         (Shape){4, {-1, channels, input->dims[HEIGHT], input->dims[WIDTH]}});
}

static int as_volume(Builder *b, int slices, int64_t batch) {
    Shape shape = shape_of(b, slices);
    shape = (Shape){VOLUME_RANK, {batch, -1, shape.dims[1], shape.dims[2], shape.dims[3]}};
    return build_move_axis(b, build_reshape(b, slices, shape), DEPTH, CHANNEL);
}

// [output, tap]: the slice that each tap reads, or the zeros after the last for one that reads
// none.
static int transposed_taps(Builder *b, const WindowAxis *z) {
    int stride = build_whole(b, z->stride), zero = build_whole(b, 0),
        none = build_whole(b, z->input);
    int reach =
        APPLY("Sub", APPLY("Add", build_count(b, z->output, 1), build_whole(b, z->pad_before)),
              APPLY("Mul", build_count(b, z->kernel, 0), build_whole(b, z->dilation)));
    int lands = APPLY("And", APPLY("GreaterOrEqual", reach, zero),
                      APPLY("Equal", APPLY("Mod", reach, stride), zero));
    return APPLY("Where", lands, APPLY("Min", APPLY("Div", reach, stride), none), none);
}

// The taps in depth become more channels.
Status expand_volume_convolution(Builder *b, const Call *call) {
    TRY(call_expect_rank(call, call_input(call, 1), VOLUME_RANK, VOLUME_RANK));
    const Shape *input = &call_input(call, 0)->shape, *kernel = &call_input(call, 1)->shape;
    bool is_transposed = node_is(call->node, "ConvTranspose");
    Node in_depth, in_plane;
    TRY(for_axes(b, call->node, 0, 1, &in_depth));
    TRY(for_axes(b, call->node, 1, 2, &in_plane));
    Tensor lines[] = {*call_input(call, 0), *call_input(call, 1)};
    lines[0].shape.rank = lines[1].shape.rank = 3;
    in_depth.inputs = (Ints){(int[]){0, 1}, 2, 2};
    Window window;
    TRY((is_transposed ? window_decode_transposed : window_decode)(
        &(Call){&in_depth, lines, call->scratch}, &lines[1], &window));
    const WindowAxis *z = &window.x;

    int padded = build_pad(b, INPUT_AT(0), DEPTH, is_transposed ? 0 : z->pad_before,
                           is_transposed ? 1 : z->pad_after, 0);
    int taps =
        is_transposed
            ? transposed_taps(b, z)
            : APPLY("Add", APPLY("Mul", build_count(b, z->output, 1), build_whole(b, z->stride)),
                    APPLY("Mul", build_count(b, z->kernel, 0), build_whole(b, z->dilation)));
    int slices = as_slices(b, APPLY_WITH("Gather", "axis", DEPTH, padded, taps),
                           input->dims[CHANNEL] * z->kernel, input);
    Shape flat = {4, {kernel->dims[0], kernel->dims[1], kernel->dims[HEIGHT], kernel->dims[WIDTH]}};
    flat.dims[!is_transposed] *= z->kernel;
    int weights = build_reshape(
        b, is_transposed ? build_move_axis(b, INPUT_AT(1), DEPTH, 1) : INPUT_AT(1), flat);
    build_output(
        b, 0,
        as_volume(b, APPLY_LIKE(call->node->op->name, &in_plane, slices, weights, INPUT_AT(2)),
                  input->dims[BATCH]));
    return OK;
}

// A maximum and a mean can both be taken one axis after another.
Status expand_volume_pooling(Builder *b, const Call *call) {
    const Shape *input = &call_input(call, 0)->shape;
    const char *op = call->node->op->name;
    Node in_depth, in_plane;
    TRY(for_axes(b, call->node, 0, 1, &in_depth));
    TRY(for_axes(b, call->node, 1, 2, &in_plane));
    int planes = APPLY_LIKE(op, &in_plane, as_slices(b, INPUT_AT(0), input->dims[CHANNEL], input));
    Shape shape = shape_of(b, planes);
    int lines = build_move_axis(b, as_volume(b, planes, input->dims[BATCH]), DEPTH, WIDTH);
    lines = APPLY_LIKE(
        op, &in_depth,
        build_reshape(b, lines, (Shape){3, {input->dims[BATCH], -1, input->dims[DEPTH]}}));
    shape = (Shape){VOLUME_RANK,
                    {input->dims[BATCH], input->dims[CHANNEL], shape.dims[2], shape.dims[3], -1}};
    build_output(b, 0, build_move_axis(b, build_reshape(b, lines, shape), WIDTH, DEPTH));
    return OK;
}
