#include "compiler/cli/folder/report.h"

#include "support/core/text.h"
#include "support/files.h"
#include "support/terminal/console.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Raise the version when a field changes its meaning or goes. "format" and "files" never change.
#define FORMAT "weft-report"
enum { FORMAT_VERSION = 1, LARGEST_REPORT_BYTES = 16 << 20 };

const char *kept_model_file(Arena *arena, const char *model_name) {
    return arena_printf(arena, MODELS_FOLDER "/%s.onnx", model_name);
}

const char *gpu_subfolder(Arena *arena, int index, const char *gpu_name) {
    return index ? path_join(arena, "gpus", gpu_name) : "";
}

static Status pack_files(const char *folder, const char *subfolder, Arena *arena, json_t *files) {
    Paths names;
    TRY(folder_list(path_join(arena, folder, subfolder), arena, &names));
    FOR_EACH (const char *, name, names) {
        const char *relative = path_join(arena, subfolder, *name);
        if (path_is_folder(path_join(arena, folder, relative)))
            TRY(pack_files(folder, relative, arena, files));
        else if (strcmp(relative, REPORT_FILE))
            json_array_append_new(files, json_string(relative));
    }
    return OK;
}

// One line to a field, so that packing and unpacking can be read side by side.
// clang-format off
static json_t *pack_model(const char *name, const ModelSummary *model) {
    return json_pack("{ss si si si sf sI sI sf}",
        "name", name,
        "nodes", model->node_count,
        "steps", model->step_count,
        "tasks", model->task_count,
        "gflop", model->gflop,
        "weight_bytes", (json_int_t)model->weight_bytes,
        "arena_bytes", (json_int_t)model->arena_bytes,
        "predicted_finish_us", model->predicted_finish_us);
}

static bool unpack_model(json_t *json, const char **out_name, ModelSummary *out_model) {
    json_int_t weight_bytes = 0, arena_bytes = 0;
    int result = json_unpack(json, "{ss si si si sF sI sI sF}",
        "name", out_name,
        "nodes", &out_model->node_count,
        "steps", &out_model->step_count,
        "tasks", &out_model->task_count,
        "gflop", &out_model->gflop,
        "weight_bytes", &weight_bytes,
        "arena_bytes", &arena_bytes,
        "predicted_finish_us", &out_model->predicted_finish_us);
    out_model->weight_bytes = (size_t)weight_bytes;
    out_model->arena_bytes = (size_t)arena_bytes;
    return result == 0;
}

static json_t *pack_report(const Report *report, json_t *models, json_t *files) {
    const CompileSummary *summary = &report->summary;
    return json_pack("{ss si ss ss ss si ss sI ss ss ss s{sf sf sf sf sf sf sf} s{si si si si si si si} so so}",
        "format", FORMAT,
        "format_version", FORMAT_VERSION,
        "weft_version", WEFT_VERSION,
        "gpu", report->gpu,
        "gpu_product", report->gpu_product,
        "architecture", report->architecture,
        "precision", report->precision,
        "seed", (json_int_t)report->seed,
        "plan", plan_request_name(summary->plan == PLAN_FUSED ? REQUEST_FUSED : REQUEST_SEPARATE),
        "plan_reason", summary->plan_reason,
        "emitted", plan_name(summary->plan),
        "predicted_us",
            "fused", summary->predicted_us[PLAN_FUSED],
            "sequential", summary->predicted_us[PLAN_SEQUENTIAL],
            "multi_stream", summary->predicted_us[PLAN_MULTI_STREAM],
            "stages", summary->predicted_us[PLAN_STAGES],
            "grouped_streams", summary->predicted_us[PLAN_GROUPED_STREAMS],
            "branches", summary->predicted_us[PLAN_BRANCHES],
            "lower_bound", summary->lower_bound_us,
        "kernel",
            "count", summary->kernel.count,
            "registers", summary->kernel.registers,
            "spill_bytes", summary->kernel.spill_bytes,
            "shared_bytes", summary->kernel.shared_bytes,
            "warps", summary->kernel.warps,
            "blocks_per_sm", summary->kernel.blocks_per_sm,
            "tile_variants", summary->kernel.tile_variants,
        "models", models,
        "files", files);
}

