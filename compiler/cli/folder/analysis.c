#include "compiler/cli/folder/analysis.h"

#include "compiler/cli/folder/report.h"
#include "ir/program/program_text.h"
#include "ir/schedule/ordering/hazards.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT "weft-analysis"
enum { FORMAT_VERSION = 1, LARGEST_FILE_BYTES = 1 << 30, NO_TASK = -1 };

// JSON holds only UTF-8, and a node's name may be any bytes.
static json_t *pack_name(const char *name, Arena *arena) {
    json_t *json = json_string(name);
    return json ? json : json_string(quoted(arena, name));
}

// As if each element were moved once: the least that the step can ask of memory.
static double step_bytes(const Program *program, const Step *step) {
    double values = (double)step_rows(step) * (double)step->extent[COLUMN_AXIS];
    double bytes = values * storage_bytes(program->buffers.items[step->output.buffer].storage);
    const Access *reads[MAX_READS];
    for (int i = 0, count = step_reads(step, reads); i < count; i++) {
        const Buffer *buffer = &program->buffers.items[reads[i]->buffer];
        // The roles before `bias` are read once for each term.
        bool is_summed = reads[i] < &step->bias;
        double most = values * (is_summed ? fmax((double)step_depth(step), 1) : 1);
        bytes += fmin((double)buffer->elements, most) * storage_bytes(buffer->storage);
    }
    return bytes;
}

// clang-format off
static json_t *pack_step(const Program *program, const Schedule *schedule, int index, Arena *arena) {
    const Step *step = &program->steps.items[index];
    const Tiling *tiling = &schedule->tilings[index];
    const Tile *tile = &tiling->tile;
    return json_pack("{so si ss sb s[III] s[ii] s[iii] si si si si si sf sf}",
        "name", pack_name(step->name, arena),
        "model", step->model,
        "kind", step_word(step),
        "is_int8", step->operand_type == OPERAND_I8,
        "size", (json_int_t)step_rows(step), (json_int_t)step->extent[COLUMN_AXIS],
                (json_int_t)step_depth(step),
        "tile", tile->rows, tile->columns,
        "warps", tile->warps_m, tile->warps_n, tile->warps_k,
        "width", tile->width,
        "earlier_steps", tiling->earlier_steps,
        "stages", tile->stages,
        "splits", tiling->splits,
        "tasks", schedule->grids[index].tasks,
        "flop", step_flop(step),
        "bytes", step_bytes(program, step));
}

static json_t *pack_slot(const Program *program, const Schedule *schedule, int slot, Span tickets,
                         Arena *arena) {
    bool is_buffer = slot < program->buffers.count;
    return json_pack("{so si sI sI s[II]}",
        "name", pack_name(is_buffer ? program->buffers.items[slot].name : "partial sums", arena),
        "model", slot_model(program, slot),
        "offset", (json_int_t)schedule->offsets[slot],
        "bytes", (json_int_t)slot_bytes(program, schedule, slot),
        "tickets", (json_int_t)tickets.first, (json_int_t)tickets.end);
}

static json_t *pack_gpu(const Gpu *gpu) {
    return json_pack("{si sf sf sf}",
        "sm_count", gpu->sm_count,
        "peak_tflop_per_s", gpu_flop_per_sm_cycle(gpu) * gpu->sm_count * gpu->clock_mhz / 1e6,
        "dram_gb_per_s", gpu->dram_gb_per_s,
        "l2_gb_per_s", gpu->l2_gb_per_s);
}
// clang-format on

static int later(TaskSpans spans, int a, int b) {
    return a == NO_TASK || (b != NO_TASK && spans.items[b].end_us > spans.items[a].end_us) ? b : a;
}

// What a task started after: the last of its inputs, or else the task that freed its block.
static int task_before(TaskSpans spans, const Schedule *schedule, const int *last_in_band,
                       const Ints *by_sm, int ticket) {
    const TaskSpan *span = &spans.items[ticket];
    int input = NO_TASK, neighbour = NO_TASK;
    FOR_EACH (int, band,
              schedule->bands.items[task_band(schedule, schedule->order.items[ticket])].waits)
        input = later(spans, input, last_in_band[*band]);
    FOR_EACH (StepBarrier, barrier, schedule->barriers)
        if (barrier->after == span->step)
            input = later(spans, input, last_in_band[barrier->before]);
    if (schedule->plan == PLAN_SEQUENTIAL && span->step)
        input = later(spans, input, last_in_band[span->step - 1]);
    if (input != NO_TASK && spans.items[input].end_us >= span->taken_us)
        return input;
    FOR_EACH (int, other, by_sm[span->sm])
        if (spans.items[*other].end_us <= span->taken_us)
            neighbour = later(spans, neighbour, *other);
    return later(spans, input, neighbour);
}

