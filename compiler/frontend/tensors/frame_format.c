#include "compiler/frontend/tensors/frame_format.h"

#include "compiler/frontend/tensors/elements.h"
#include "compiler/frontend/tensors/picture.h"
#include "compiler/frontend/tensors/tensor_file.h"
#include "support/core/text.h"

#include <string.h>

const char *const PIXEL_FORMAT_NAMES[FORMAT_COUNT] = {"rgb",  "bgr",  "rgba", "bgra",
                                                      "gray", "yuyv", "nv12", "i420"};

static const int PIXEL_BYTES[FORMAT_COUNT] = {3, 3, 4, 4, 1, 2, 1, 1}; // in the first plane

static bool has_planes(const FrameSource *source) {
    return source->format >= FORMAT_NV12;
}

static int row_bytes(const FrameSource *source) {
    return source->width * PIXEL_BYTES[source->format];
}

static int pitch_of(const FrameSource *source) {
    return source->pitch ? source->pitch : row_bytes(source);
}

Status frame_source_check(const FrameSource *source) {
    const char *format = PIXEL_FORMAT_NAMES[source->format];
    if ((format_is_yuv(source->format) && source->width % 2) ||
        (has_planes(source) && source->height % 2))
        return FAIL(
            "%s shares colours between pixels, so it needs an even width%s, and the size is "
            "%dx%d",
            format, has_planes(source) ? " and height" : "", source->width, source->height);
    if (pitch_of(source) < row_bytes(source))
        return FAIL("a row of %d pixels in %s takes %d bytes, and the pitch is only %d; give it in "
                    "bytes",
                    source->width, format, row_bytes(source), source->pitch);
    if (source->format == FORMAT_I420 && source->pitch % 2)
        return FAIL("the colours of i420 have half the pitch, so it must be even");
    Shape shape = frame_shape(source);
    return shape_check(&shape);
}

Shape frame_shape(const FrameSource *source) {
    int rows = has_planes(source) ? source->height / 2 * 3 : source->height,
        bytes = PIXEL_BYTES[source->format];
    return bytes > 1 && pitch_of(source) == row_bytes(source)
               ? (Shape){3, {rows, source->width, bytes}}
               : (Shape){2, {rows, pitch_of(source)}};
}

// The shares of red and blue in the luma, and the levels that the luma and a chroma span.
typedef struct {
    double red, blue, luma_levels, chroma_levels;
    int black;
} Colours;

static Colours colours_of(const FrameSource *source) {
    bool is_full = source->is_full_range;
    return (Colours){source->is_bt709 ? 0.2126 : 0.299, source->is_bt709 ? 0.0722 : 0.114,
                     is_full ? 255 : 219, is_full ? 255 : 224, is_full ? 0 : 16};
}

static void set_matrix(const FrameSource *source, bool is_bgr, FrameFit *fit) {
    const Colours c = colours_of(source);
    double green = 1 - c.red - c.blue, one = 255.0 * (1 << COLOUR_BITS);
    const double by_chroma[3][2] = {{0, 1 - c.red},
                                    {(c.blue - 1) * c.blue / green, (c.red - 1) * c.red / green},
                                    {1 - c.blue, 0}};
    fit->black_level = c.black;
    fit->luma_gain = (int)lround(one / c.luma_levels);
    for (int i = 0; i < 6; i++)
        fit->chroma_gains[is_bgr ? 2 - i / 2 : i / 2][i % 2] =
            (int)lround(2 * by_chroma[i / 2][i % 2] * one / c.chroma_levels);
}

FrameFit frame_layout(const FrameSource *source, bool is_bgr) {
    int pitch = pitch_of(source), step = PIXEL_BYTES[source->format],
        plane = pitch * source->height;
    FrameFit fit = {source->width,
                    source->height,
                    .pitches = {pitch, pitch},
                    .steps = {step, step},
                    .shift_x = format_is_yuv(source->format),
                    .shift_y = has_planes(source),
                    .is_yuv = format_is_yuv(source->format)};
    switch (source->format) {
    case FORMAT_GRAY: break;
    case FORMAT_YUYV: fit.firsts[1] = 1, fit.firsts[2] = 3, fit.steps[1] = 4; break;
    case FORMAT_NV12: fit.firsts[1] = plane, fit.firsts[2] = plane + 1, fit.steps[1] = 2; break;
    case FORMAT_I420:
        fit.firsts[1] = plane, fit.firsts[2] = plane + plane / 4, fit.pitches[1] = pitch / 2;
        break;
    default:
        fit.firsts[1] = 1;
        fit.firsts[is_bgr == (source->format == FORMAT_BGR || source->format == FORMAT_BGRA) ? 2
                                                                                             : 0] =
            2;
    }
    if (fit.is_yuv)
        set_matrix(source, is_bgr, &fit);
    return fit;
}

