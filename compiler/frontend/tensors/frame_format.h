// The formats that cameras and decoders give their frames in.
#pragma once

#include "compiler/frontend/tensors/image.h"
#include "ir/program/frames.h"

typedef enum {
    FORMAT_RGB,
    FORMAT_BGR,
    FORMAT_RGBA,
    FORMAT_BGRA,
    FORMAT_GRAY,
    FORMAT_YUYV,
    FORMAT_NV12,
    FORMAT_I420,
    FORMAT_COUNT
} PixelFormat;

extern const char *const PIXEL_FORMAT_NAMES[FORMAT_COUNT];

typedef struct {
    const char *name;
    PixelFormat format;
    int width, height;
    int pitch; // the bytes from one row to the next; 0 for no gap
    bool is_bt709, is_full_range;
} FrameSource;

static inline bool format_is_yuv(PixelFormat format) {
    return format >= FORMAT_YUYV;
}

MUST_CHECK Status frame_source_check(const FrameSource *source);

// As OpenCV has it. With a gap after each row, it is rows by pitch.
Shape frame_shape(const FrameSource *source);

// Fills in all that the source decides. The colours come out as RGB, or as BGR.
FrameFit frame_layout(const FrameSource *source, bool is_bgr);

// Fills `tensor` from a .npy or .pb file, from the raw bytes of frames, or from a picture, which is
// stretched and converted. With `most_frames` above 0, the tensor's first axis becomes their
// number.
MUST_CHECK Status frame_file_read(const char *path, const FrameSource *source, int most_frames,
                                  Arena *arena, Tensor *tensor, const char **out_treatment);
