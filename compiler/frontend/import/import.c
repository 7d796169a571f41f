#include "compiler/frontend/import/importer.h"

#include "ir/graph/operator.h"
#include "support/core/text.h"

#include <inttypes.h>
#include <string.h>

bool is_standard_domain(const char *domain) {
    return !*or_empty(domain) || !strcmp(domain, "ai.onnx");
}

static Status read_opset(Importer *importer, const Onnx__ModelProto *model) {
    int64_t opset = 0;
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (is_standard_domain(model->opset_import[i]->domain))
            opset = model->opset_import[i]->version;
    if (opset < 1 || opset > INT_MAX)
        return FAIL("names no opset of the standard operators; export it again");
    if (opset < OLDEST_OPSET)
        return FAIL("uses opset %" PRId64 ", and the oldest supported is %d; export it again, or "
                    "raise it with onnx.version_converter",
                    opset, OLDEST_OPSET);
    Arena *arena = importer->graph->arena;
    if (opset > NEWEST_OPSET)
        PUSH(arena, importer->notices,
             arena_printf(arena, "%s: opset %" PRId64 " is read as %d, the newest known",
                          importer->source->path, opset, NEWEST_OPSET));
    importer->opset = (int)opset;
    return OK;
}

static Status import_graph(Importer *importer, const Onnx__ModelProto *model) {
    const Onnx__GraphProto *onnx = importer->onnx;
    TRY(import_apply_options(importer->source, model->graph));
    if (!onnx->n_output)
        return FAIL("has no outputs");
    TRY(functions_read(model, importer->scratch, &importer->whole->functions));
    TRY(wiring_trace(onnx, false, importer->scratch, &importer->wiring));
    TRY(import_check_operators(importer));
    TRY(read_opset(importer, model));
    TRY(import_inputs(importer));
    TRY(import_nodes(importer));
    for (size_t i = 0; i < onnx->n_output; i++) {
        int tensor;
        TRY(import_tensor(importer, onnx->output[i]->name, &tensor));
        PUSH(importer->graph->arena, &importer->graph->outputs, tensor);
    }
    TRY(add_count_outputs(importer));
    for (int i = 0; i < importer->source->node_precisions.count; i++)
        if (!importer->whole->pattern_has_matched[i])
            return FAIL(
                "--precision names %s, and no node is called that; a node without a name goes by "
                "its first output's, and * stands for any text",
                quoted(importer->scratch, importer->source->node_precisions.items[i].pattern));
    return OK;
}

Status import_model(const ModelSource *source, Arena *arena, Notices *notices, Graph *out_graph) {
    Onnx__ModelProto *model;
    TRY(message_read_model(source->path, &model));
    *out_graph = (Graph){.name = arena_printf(arena, "%s", source->name), .arena = arena};
    Arena scratch = {0};
    Whole whole = {.lengths = {out_graph, &scratch},
                   .pattern_has_matched = NEW(&scratch, bool, source->node_precisions.count)};
    Importer importer = {.source = source,
                         .onnx = model->graph,
                         .scratch = &scratch,
                         .notices = notices,
                         .graph = out_graph,
                         .whole = &whole,
                         .prefix = "",
                         .precision = source->precision};
    Status status = import_graph(&importer, model);
    functions_free(&whole.functions);
    arena_free(&scratch);
    message_free(&model->base);
    return status_at(status, "%s", source->path);
}
