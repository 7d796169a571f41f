#include "tiles/parts/products/patch.h"

enum {
    MAX_PATCH_TAPS = 15, // along one axis: a lane has a bit for each
    MATRIX_ROWS = 8,     // that ldmatrix reads at once
};

static int64_t window_reach(const StepWindow *window) {
    return (int64_t)(window->taps - 1) * window->dilation;
}

// How many pixel numbers a row and an image take up. Padded, they are the fewest that put a row's
// first window on the banks after those of the row before's last.
typedef struct {
    int64_t row, image;
} PatchLayout;

// In elements; -1 where pixels are not evenly spaced.
static int64_t patch_pixel_pitch(const Step *step) {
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
    int64_t next_y = step->window[0].stride * layout.row, along = step->window[1].stride;
    int64_t row = (step->extent[WIDTH_AXIS] - 1) * along;
    return (Strides){along, next_y - row,
                     layout.image - (step->extent[HEIGHT_AXIS] - 1) * next_y - row};
}

static PatchLayout patch_layout(const Step *step, bool is_padded) {
    int64_t width = step->window[1].input_extent, height = step->window[0].input_extent;
    int64_t along = step->window[1].stride;
    int64_t period = along % 2 ? MATRIX_ROWS : 2 * MATRIX_ROWS; // in pixels, of the banks
    PatchLayout dense = {width, height * width};
    if (!is_padded)
        return dense;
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
        return layout.image * step->extent[BATCH_RANK] < INT32_MAX / 2 ? layout : dense;
    }
    return dense;
}

bool wants_padding(const TilingList *out) {
    const Step *step = out->problem->step;
    return !out->limits.lacks_padding &&
           patch_layout(step, true).image != patch_layout(step, false).image;
}

// Every window touches the input, and none starts before the one that precedes it.
bool has_patches(const Problem *problem) {
    const Step *step = problem->step;
    for (int i = 0; i < 2; i++) {
        const StepWindow *window = &step->window[i];
        int64_t last = (step->extent[HEIGHT_AXIS + i] - 1) * window->stride - window->pad_before;
        if (window->taps > MAX_PATCH_TAPS || window->pad_before < 0 ||
            window->pad_before > window_reach(window) || last >= window->input_extent)
            return false;
    }
    Strides strides = corner_strides(step, patch_layout(step, false));
    return strides.next_row >= 0 && strides.next_image >= 0 && patch_pixel_pitch(step) >= 0;
}

bool has_patches_of_lines(const Problem *problem) {
    const Step *step = problem->step;
    return step_weight_bytes(problem->program, step) > 0 && step->channels % DEPTH_TILE == 0 &&
           step->weights.strides[COLUMN_AXIS] == DEPTH_TILE && has_patches(problem);
}

const char *line_splits_fault(const Step *step, const Tiling *tiling) {
    return step->channels / DEPTH_TILE % tiling->splits
               ? "its splits take equal multiples of 64 channels"
               : NULL;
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

int64_t patch_bytes(const Step *step, const Tile *tile, int channels) {
    int pixel_bytes = channels * (VECTOR_BYTES / LANES) + VECTOR_BYTES;
    return PATCH_ZERO_BYTES + patch_pixels(step, tile->rows, tile->is_padded) * pixel_bytes;
}

void describe_patch(const Problem *problem, const Tiling *tiling, int channels,
                    DeviceStep *device) {
    const Step *step = problem->step;
    int element_bytes = storage_bytes(buffer_of(problem->program, &step->input)->storage);
    describe_product(problem, tiling, device);
    device->patch_chunks = channels / LANES;
    device->by_patch_chunks = divisor_for(device->patch_chunks);
    PatchLayout layout = patch_layout(step, tiling->tile.is_padded);
    device->pixels.patch_row = (int)layout.row;
    device->pixels.patch_image = (int)layout.image;
    device->pixels.by_patch_row = divisor_for(layout.row);
    device->pixels.by_patch_image = divisor_for(layout.image);
    device->input.row_pitch = (int)(patch_pixel_pitch(step) * element_bytes);
}

void count_patch(Work *work, PatchWork counts) {
    const Gpu *gpu = work->gpu;
    const Step *step = work->step;
    const Tile *tile = &work->tiling->tile;
    double channels = counts.channels, weight_bytes = counts.weight_bytes;
    double pixels = (double)patch_pixels(step, tile->rows, false) - (tile->rows - work->rows);
    pixels = fmax(pixels, work->rows);
    double bytes = 2 * pixels * channels, fragments_m = round_rows(tile) / 16.0 / tile->warps_m;
    double copying = (counts.copy_instructions + 14 * tile->is_padded) * 4 *
                     ceil(bytes / 16 / (4 * 32 * work->warps));
    double setup =
        step_is_pointwise(step)
            ? 170 + 5 * fragments_m
            : 230 + fragments_m * (25 + 8 * fmax(step->window[0].taps, step->window[1].taps));
    // L2 serves half a line no faster than a whole one's share of the requests.
    work->l2_bytes = 2 * pixels * fmax(32, fmin(channels, counts.real_channels)) + weight_bytes;
    work->setup = alone_cycles(work, setup);
    work->head = trip_cycles(gpu) + 60 + BARRIER_CYCLES +
                 fmax(work->l2_bytes - weight_bytes, bytes / 2) / gpu->l2_bytes_per_sm_cycle;
    work->head = fmax(work->head, trip_cycles(gpu) + 1.5 * issue_cycles(work, copying));
    work->core = issue_cycles(work, copying) * 0.5 + bytes / SHARED_BYTES_PER_CYCLE;
}
