// How a camera's frame, or a box in it, becomes a model's picture. The arithmetic is in fixed
// point, as OpenCV's is, so the CPU and the device agree to the bit. Device code reads this file
// too.
#pragma once

#ifdef __CUDACC__
#define FRAME_FUNCTION __device__ __forceinline__
#else
#include <math.h>
#define FRAME_FUNCTION static inline
#endif

typedef enum { FIT_STRETCH, FIT_LETTERBOX, FIT_CENTER_CROP, FIT_COUNT } Fit;

enum { LARGEST_FRAME_SIDE = 1 << 14, PADDING_LEVEL = 114, COLOUR_BITS = 20, WEIGHT_BITS = 11 };

typedef struct {
    int left, top, width, height;
} PixelBox;

// Those pixels of the frame are resized to those of the picture, which may reach beyond it.
typedef struct {
    PixelBox from, to;
    float step_x, step_y; // in the frame, from one of the picture's pixels to the next
} Placement;

// Every format has three components in a pixel, which for grey are the same byte.
typedef struct {
    int width, height;
    int firsts[3];            // the bytes of the top left pixel
    int pitches[2], steps[2]; // from row to row and along one: of the first, and of the other two
    int shift_x, shift_y;     // those two are subsampled by these powers of two
    int is_yuv, black_level, luma_gain, chroma_gains[3][2];

    int fit, picture_width, picture_height, channels;
    float gains[3], offsets[3]; // from a channel's level to its value
    Placement placement;        // of the whole frame
    PixelBox frame_in_boxes;    // where the frame lies in the coordinates that boxes have
} FrameFit;

FRAME_FUNCTION int clamped(int value, int low, int high) {
    return value < low ? low : value > high ? high : value;
}

// Ties go to the even one, as in Python and OpenCV. It is at least 1.
FRAME_FUNCTION int scaled_side(int side, int numerator, int denominator) {
    const int whole = side * numerator / denominator,
              twice_rest = 2 * (side * numerator - whole * denominator);
    return whole + (!whole || twice_rest + whole % 2 > denominator);
}

// A box with no pixel leaves only padding.
FRAME_FUNCTION Placement place_box(const FrameFit *fit, PixelBox from) {
    Placement placement = {from, {0, 0, 0, 0}, 0, 0};
    if (from.width <= 0 || from.height <= 0)
        return placement;
    int width = fit->picture_width, height = fit->picture_height;
    if (fit->fit != FIT_STRETCH) {
        if ((from.width * height > from.height * width) == (fit->fit == FIT_LETTERBOX))
            height = scaled_side(from.height, width, from.width);
        else
            width = scaled_side(from.width, height, from.height);
    }
    const PixelBox to = {(fit->picture_width - width) / 2, (fit->picture_height - height) / 2,
                         width, height};
    placement.to = to;
    placement.step_x = (float)from.width / (float)width;
    placement.step_y = (float)from.height / (float)height;
    return placement;
}

FRAME_FUNCTION int edge_in_frame(float edge, int first, int extent, int frame_extent) {
    const float exact = (edge - (float)first) * (float)frame_extent / (float)extent;
    return (int)fminf(fmaxf(exact, 0), (float)frame_extent);
}

// The corners are left, top, right and bottom. With a NaN among them, the box has no pixel.
FRAME_FUNCTION PixelBox box_in_frame(const FrameFit *fit, const float *corners) {
    const PixelBox in = fit->frame_in_boxes;
    PixelBox box = {edge_in_frame(corners[0], in.left, in.width, fit->width),
                    edge_in_frame(corners[1], in.top, in.height, fit->height), 0, 0};
    if (corners[0] < corners[2] && corners[1] < corners[3]) {
        box.width = edge_in_frame(corners[2], in.left, in.width, fit->width) - box.left;
        box.height = edge_in_frame(corners[3], in.top, in.height, fit->height) - box.top;
    }
    return box;
}

// Two neighbours along one axis of the frame, and the second one's weight.
typedef struct {
    int at[2], weight;
} Neighbours;

FRAME_FUNCTION Neighbours neighbours_of(int coordinate, float step, int first, int extent) {
    const float exact =
        fminf(fmaxf(fmaf((float)coordinate + 0.5f, step, -0.5f), 0), (float)(extent - 1));
    const int fixed = (int)fmaf(exact, 1 << WEIGHT_BITS, 0.5f), whole = fixed >> WEIGHT_BITS;
    const Neighbours neighbours = {{first + whole, first + whole + (whole + 1 < extent)},
                                   fixed & ((1 << WEIGHT_BITS) - 1)};
    return neighbours;
}

// From the first byte of that component.
FRAME_FUNCTION int component_offset(const FrameFit *fit, int component, int y, int x) {
    return component ? (y >> fit->shift_y) * fit->pitches[1] + (x >> fit->shift_x) * fit->steps[1]
                     : y * fit->pitches[0] + x * fit->steps[0];
}

FRAME_FUNCTION void yuv_to_colours(const FrameFit *fit, int *pixel) {
    const int above_black = pixel[0] - fit->black_level, u = pixel[1] - 128, v = pixel[2] - 128,
              luma = (above_black > 0 ? above_black : 0) * fit->luma_gain + (1 << COLOUR_BITS) / 2;
    for (int i = 0; i < 3; i++)
        pixel[i] = clamped((luma + u * fit->chroma_gains[i][0] + v * fit->chroma_gains[i][1]) >>
                               COLOUR_BITS,
                           0, 255);
}

// `pixels` are the four neighbours' colours, row by row.
FRAME_FUNCTION void blend_pixels(const FrameFit *fit, const int (*pixels)[3], int is_inside,
                                 int weight_y, int weight_x, float *out_values) {
    const int one = 1 << WEIGHT_BITS;
    int levels[3];
    for (int i = 0; i < 3; i++) {
        const int upper = pixels[0][i] * (one - weight_x) + pixels[1][i] * weight_x,
                  lower = pixels[2][i] * (one - weight_x) + pixels[3][i] * weight_x,
                  sum = upper * (one - weight_y) + lower * weight_y + one * one / 2;
        levels[i] = is_inside ? sum >> 2 * WEIGHT_BITS : PADDING_LEVEL;
    }
    if (fit->channels == 1) // ITU-R BT.601
        levels[0] = (299 * levels[0] + 587 * levels[1] + 114 * levels[2] + 500) / 1000;
    for (int i = 0; i < 3; i++)
        out_values[i] = fmaf((float)levels[i], fit->gains[i], fit->offsets[i]);
}