// From the task that ends last, backwards.
static json_t *pack_critical_path(TaskSpans spans, const Schedule *schedule, Arena *arena) {
    int *last_in_band = NEW(arena, int, schedule->bands.count), ticket = NO_TASK, highest_sm = 0;
    for (int band = 0; band < schedule->bands.count; band++)
        last_in_band[band] = NO_TASK;
    FOR_EACH (TaskSpan, span, spans)
        highest_sm = span->sm > highest_sm ? span->sm : highest_sm;
    Ints *by_sm = NEW(arena, Ints, highest_sm + 1);
    for (int i = 0; i < spans.count; i++) {
        int *last = &last_in_band[task_band(schedule, schedule->order.items[i])];
        *last = later(spans, *last, i);
        ticket = later(spans, ticket, i);
        PUSH(arena, &by_sm[spans.items[i].sm], i);
    }
    json_t *path = json_array();
    bool *is_on_path = NEW(arena, bool, spans.count); // a coarse clock can make ends equal
    for (; ticket != NO_TASK && !is_on_path[ticket];
         ticket = task_before(spans, schedule, last_in_band, by_sm, ticket)) {
        is_on_path[ticket] = true;
        json_array_append_new(path, json_integer(ticket));
    }
    return path;
}

json_t *analysis_timeline(const char *plan, const char *source, TaskSpans spans,
                          const Schedule *schedule, Arena *arena) {
    json_t *tasks = json_array();
    FOR_EACH (TaskSpan, span, spans) {
        json_int_t fields[SPAN_FIELDS] = {span->step, span->sm, llround(1e3 * span->taken_us),
                                          llround(1e3 * span->ready_us),
                                          llround(1e3 * span->end_us)};
        for (int i = 0; i < SPAN_FIELDS; i++)
            json_array_append_new(tasks, json_integer(fields[i]));
    }
    bool has_path = schedule && spans.count == schedule->order.count;
    return json_pack("{ss ss so so}", "plan", plan, "source", source, "tasks", tasks,
                     "critical_path",
                     has_path ? pack_critical_path(spans, schedule, arena) : json_array());
}

// The emitted plan comes first, and the steps and slots are its own.
static json_t *pack_timelines(const Compiled *compiled, Arena *arena) {
    static const PlanKind order[] = {PLAN_FUSED,  PLAN_BRANCHES,     PLAN_GROUPED_STREAMS,
                                     PLAN_STAGES, PLAN_MULTI_STREAM, PLAN_SEQUENTIAL};
    const Schedule *emitted = &compiled->target.schedule;
    json_t *timelines = json_array();
    for (size_t i = 0; i < PLAN_KIND_COUNT; i++) {
        bool is_emitted = order[i] == emitted->plan;
        json_array_insert_new(timelines, is_emitted ? 0 : i,
                              analysis_timeline(plan_name(order[i]), "predicted",
                                                compiled->prediction.timelines[order[i]],
                                                is_emitted ? emitted : NULL, arena));
    }
    return timelines;
}

json_t *analysis_pack(const Program *program, const Compiled *compiled, Arena *arena) {
    const Schedule *schedule = &compiled->target.schedule;
    json_t *steps = json_array(), *slots = json_array(), *milestones = json_array();
    for (int i = 0; i < program->steps.count; i++)
        json_array_append_new(steps, pack_step(program, schedule, i, arena));
    Span *lifetimes = slot_lifetimes(program, schedule, arena);
    for (int slot = 0; slot < slot_count(program); slot++)
        if (slot_bytes(program, schedule, slot))
            json_array_append_new(slots,
                                  pack_slot(program, schedule, slot, lifetimes[slot], arena));
    FOR_EACH (Milestone, milestone, compiled->milestones)
        json_array_append_new(milestones,
                              json_pack("[if]", milestone->candidates, milestone->predicted_us));
    return json_pack("{ss si so so so so so}", "format", FORMAT, "format_version", FORMAT_VERSION,
                     "gpu", pack_gpu(compiled->target.gpu), "steps", steps, "slots", slots,
                     "milestones", milestones, "timelines", pack_timelines(compiled, arena));
}

Status analysis_write(const Program *program, const Compiled *compiled, const char *folder,
                      Arena *arena) {
    json_t *json = analysis_pack(program, compiled, arena);
    char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(6));
    json_decref(json);
    Status status = text ? file_write(path_join(arena, folder, ANALYSIS_FILE), text, strlen(text))
                         : FAIL("cannot write " ANALYSIS_FILE ": out of memory");
    free(text);
    return status;
}

static json_t *load(const char *folder, const char *name, Arena *arena) {
    Bytes file;
    Status status = file_read(path_join(arena, folder, name), LARGEST_FILE_BYTES, arena, &file);
    bool is_read = !failed(status);
    status_free(status);
    return is_read ? json_loadb((const char *)file.data, file.size, 0, NULL) : NULL;
}

Status analysis_read(const char *folder, Arena *arena, json_t **out_analysis) {
    Report report;
    TRY(report_read(folder, arena, &report));
    json_t *json = *out_analysis = load(folder, ANALYSIS_FILE, arena);
    if (json_integer_value(json_object_get(json, "format_version")) == FORMAT_VERSION &&
        json_array_size(json_object_get(json, "timelines")) &&
        json_object_set_new(json, "report", load(folder, REPORT_FILE, arena)) == 0)
        return OK;
    json_decref(json);
    return FAIL("%s: its " ANALYSIS_FILE
                " is missing, damaged or of another version; compile again",
                folder);
}
