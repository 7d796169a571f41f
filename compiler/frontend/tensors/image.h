// Pictures as inputs: decoded, stretched to the input's size, scaled and laid out as it asks.
#pragma once

#include "ir/graph/graph.h"
#include "support/files.h"

// An element is (pixel - mean) / deviation, with pixels from 0 to 255, in the tensor's channel
// order.
typedef struct {
    bool is_bgr;
    float mean[3], deviation[3];
} PixelScaling;

#define UNIT_PIXELS ((PixelScaling){.deviation = {255, 255, 255}})

// "[bgr:]MEAN/STD", each with one number or three; "imagenet"; or "bgr" alone.
bool pixel_scaling_parse(const char *text, PixelScaling *out_scaling);

typedef struct {
    int height, width, channels;
    bool is_channels_last;
} ImageLayout;

bool find_image_layout(const Shape *shape, ImageLayout *out_layout);
bool shape_takes_image(const Shape *shape);

// Fills `tensor`, whose type and shape are set. `out_treatment` tells the user what was done.
MUST_CHECK Status image_to_tensor(Bytes file, const PixelScaling *scaling, Arena *arena,
                                  Tensor *tensor, const char **out_treatment);
