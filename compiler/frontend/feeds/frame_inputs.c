#include "compiler/frontend/feeds/frame_inputs.h"

#include "ir/graph/builder.h"

enum { TABLE_WORDS = sizeof(FrameFit) / sizeof(int32_t) };

_Static_assert(sizeof(FrameFit) % VECTOR_BYTES == 0, "the device loads it in whole vectors");

static FrameFit fit_for(const FrameInput *frame, const ImageLayout *layout, ElementType type) {
    PixelScaling scaling = frame->scaling;
    if (!type_is_float(type) && scaling.mean[0] == 0 && scaling.deviation[0] == 255)
        scaling = (PixelScaling){scaling.is_bgr, .deviation = {1, 1, 1}}; // as for a picture
    FrameFit fit = frame_layout(frame->source, scaling.is_bgr && layout->channels == 3);
    fit.fit = frame->fit;
    fit.picture_width = layout->width;
    fit.picture_height = layout->height;
    fit.channels = layout->channels;
    for (int i = 0; i < layout->channels; i++) {
        fit.gains[i] = 1 / scaling.deviation[i];
        fit.offsets[i] = -scaling.mean[i] / scaling.deviation[i];
    }
    fit.placement = place_box(&fit, (PixelBox){0, 0, fit.width, fit.height});
    fit.frame_in_boxes = frame->frame_in_boxes.width ? frame->frame_in_boxes : fit.placement.from;
    return fit;
}

// Integers take the nearest value that they hold.
static int build_in_type(Builder *b, int picture, ElementType type) {
    if (!type_is_float(type)) {
        double end = ldexp(1, (type_bits(type) < 24 ? type_bits(type) : 24) - type_is_signed(type));
        picture = APPLY("Clip", APPLY("Round", picture),
                        build_real(b, type_is_signed(type) ? -end : 0), build_real(b, end - 1));
    }
    return build_cast(b, picture, type);
}

static void build_picture(Builder *b, int bytes, const FrameFit *fit, const ImageLayout *layout,
                          const Tensor *wanted) {
    int64_t words[TABLE_WORDS];
    type_decode(TYPE_I32, fit, TABLE_WORDS, words);
    int picture =
        APPLY("FitFrame", bytes, build_constant(b, TYPE_I32, (Shape){1, {TABLE_WORDS}}, words));
    picture = build_in_type(b, picture, wanted->type);
    if (layout->is_channels_last)
        picture = build_move_axis(b, picture, 1, 3);
    picture = wanted->shape.rank == 4 ? picture : build_reshape(b, picture, wanted->shape);
    build_output(b, 0, picture);
}

static void keep_nodes(Graph *graph, Nodes nodes) {
    FOR_EACH (const Node, node, nodes)
        graph_keep_node(graph, *node);
}

Status feed_from_frame(Graph *graph, int input, const FrameInput *frame, FrameFit *out_fit) {
    int picture = graph->inputs.items[input];
    const Tensor wanted = graph->tensors.items[picture];
    ImageLayout layout;
    if (!find_image_layout(&wanted.shape, &layout) || layout.width > LARGEST_FRAME_SIDE ||
        layout.height > LARGEST_FRAME_SIDE || (wanted.shape.rank == 4 && wanted.shape.dims[0] != 1))
        return FAIL(
            "it has the shape %s, and a frame needs one picture in NCHW or NHWC, with 1 or 3 "
            "channels; for several, export a batch of 1 and give max_batch",
            shape_text(graph->arena, &wanted.shape));
    *out_fit = fit_for(frame, &layout, wanted.type);
    Shape shape = frame_shape(frame->source);
    if (frame->has_batch)
        shape = view_insert_axis(view_row_major(&shape), 0).shape;
    int bytes = graph->inputs.items[input] =
        graph_add_tensor(graph, wanted.name, TYPE_U8, shape, NULL);
    bool is_automatic = frame->precision >= PRECISION_AUTO;
    const Node original = {.name = frame->source->name,
                           .outputs = {&picture, 1, 1},
                           .precision = is_automatic ? PRECISION_FP16 : frame->precision,
                           .is_automatic = is_automatic};
    Nodes nodes = graph_take_nodes(graph);
    Builder builder = builder_for(graph, &original, graph->arena);
    build_picture(&builder, bytes, out_fit, &layout, &wanted);
    keep_nodes(graph, nodes);
    return builder_finish(&builder, OK);
}

Status add_boxes(const Feeds *feeds, int model, Graph *graph) {
    const Connection *own = &feeds->connections[model];
    if (!own->has_boxes)
        return OK;
    const Tensor *given = &feeds->connections[own->boxes.model].outputs.items[own->boxes.output];
    int64_t columns = given->shape.dims[given->shape.rank - 1];
    int boxes =
        graph_add_tensor(graph, given->name, given->type,
                         (Shape){2, {shape_elements(&given->shape) / columns, columns}}, NULL);
    PUSH(graph->arena, &graph->inputs, boxes);
    Nodes nodes = graph_take_nodes(graph);
    const Node original = {.name = given->name, .precision = PRECISION_FP32};
    Builder builder = builder_for(graph, &original, graph->arena);
    boxes = build_cast(&builder, boxes, TYPE_F32);
    FOR_EACH (Node, node, nodes)
        if (node_is(node, "FitFrame"))
            PUSH(graph->arena, &node->inputs, boxes);
    keep_nodes(graph, nodes);
    return builder_finish(&builder, OK);
}
