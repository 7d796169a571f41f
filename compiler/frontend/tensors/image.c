#include "compiler/frontend/tensors/image.h"

#include "compiler/frontend/tensors/elements.h"
#include "compiler/frontend/tensors/picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Reads one number or three, followed by `terminator`. Returns what comes after, or NULL.
static const char *parse_triple(const char *text, char terminator, float out_values[3]) {
    for (int i = 0; i < 3; i++) {
        char *end;
        out_values[i] = strtof(text, &end);
        if (end == text || !isfinite(out_values[i]))
            return NULL;
        if (i == 0)
            out_values[1] = out_values[2] = out_values[0];
        if (*end != ',')
            return *end == terminator && i != 1 ? end + 1 : NULL;
        text = end + 1;
    }
    return NULL;
}

bool pixel_scaling_parse(const char *text, PixelScaling *out_scaling) {
    if (!strcmp(text, "imagenet"))
        text = "123.675,116.28,103.53/58.395,57.12,57.375";
    else if (!strcmp(text, "bgr"))
        text = "bgr:0/255";
    *out_scaling = (PixelScaling){.is_bgr = !strncmp(text, "bgr:", 4)};
    text = parse_triple(out_scaling->is_bgr ? text + 4 : text, '/', out_scaling->mean);
    const float *deviation = out_scaling->deviation;
    return text && parse_triple(text, '\0', out_scaling->deviation) && deviation[0] > 0 &&
           deviation[1] > 0 && deviation[2] > 0;
}

bool find_image_layout(const Shape *shape, ImageLayout *out_layout) {
    if ((shape->rank != 3 && shape->rank != 4) || !shape_elements(shape))
        return false;
    const int64_t *dims = &shape->dims[shape->rank - 3];
    if (dims[0] == 1 || dims[0] == 3)
        *out_layout = (ImageLayout){(int)dims[1], (int)dims[2], (int)dims[0], false};
    else if (dims[2] == 1 || dims[2] == 3)
        *out_layout = (ImageLayout){(int)dims[0], (int)dims[1], (int)dims[2], true};
    else
        return false;
    return true;
}

bool shape_takes_image(const Shape *shape) {
    ImageLayout layout;
    return find_image_layout(shape, &layout);
}

// ITU-R BT.601, as Pillow and OpenCV have it.
static float luma(const uint16_t rgb[3]) {
    return (float)(299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2]) / 1000;
}

static const char *triple_text(const float values[3], int channels, Arena *arena) {
    if (channels == 1 || (values[0] == values[1] && values[1] == values[2]))
        return arena_printf(arena, "%g", values[0]);
    return arena_printf(arena, "[%g, %g, %g]", values[0], values[1], values[2]);
}

static const char *treatment(const ImageLayout *layout, const PixelScaling *scaling, int64_t copies,
                             Arena *arena) {
    const char *colours = scaling->is_bgr ? "BGR" : "RGB";
    const char *mean = triple_text(scaling->mean, layout->channels, arena);
    return arena_printf(arena, "stretched to %d wide by %d high, %s, %s, %s / %s%s", layout->width,
                        layout->height, layout->channels == 1 ? "grey" : colours,
                        layout->is_channels_last ? "NHWC" : "NCHW",
                        strcmp(mean, "0") ? arena_printf(arena, "(pixel - %s)", mean) : "pixel",
                        triple_text(scaling->deviation, layout->channels, arena),
                        copies > 1 ? ", repeated over the batch" : "");
}

Status image_to_tensor(Bytes file, const PixelScaling *scaling, Arena *arena, Tensor *tensor,
                       const char **out_treatment) {
    ImageLayout layout;
    if (!find_image_layout(&tensor->shape, &layout))
        return FAIL("only a .npy or .pb file can fill the shape %s; a picture needs NCHW or NHWC "
                    "with 1 or 3 channels",
                    shape_text(arena, &tensor->shape));
    int channels = layout.channels;
    int64_t area = (int64_t)layout.height * layout.width;
    Picture picture = {layout.width, layout.height, .samples = NEW(arena, uint16_t, area * 3)};
    TRY(picture_decode(file, &picture, arena));
    // Integers could hold nothing of pixels from 0 to 1, and uint16 can hold a deep picture whole.
    PixelScaling whole = {.deviation = {1, 1, 1}, .is_bgr = scaling->is_bgr};
    if (!type_is_float(tensor->type) && scaling->mean[0] == 0 && scaling->deviation[0] == 255)
        scaling = &whole;
    bool keeps_16_bits = scaling == &whole && tensor->type == TYPE_U16 && picture.is_deep;
    float samples_per_level = keeps_16_bits ? 1 : (float)UINT16_MAX / UINT8_MAX;

    int64_t count = shape_elements(&tensor->shape);
    float *values = NEW(arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t channel = (layout.is_channels_last ? i : i / area) % channels;
        int64_t place = (layout.is_channels_last ? i / channels : i) % area;
        const uint16_t *rgb = &picture.samples[place * 3];
        float sample =
            channels == 1 ? luma(rgb) : (float)rgb[scaling->is_bgr ? 2 - channel : channel];
        float pixel = sample / samples_per_level;
        values[i] = (pixel - scaling->mean[channel]) / scaling->deviation[channel];
    }
    elements_assign(tensor, values, arena);
    *out_treatment = treatment(&layout, scaling, count / (area * channels), arena);
    return OK;
}
