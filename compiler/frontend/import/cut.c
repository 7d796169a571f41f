// The cut that would leave out what Weft cannot compile.
#include "compiler/frontend/import/importer.h"

#include "ir/graph/operator.h"
#include "support/core/text.h"

typedef enum { KNOWN_EARLY, COMPUTABLE, LOST } Fate;

typedef struct {
    const Importer *importer;
    const Onnx__NodeProto *refused;
    Fate *fates;     // by ONNX node
    bool *is_listed; // by definition
    Text options;
    int count;
} Frontier;

static Fate fate_of(const Frontier *frontier, const Definition *tensor) {
    if (tensor && tensor->origin == FROM_NODE)
        return frontier->fates[tensor->index];
    return tensor && tensor->origin == FROM_INPUT ? COMPUTABLE : KNOWN_EARLY;
}

static Fate decide_fate(const Frontier *frontier, int index) {
    const Importer *importer = frontier->importer;
    const Onnx__NodeProto *node = importer->onnx->node[index];
    const Operator *op = operator_of(node, importer->scratch);
    Fate fate = node != frontier->refused && import_knows(importer, node) ? KNOWN_EARLY : LOST;
    const Names *reads = &importer->wiring.reads[index];
    for (int i = 0; i < reads->count; i++) {
        Fate input = fate_of(frontier, wiring_find(&importer->wiring, reads->items[i]));
        if (input > fate && (input == LOST || !op || operator_reads(op, i)))
            fate = input;
    }
    return fate;
}

static void list_if_computed(Frontier *frontier, const char *name) {
    const Importer *importer = frontier->importer;
    const Definition *tensor = wiring_find(&importer->wiring, name);
    if (!tensor || tensor->origin != FROM_NODE || fate_of(frontier, tensor) != COMPUTABLE)
        return;
    bool *is_listed = &frontier->is_listed[tensor - importer->wiring.definitions.items];
    if (!*is_listed) {
        const char *value = arena_printf(importer->scratch, "%s:%s", importer->source->name, name);
        text_printf(&frontier->options, " --cut %s", shell_word(importer->scratch, value));
        frontier->count++;
    }
    *is_listed = true;
}

const char *import_suggest_cut(const Importer *importer, const Onnx__NodeProto *refused) {
    enum { MOST_SUGGESTED = 64 };
    const Onnx__GraphProto *onnx = importer->onnx;
    Arena *scratch = importer->scratch;
    Frontier frontier = {importer, refused, NEW(scratch, Fate, onnx->n_node),
                         NEW(scratch, bool, importer->wiring.definitions.count),
                         .options = text_new(scratch)};
    FOR_EACH (const int, index, importer->wiring.order) {
        const Names *reads = &importer->wiring.reads[*index];
        frontier.fates[*index] = decide_fate(&frontier, *index);
        for (int i = 0; frontier.fates[*index] == LOST && i < reads->count; i++)
            list_if_computed(&frontier, reads->items[i]);
    }
    for (size_t i = 0; i < onnx->n_output; i++)
        list_if_computed(&frontier, or_empty(onnx->output[i]->name));
    return frontier.count && frontier.count <= MOST_SUGGESTED ? frontier.options.data : NULL;
}