static void encode_pixel(const FrameSource *source, const uint16_t *samples, double *out_levels) {
    const Colours c = colours_of(source);
    double red = samples[0] / 65535.0, green = samples[1] / 65535.0, blue = samples[2] / 65535.0;
    double luma = c.red * red + (1 - c.red - c.blue) * green + c.blue * blue;
    for (int i = 0; i < 3; i++)
        out_levels[i] = source->format == FORMAT_GRAY ? 255 * luma : samples[i] / 257.0;
    if (format_is_yuv(source->format)) {
        out_levels[0] = c.black + c.luma_levels * luma;
        out_levels[1] = 128 + c.chroma_levels * (blue - luma) / (1 - c.blue) / 2;
        out_levels[2] = 128 + c.chroma_levels * (red - luma) / (1 - c.red) / 2;
    }
}

static Status encode_picture(Bytes file, const FrameSource *source, Arena *arena, Tensor *tensor) {
    const FrameFit fit = frame_layout(source, false);
    int64_t area = (int64_t)source->width * source->height;
    Picture picture = {source->width, source->height, .samples = NEW(arena, uint16_t, 3 * area)};
    TRY(picture_decode(file, &picture, arena));
    float *bytes = NEW(arena, float, shape_elements(&tensor->shape));
    for (int64_t i = 0; i < area; i++) {
        double levels[3];
        encode_pixel(source, &picture.samples[3 * i], levels);
        for (int c = 0; c < (source->format == FORMAT_GRAY ? 1 : 3); c++)
            bytes[fit.firsts[c] +
                  component_offset(&fit, c, (int)(i / fit.width), (int)(i % fit.width))] +=
                (float)ldexp(levels[c], c ? -fit.shift_x - fit.shift_y : 0);
    }
    elements_assign(tensor, bytes, arena);
    return OK;
}

static const char *describe_source(const FrameSource *source, Arena *arena) {
    Shape shape = frame_shape(source);
    return arena_printf(arena,
                        "source %s takes %s frames of %dx%d, which are uint8 of the shape %s",
                        quoted(arena, source->name), PIXEL_FORMAT_NAMES[source->format],
                        source->width, source->height, shape_text(arena, &shape));
}

Status frame_file_read(const char *path, const FrameSource *source, int most_frames, Arena *arena,
                       Tensor *tensor, const char **out_treatment) {
    *out_treatment = NULL;
    if (path_is_tensor(path))
        return status_at(tensor_file_read_batch(path, most_frames, arena, tensor), "%s",
                         describe_source(source, arena));
    Bytes file;
    Shape shape = frame_shape(source);
    size_t frame_bytes = (size_t)shape_elements(&shape),
           most = most_frames ? (size_t)most_frames : 1;
    TRY(file_read(path, INT32_MAX, arena, &file));
    if (most_frames)
        tensor->shape.dims[0] = path_is_picture(path) ? 1 : (int64_t)(file.size / frame_bytes);
    if (path_is_picture(path)) {
        *out_treatment =
            arena_printf(arena, "stretched to %d wide by %d high, as %s", source->width,
                         source->height, PIXEL_FORMAT_NAMES[source->format]);
        return status_at(encode_picture(file, source, arena, tensor), "%s", path);
    }
    if (!file.size || file.size % frame_bytes || file.size / frame_bytes > most)
        return FAIL("%s: has %zu bytes, and %s: %zu bytes each, and at most %zu of them", path,
                    file.size, describe_source(source, arena), frame_bytes, most);
    tensor->data = elements_unpack(file.data, TYPE_U8, (int64_t)file.size, arena);
    return OK;
}