static bool unpack_report(json_t *json, Report *out_report) {
    CompileSummary *summary = &out_report->summary;
    json_int_t seed = 0;
    int result = json_unpack(json, "{ss ss si ss sI s{sF sF sF sF s?F s?F sF} s{s?i si si si si si si}}",
        "gpu", &out_report->gpu,
        "gpu_product", &out_report->gpu_product,
        "architecture", &out_report->architecture,
        "precision", &out_report->precision,
        "seed", &seed,
        "predicted_us",
            "fused", &summary->predicted_us[PLAN_FUSED],
            "sequential", &summary->predicted_us[PLAN_SEQUENTIAL],
            "multi_stream", &summary->predicted_us[PLAN_MULTI_STREAM],
            "stages", &summary->predicted_us[PLAN_STAGES],
            "grouped_streams", &summary->predicted_us[PLAN_GROUPED_STREAMS],
            "branches", &summary->predicted_us[PLAN_BRANCHES],
            "lower_bound", &summary->lower_bound_us,
        "kernel",
            "count", &summary->kernel.count,
            "registers", &summary->kernel.registers,
            "spill_bytes", &summary->kernel.spill_bytes,
            "shared_bytes", &summary->kernel.shared_bytes,
            "warps", &summary->kernel.warps,
            "blocks_per_sm", &summary->kernel.blocks_per_sm,
            "tile_variants", &summary->kernel.tile_variants);
    out_report->seed = seed;
    return result == 0;
}
// clang-format on

json_t *report_pack(const Report *report, json_t *files) {
    json_t *models = json_array();
    for (int i = 0; i < report->model_count; i++)
        json_array_append_new(models,
                              pack_model(report->model_names[i], &report->summary.models[i]));
    bool is_whole = json_array_size(models) == (size_t)report->model_count;
    json_t *json = pack_report(report, models, files);
    json_object_set_new(json, "cross_compiled", json_boolean(report->is_cross_compiled));
    if (is_whole)
        return json;
    json_decref(json);
    return NULL;
}

Status report_write(const Report *report, const char *folder, Arena *arena) {
    json_t *files = json_pack("[s]", REPORT_FILE);
    Status listed = pack_files(folder, "", arena, files);
    if (failed(listed)) {
        json_decref(files);
        return listed;
    }
    json_t *json = report_pack(report, files);
    char *text = json ? json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) : NULL;
    json_decref(json);
    if (!text)
        return FAIL("cannot write " REPORT_FILE ": a prediction is not finite; check the figures "
                    "in the GPU's description");
    Bytes pieces[] = {{(const uint8_t *)text, strlen(text)}, {(const uint8_t *)"\n", 1}};
    Status status =
        file_write_pieces(path_join(arena, folder, REPORT_FILE), pieces, COUNT_OF(pieces));
    free(text);
    return status;
}

static Status load(const char *path, Arena *arena, json_t **out_json) {
    Bytes file;
    TRY(file_read(path, LARGEST_REPORT_BYTES, arena, &file));
    *out_json = json_loadb((const char *)file.data, file.size, 0, NULL);
    const char *format = json_string_value(json_object_get(*out_json, "format"));
    if (format && !strcmp(format, FORMAT))
        return OK;
    json_decref(*out_json);
    return FAIL("%s: is damaged, or is not Weft's; compile again into a new folder", path);
}

// A report with no plan is from before there was a choice.
static void unpack_plan(const json_t *json, Arena *arena, CompileSummary *summary) {
    const char *emitted = json_string_value(json_object_get(json, "emitted"));
    const char *reason = json_string_value(json_object_get(json, "plan_reason"));
    for (PlanKind plan = 0; emitted && plan < PLAN_KIND_COUNT; plan++)
        if (!strcmp(emitted, plan_name(plan)))
            summary->plan = plan;
    if (reason && !strchr(quoted(arena, reason), '\\')) // it goes to the terminal as it is
        summary->plan_reason = arena_printf(arena, "%s", reason);
}

static Status unpack(json_t *json, Arena *arena, Report *out_report) {
    if (json_integer_value(json_object_get(json, "format_version")) != FORMAT_VERSION)
        return FAIL("was written by another version of Weft; compile again");
    json_t *models = json_object_get(json, "models");
    int count = (int)json_array_size(models);
    Report report = {.model_count = count,
                     .model_names = NEW(arena, const char *, count),
                     .summary.models = NEW(arena, ModelSummary, count)};
    if (!count || !unpack_report(json, &report))
        return FAIL("lacks some of its fields; compile again");
    for (int i = 0; i < count; i++) {
        const char *name;
        if (!unpack_model(json_array_get(models, (size_t)i), &name, &report.summary.models[i]))
            return FAIL("lacks some of a model's fields; compile again");
        report.model_names[i] = arena_printf(arena, "%s", name);
    }
    unpack_plan(json, arena, &report.summary);
    report.gpu = arena_printf(arena, "%s", report.gpu);
    report.gpu_product = arena_printf(arena, "%s", report.gpu_product);
    report.precision = arena_printf(arena, "%s", report.precision);
    report.is_cross_compiled = json_is_true(json_object_get(json, "cross_compiled"));
    *out_report = report;
    return OK;
}

