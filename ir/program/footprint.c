#include "ir/program/footprint.h"

#include "support/numbers.h"

// A range of coordinates on each axis.
typedef struct {
    Span axes[STEP_RANK];
} Box;

static Span window_inputs(const StepWindow *window, Span outputs) {
    int64_t first = outputs.first * window->stride - window->pad_before;
    int64_t last = (outputs.end - 1) * window->stride - window->pad_before +
                   (int64_t)(window->taps - 1) * window->dilation;
    return (Span){max_i64(first, 0), min_i64(last + 1, window->input_extent)};
}

static Span table_inputs(const Tap *taps, AxisTable table, Span outputs) {
    Span inputs = {0};
    for (int64_t i = outputs.first * table.taps_each; i < outputs.end * table.taps_each; i++) {
        int64_t index = taps[table.first_tap + i].index;
        if (index >= 0)
            inputs = span_hull(inputs, (Span){index, index + 1});
    }
    return inputs;
}

// Turns a box of the step's own coordinates into the coordinates that `access` is read at.
static Box accessed_box(const Program *program, const Step *step, const Access *access, Box box) {
    bool has_window =
        step->kind == STEP_POOL || step->kind == STEP_DEPTHWISE || step->kind == STEP_MATMUL;
    if (access == &step->input) {
        for (int i = 0; has_window && i < 2; i++)
            box.axes[HEIGHT_AXIS + i] = window_inputs(&step->window[i], box.axes[HEIGHT_AXIS + i]);
        for (int axis = 0; axis < STEP_RANK; axis++)
            if (step->tables[axis].taps_each)
                box.axes[axis] = table_inputs(buffer_of(program, &step->taps)->data,
                                              step->tables[axis], box.axes[axis]);
    } else if (access == &step->weights) {
        int64_t depth = step_depth(step);
        box.axes[WIDTH_AXIS] =
            (Span){0, step->kind == STEP_MATMUL ? ceil_div(depth, DEPTH_TILE) : depth};
    }

    Span *columns = &box.axes[COLUMN_AXIS];
    if (access == &step->input && step->kind == STEP_MATMUL)
        *columns = (Span){0, (int64_t)step->channels * operand_packing(step->operand_type)};
    else if (access == &step->output)
        columns->end = step_stored_columns(step);
    else if (access->is_vector)
        columns->end = round_up(columns->end, LANES);
    return box;
}

static Span widen(Span span, Span coordinates, int64_t stride) {
    int64_t a = coordinates.first * stride, b = (coordinates.end - 1) * stride;
    return (Span){span.first + min_i64(a, b), span.end + max_i64(a, b)};
}

static Span box_footprint(const Program *program, const Step *step, const Access *access, Box box) {
    box = accessed_box(program, step, access, box);
    Span span = {access->offset, access->offset + 1};
    for (int axis = 0; axis < STEP_RANK; axis++) {
        if (span_is_empty(box.axes[axis]))
            return (Span){0};
        span = widen(span, box.axes[axis], access->strides[axis]);
    }
    if (access == &step->input && step->kind == STEP_REDUCE)
        for (int i = 0; i < REDUCE_RANK; i++)
            span = widen(span, (Span){0, step->reduce_extent[i]}, step->reduce_strides[i]);
    for (int i = 0; i < COUNT_OF(access->walks); i++)
        span = widen(span, (Span){0, access->walks[i].extent}, access->walks[i].stride);
    if (access == &step->weights && step->kind == STEP_MATMUL)
        span.end += (step_depth(step) - 1) % DEPTH_TILE; // the rest of the last depth tile
    return span;
}

