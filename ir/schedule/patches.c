#include "ir/schedule/patches.h"

#include "support/numbers.h"

enum {
    MAX_PATCH_TAPS = 15, // along one axis: a lane has a bit for each
    MATRIX_ROWS = 8,     // that ldmatrix reads at once
};

static int64_t window_reach(const StepWindow *window) {
    return (int64_t)(window->taps - 1) * window->dilation;
}

bool step_is_pointwise(const Step *step) {
    for (int i = 0; i < 2; i++) {
        const StepWindow *window = &step->window[i];
        if (window->taps != 1 || window->stride != 1 || window->pad_before ||
            window->input_extent != step->extent[HEIGHT_AXIS + i])
            return false;
    }
    return access_row_pitch(step, &step->input) >= 0;
}

int64_t patch_pixel_pitch(const Step *step) {
    Step input = *step;
    for (int i = 0; i < 2; i++)
        input.extent[HEIGHT_AXIS + i] = step->window[i].input_extent;
    return access_row_pitch(&input, &step->input);
}

// From a window's corner to the next one's, in input pixels: along a row, onto the next row, and
// onto the next image.
typedef struct {
    int64_t along, next_row, next_image;
} Strides;

static Strides corner_strides(const Step *step, PatchLayout layout) {
    int64_t down = step->window[0].stride * layout.row, along = step->window[1].stride;
    int64_t row = (step->extent[WIDTH_AXIS] - 1) * along;
    return (Strides){along, down - row,
                     layout.image - (step->extent[HEIGHT_AXIS] - 1) * down - row};
}

PatchLayout patch_layout(const Step *step, bool is_padded) {
    int64_t width = step->window[1].input_extent, height = step->window[0].input_extent;
    int64_t along = step->window[1].stride;
    int64_t period = along % 2 ? MATRIX_ROWS : 2 * MATRIX_ROWS; // in pixels, of the banks
    PatchLayout plain = {width, height * width};
    if (!is_padded)
        return plain;
    bool ends_rows = step->extent[HEIGHT_AXIS] > 1 && step->extent[WIDTH_AXIS] % MATRIX_ROWS;
    bool ends_images = step->extent[BATCH_RANK] > 1 &&
                       step->extent[HEIGHT_AXIS] * step->extent[WIDTH_AXIS] % MATRIX_ROWS;
    for (int64_t row = width; row < width + period; row++) {
        PatchLayout layout = {row, height * row};
        if (ends_rows && (corner_strides(step, layout).next_row - along) % period)
            continue;
        while (ends_images && (corner_strides(step, layout).next_image - along) % period)
            layout.image++;
        // The device counts pixels in an int.
        return layout.image * step->extent[BATCH_RANK] < INT32_MAX / 2 ? layout : plain;
    }
    return plain;
}

bool patch_needs_padding(const Step *step) {
    return patch_layout(step, true).image != patch_layout(step, false).image;
}

// Every window touches the input, and none starts before the one that precedes it.
bool has_patches(const Program *program, const Step *step) {
    for (int i = 0; i < 2; i++) {
        const StepWindow *window = &step->window[i];
        int64_t last = (step->extent[HEIGHT_AXIS + i] - 1) * window->stride - window->pad_before;
        if (window->taps > MAX_PATCH_TAPS || window->pad_before < 0 ||
            window->pad_before > window_reach(window) || last >= window->input_extent)
            return false;
    }
    Strides strides = corner_strides(step, patch_layout(step, false));
    return program->buffers.items[step->input.buffer].storage == STORAGE_F16 &&
           strides.next_row >= 0 && strides.next_image >= 0 && patch_pixel_pitch(step) >= 0;
}

// How often `rows` rows that start at a multiple of `rows` can pass a multiple of `period`.
static int64_t most_crossings(int64_t rows, int64_t period) {
    return (period - common_divisor(rows, period) + rows - 1) / period;
}

int64_t patch_pixels(const Step *step, int tile_rows, bool is_padded) {
    PatchLayout layout = patch_layout(step, is_padded);
    int64_t images = step->extent[BATCH_RANK];
    int64_t image_rows = step->extent[HEIGHT_AXIS] * step->extent[WIDTH_AXIS];
    Strides strides = corner_strides(step, layout);
    int64_t span = (tile_rows - 1) * strides.along +
                   most_crossings(tile_rows, step->extent[WIDTH_AXIS]) *
                       max_i64(strides.next_row - strides.along, 0) +
                   min_i64(most_crossings(tile_rows, image_rows), images - 1) *
                       max_i64(strides.next_image - max_i64(strides.next_row, strides.along), 0);
    span += window_reach(&step->window[0]) * layout.row + window_reach(&step->window[1]) + 1;
    return min_i64(span, images * layout.image);
}