Status report_read(const char *folder, Arena *arena, Report *out_report) {
    const char *path = path_join(arena, folder, REPORT_FILE);
    json_t *json;
    TRY(load(path, arena, &json));
    Status status = unpack(json, arena, out_report);
    json_decref(json);
    return status_at(status, "%s", path);
}

Paths report_own_files(const char *folder, Arena *arena) {
    Paths paths = {0};
    json_t *json;
    Status status = load(path_join(arena, folder, REPORT_FILE), arena, &json);
    if (failed(status)) {
        status_free(status);
        return paths;
    }
    PUSH(arena, &paths, PAGE_FILE);
    PUSH(arena, &paths, TRACE_FILE);
    json_t *files = json_object_get(json, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *file = json_string_value(json_array_get(files, i));
        if (file)
            PUSH(arena, &paths, arena_printf(arena, "%s", file));
    }
    json_decref(json);
    return paths;
}

static void print_models(const Report *report, Arena *arena) {
    static const char *const headings[] = {"model", "operators", "fused to", "tasks",
                                           "GFLOP", "weights",   "arena",    "done at (predicted)"};
    Table table = {.arena = arena, .alignment = "lrrrrrrr"};
    for (int i = 0; i < COUNT_OF(headings); i++)
        table_cell(&table, "%s", headings[i]);
    for (int i = 0; i < report->model_count; i++) {
        const ModelSummary *model = &report->summary.models[i];
        table_cell(&table, "%s", shown(arena, report->model_names[i]));
        table_cell(&table, "%d", model->node_count);
        table_cell(&table, "%d", model->step_count);
        table_cell(&table, "%d", model->task_count);
        table_cell(&table, "%.3f", model->gflop);
        table_cell(&table, "%s", readable_bytes(arena, model->weight_bytes));
        table_cell(&table, "%s", readable_bytes(arena, model->arena_bytes));
        table_cell(&table, "%.1f us", model->predicted_finish_us);
    }
    table_print(&table);
}

static void print_predictions(const CompileSummary *summary, Arena *arena) {
    static const char *const meanings[PLAN_KIND_COUNT] = {
        "one kernel",
        "a kernel per operator, one stream",
        "a stream per model",
        "streams with searched barriers",
        "streams with a kernel per group",
        "those kernels with branches side by side"};
    double emitted_us = summary->predicted_us[summary->plan];
    Table table = {.arena = arena, .alignment = "lrl"};
    for (PlanKind plan = 0; plan < PLAN_KIND_COUNT; plan++) {
        if (summary->predicted_us[plan] == 0)
            continue; // a plan that came after the report
        table_cell(&table, "%s: %s", plan_name(plan), meanings[plan]);
        table_cell(&table, "%.1f us", summary->predicted_us[plan]);
        if (plan != summary->plan && emitted_us > 0)
            table_cell(&table, "%.2fx the emitted plan's time",
                       summary->predicted_us[plan] / emitted_us);
        else
            table_cell(&table, "%s", plan == summary->plan ? "emitted" : "");
    }
    table_cell(&table, "lower bound");
    table_cell(&table, "%.1f us", summary->lower_bound_us);
    table_cell(&table, "%s", "");
    table_print(&table);
}

void report_print(const Report *report, Arena *arena) {
    const CompileSummary *summary = &report->summary;
    bool is_fused = summary->plan == PLAN_FUSED;
    int steps = 0;
    for (int i = 0; i < report->model_count; i++)
        steps += summary->models[i].step_count;
    printf("%s in %s for %s (%s, sm_%d), %s%s\n\n", counted(arena, report->model_count, "model"),
           is_fused
               ? "one kernel"
               : counted(arena, summary->kernel.count ? summary->kernel.count : steps, "kernel"),
           shown(arena, report->gpu), escaped(arena, report->gpu_product), report->architecture,
           escaped(arena, report->precision),
           strcmp(report->precision, "fp16") ? " precision" : " storage with fp32 accumulation");
    print_models(report, arena);
    printf("\n");
    if (summary->plan_reason)
        printf("Plan: %s, %s\n",
               is_fused ? "the fused kernel"
                        : arena_printf(arena, "separate kernels (%s)", plan_name(summary->plan)),
               summary->plan_reason);
    printf("%s: %s a block, %s an SM, %s; %d registers, %s shared, %d B spilled\n",
           is_fused ? "Kernel" : "Kernels, at most", counted(arena, summary->kernel.warps, "warp"),
           counted(arena, summary->kernel.blocks_per_sm, "block"),
           counted(arena, summary->kernel.tile_variants, "tile variant"), summary->kernel.registers,
           readable_bytes(arena, (size_t)summary->kernel.shared_bytes),
           summary->kernel.spill_bytes);
    printf("\nLatency, predicted by the cost model and not measured:\n");
    print_predictions(summary, arena);
}
