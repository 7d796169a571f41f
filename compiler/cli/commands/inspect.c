// weft inspect: what is in an ONNX file or in a bundle's folder.
#include "compiler/cli/commands/commands.h"

#include "compiler/cli/folder/report.h"
#include "compiler/cli/manifest/model_sources.h"
#include "compiler/cli/session/session.h"
#include "compiler/frontend/import/outline.h"
#include "ir/graph/operator.h"
#include "support/core/text.h"
#include "support/terminal/console.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    int count;
} OperatorCount;

static void add_tensor_row(Table *table, const char *role, const char *label,
                           const Tensor *tensor) {
    table_cell(table, "%s", role);
    table_cell(table, "%s", label);
    table_cell(table, "%s", type_name(tensor->type));
    table_cell(table, "%s", shape_text(table->arena, &tensor->shape));
}

static void add_graph_rows(Table *table, const char *role, const Graph *graph, Ints tensors) {
    FOR_EACH (int, index, tensors) {
        const Tensor *tensor = &graph->tensors.items[*index];
        add_tensor_row(table, role, shown(table->arena, tensor->name), tensor);
    }
}

static int commonest_first(const void *left, const void *right) {
    const OperatorCount *a = left, *b = right;
    return a->count != b->count ? b->count - a->count : strcmp(a->name, b->name);
}

static void print_operators(const char *const *names, int count, const char *when, Arena *arena) {
    OperatorCount *counts = NEW(arena, OperatorCount, count + 1);
    size_t kinds = 0;
    for (int i = 0; i < count; i++) {
        OperatorCount *row = counts;
        while (row->name && strcmp(row->name, names[i]))
            row++;
        kinds += !row->name;
        *row = (OperatorCount){names[i], row->count + 1};
    }
    qsort(counts, kinds, sizeof *counts, commonest_first);
    printf("\n%s, %s:\n", counted(arena, count, "operator"), when);
    Table table = {.arena = arena, .alignment = "lr"};
    for (size_t i = 0; i < kinds; i++) {
        table_cell(&table, "%s", shown(arena, counts[i].name));
        table_cell(&table, "%d", counts[i].count);
    }
    table_print(&table);
}

static void print_weights(const Graph *graph, Arena *arena) {
    bool *is_counted = NEW(arena, bool, graph->tensors.count);
    long tensor_count = 0, element_count = 0;
    FOR_EACH (Node, node, graph->nodes) {
        FOR_EACH (int, input, node->inputs) {
            if (*input == NO_TENSOR || is_counted[*input])
                continue;
            const Tensor *tensor = &graph->tensors.items[*input];
            is_counted[*input] = true;
            if (tensor->data && type_is_float(tensor->type)) {
                tensor_count++;
                element_count += shape_elements(&tensor->shape);
            }
        }
    }
    printf("\n%s in %s, %s as fp16\n", counted(arena, element_count, "weight"),
           counted(arena, tensor_count, "tensor"),
           readable_bytes(arena, (size_t)element_count * sizeof(uint16_t)));
}

// The refusal says which --shape to give, so here it is advice and no failure.
static Status outline_if_open(const ModelSource *source, Status refusal, Arena *arena) {
    Outline outline;
    Status status = import_outline(source, arena, &outline);
    bool is_open = !failed(status) && outline.lacks_shape;
    status_free(status);
    if (!is_open)
        return refusal;
    printf("Model %s\n", shown(arena, source->name));
    Table table = {.arena = arena, .alignment = "llll"};
    FOR_EACH (const Declaration, tensor, outline.tensors) {
        table_cell(&table, "%s", tensor->role);
        table_cell(&table, "%s", shown(arena, tensor->name));
        table_cell(&table, "%s", tensor->type);
        table_cell(&table, "%s", shown(arena, tensor->shape));
    }
    table_print(&table);
    print_operators(outline.operators.items, outline.operators.count, "as stored", arena);
    say_note("%s", refusal.message);
    status_free(refusal);
    return OK;
}

static Status inspect_model(Arguments *arguments, Arena *arena) {
    ModelSources models;
    Notices notices = {0};
    Graph graph;
    TRY(model_sources_parse(arguments, arena, &models));
    Status status = import_model(models.items, arena, &notices, &graph);
    if (failed(status))
        return outline_if_open(models.items, status, arena);
    FOR_EACH (const char *, notice, notices)
        say_note("%s", *notice);

    printf("Model %s\n", shown(arena, models.items->name));
    Table table = {.arena = arena, .alignment = "llll"};
    add_graph_rows(&table, "input", &graph, graph.inputs);
    add_graph_rows(&table, "output", &graph, graph.outputs);
    table_print(&table);
    const char **names = NEW(arena, const char *, graph.nodes.count);
    for (int i = 0; i < graph.nodes.count; i++)
        names[i] = graph.nodes.items[i].op->name;
    print_operators(names, graph.nodes.count, "once constants are folded", arena);
    print_weights(&graph, arena);
    return OK;
}

static Status inspect_bundle(Session *session, Arguments *arguments) {
    if (option_values(arguments, "--shape").count || option_values(arguments, "--cut").count)
        return MISUSE(arguments, "--shape and --cut are for an ONNX file; a bundle is fixed");
    Report report;
    TRY(report_read(session->folder, session->arena, &report));
    report_print(&report, session->arena);

    for (int i = 1; i < weft_bundle_gpu_count(session->bundle); i++) {
        printf("\n");
        const char *part =
            gpu_subfolder(session->arena, i, weft_bundle_gpu_name(session->bundle, i));
        TRY(report_read(path_join(session->arena, session->folder, part), session->arena, &report));
        report_print(&report, session->arena);
    }

    printf("\nTensors:\n");
    Table table = {.arena = session->arena, .alignment = "llll"};
    for (int i = 0; i < session->tensor_count; i++) {
        Tensor tensor = session_tensor(session, i);
        add_tensor_row(&table,
                       weft_bundle_tensor(session->bundle, i)->is_output ? "output" : "input",
                       session_label(session, i), &tensor);
    }
    table_print(&table);
    return OK;
}

static Status inspect(Arguments *arguments, Arena *arena) {
    const char *path;
    TRY(single_operand(arguments, "an ONNX file or a bundle's folder", arena, &path));
    return path_is_folder(path) ? session_run(path, inspect_bundle, arguments, arena)
                                : inspect_model(arguments, arena);
}

const Command inspect_command = {
    .name = "inspect",
    .synopsis = "[NAME=]MODEL.onnx | DIR",
    .summary = "Describe an ONNX model or a bundle",
    .details =
        "For a model: its inputs, outputs, operators and weights, or all that Weft lacks to\n"
        "read it. For a bundle: its models, tensors, kernel and predicted latency.\n",
    .options = (const Option[]){MODEL_OPTIONS, {0}},
    .run = inspect,
};
