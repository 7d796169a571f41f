// Puts the nodes that fit a frame before an input of a graph.
#pragma once

#include "compiler/frontend/feeds/feeds.h"

typedef struct {
    const FrameSource *source;
    Fit fit;
    PixelScaling scaling;
    PixelBox frame_in_boxes; // as in a FrameFit
    bool has_batch;
    Precision precision; // the model's
} FrameInput;

// `input` is its place among the graph's inputs, where the source's bytes then stand.
MUST_CHECK Status feed_from_frame(Graph *graph, int input, const FrameInput *frame,
                                  FrameFit *out_fit);