// The largest box that starts at `rows.first` and stays inside `rows`.
static Box leading_box(const Step *step, Span rows, int64_t *out_row_count) {
    Box box = {.axes[COLUMN_AXIS] = {0, step->extent[COLUMN_AXIS]}};
    int64_t rest = rows.first, taken = 1;
    bool inner_axes_whole = true;
    for (int axis = COLUMN_AXIS - 1; axis >= 0; axis--) {
        int64_t extent = step->extent[axis], first = rest % extent, count = 1;
        if (inner_axes_whole)
            count = min_i64(extent - first, (rows.end - rows.first) / taken);
        box.axes[axis] = (Span){first, first + count};
        inner_axes_whole = inner_axes_whole && count == extent;
        taken *= count;
        rest /= extent;
    }
    *out_row_count = taken;
    return box;
}

Span footprint(const Program *program, const Step *step, const Access *access, Span rows) {
    Span span = {0};
    for (int64_t count = 0; !span_is_empty(rows); rows.first += count)
        span =
            span_hull(span, box_footprint(program, step, access, leading_box(step, rows, &count)));
    return span;
}

bool walks_planes(const Program *program, const Step *step, const Access *access) {
    return buffer_of(program, access)->kind == BUFFER_OUTPUT && access->strides[COLUMN_AXIS] > 1 &&
           (access == &step->output || step->kind == STEP_MAP);
}

Span plane_footprint(const Program *program, const Step *step, const Access *access, Span rows) {
    int64_t plane = access->strides[COLUMN_AXIS];
    Span span = footprint(program, step, access, rows);
    int64_t first = span.first % plane,
            end = first + span.end - span.first - (step->extent[COLUMN_AXIS] - 1) * plane;
    return end <= plane ? (Span){first, end} : (Span){0, plane};
}

// The largest pitch that divides every move of the access but the one along the columns.
static int64_t common_pitch(const Step *step, const Access *access, int64_t pitch) {
    for (int axis = 0; axis < COLUMN_AXIS; axis++)
        pitch = common_divisor(pitch, access->strides[axis]);
    for (int i = 0; access == &step->input && i < REDUCE_RANK; i++)
        pitch = common_divisor(pitch, step->reduce_strides[i]);
    return pitch;
}

static Span columns_within_pitch(const Program *program, const Step *step, const Access *access,
                                 int64_t pitch) {
    int64_t unused;
    Box box = accessed_box(program, step, access, leading_box(step, (Span){0, 1}, &unused));
    int64_t first = (access->offset % pitch + pitch) % pitch;
    Span span =
        widen((Span){first, first + 1}, box.axes[COLUMN_AXIS], access->strides[COLUMN_AXIS]);
    return span.first < 0 || span.end > pitch ? (Span){0, pitch} : span;
}

static Span whole_footprint(const Program *program, const Step *step, const Access *access) {
    return footprint(program, step, access, (Span){0, step_rows(step)});
}

// False where the read provably sees nothing that `writer` stores: each takes other rows, or other
// columns of the same rows, as with the parts of a concatenation.
static bool may_read_from(const Program *program, const Step *reader, const Access *read,
                          const Step *writer) {
    if (!spans_overlap(whole_footprint(program, reader, read),
                       whole_footprint(program, writer, &writer->output)))
        return false;
    int64_t pitch = common_pitch(reader, read, common_pitch(writer, &writer->output, 0));
    if (!pitch || read->walks[0].extent || read->walks[1].extent ||
        (read == &reader->weights && reader->kind == STEP_MATMUL))
        return true;
    return spans_overlap(columns_within_pitch(program, reader, read, pitch),
                         columns_within_pitch(program, writer, &writer->output, pitch));
}

bool is_source(const Program *program, int step, const Access *read, int writer) {
    return writer < step &&
           may_read_from(program, &program->steps.items[step], read, &program->steps.items[writer]);
}

Ints step_sources(const Program *program, int step, Arena *arena) {
    Ints sources = {0};
    const Access *reads[MAX_READS];
    for (int i = 0, count = step_reads(&program->steps.items[step], reads); i < count; i++)
        FOR_EACH (int, writer, program->buffers.items[reads[i]->buffer].writers)
            if (is_source(program, step, reads[i], *writer))
                PUSH(arena, &sources, *writer);
    return sources;
}
