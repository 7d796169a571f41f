// The way out where a node needs to know what only a run can tell: --bind or --cut.
#include "compiler/frontend/import/importer.h"

#include "ir/graph/operator.h"
#include "support/core/text.h"

// A larger input is data, and no setting that a user would fix.
enum { MOST_BOUND_ELEMENTS = 64 };

const char *import_way_to_cut(const Importer *importer, const Onnx__NodeProto *stored) {
    for (; importer->outer; importer = importer->outer)
        stored = importer->caller;
    const char *cuts = import_suggest_cut(importer, stored);
    return cuts ? arena_printf(importer->scratch, "end the model before it with%s", cuts)
                : "export the model without it";
}

// The options that would make the tensor a constant; NULL if it depends on data.
static const char *deciding_inputs(const Importer *importer, int tensor) {
    const Graph *graph = importer->graph;
    Arena *arena = importer->scratch;
    bool *decides = NEW(arena, bool, graph->tensors.count);
    decides[tensor] = true;
    for (int i = graph->tensors.items[tensor].producer; i >= 0; i--) {
        const Node *node = &graph->nodes.items[i];
        bool is_needed = false;
        FOR_EACH (const int, output, node->outputs)
            is_needed |= *output != NO_TENSOR && decides[*output];
        for (int j = 0; is_needed && j < node->inputs.count; j++)
            if (node->inputs.items[j] != NO_TENSOR && operator_reads(node->op, j))
                decides[node->inputs.items[j]] = true;
    }
    Text options = text_new(arena);
    FOR_EACH (const int, input, graph->inputs) {
        const Tensor *own = &graph->tensors.items[*input];
        if (!decides[*input])
            continue;
        if (*input != tensor && shape_elements(&own->shape) > MOST_BOUND_ELEMENTS)
            return NULL;
        text_printf(&options, " --bind %s",
                    shell_word(arena, arena_printf(arena, "%s:%s=FILE.npy", importer->source->name,
                                                   own->name)));
    }
    return options.data;
}

Status import_refuse_unknown(const Importer *importer, const Onnx__NodeProto *stored,
                             const Node *node, int tensor) {
    Arena *arena = importer->scratch;
    const Tensor *unknown = &importer->graph->tensors.items[tensor];
    const char *binds = deciding_inputs(importer, tensor), *way;
    if (unknown->producer == NO_NODE)
        way = arena_printf(arena, "fix it with%s", binds);
    else if (binds)
        way = arena_printf(arena, "fix what decides it with%s, or %s", binds,
                           import_way_to_cut(importer, stored));
    else
        way = import_way_to_cut(importer, stored);
    return FAIL("%s %s: its input %s is computed at run time, and must be a constant; %s",
                stored->op_type, quoted(arena, node->name), quoted(arena, unknown->name), way);
}
