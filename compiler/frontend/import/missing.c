#include "compiler/frontend/import/importer.h"

#include "ir/graph/operator.h"
#include "support/core/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SHOWN_NODES = 3 };

typedef struct {
    const char *op, *node;
    int position;
} Occurrence;

static int compare_occurrences(const void *left, const void *right) {
    const Occurrence *a = left, *b = right;
    int by_operator = strcmp(a->op, b->op);
    return by_operator ? by_operator : a->position - b->position;
}

// Quoted only if it is not a plain word.
static const char *operator_title(Arena *arena, const Onnx__NodeProto *node) {
    const char *title = or_empty(node->op_type);
    if (!is_standard_domain(node->domain))
        title = arena_printf(arena, "%s.%s", node->domain, title);
    const char *escaped = quoted(arena, title);
    return *title && strlen(escaped) == strlen(title) + 2 ? title : escaped;
}

static void print_operator(Text *text, const Occurrence *occurrences, int count) {
    text_printf(text, "\n  %s, at node%s ", occurrences->op, count > 1 ? "s" : "");
    for (int i = 0; i < count && i < MAX_SHOWN_NODES; i++)
        text_printf(text, "%s%s", i ? ", " : "", quoted(text->arena, occurrences[i].node));
    if (count > MAX_SHOWN_NODES)
        text_printf(text, " and %d more", count - MAX_SHOWN_NODES);
}

const Operator *operator_of(const Onnx__NodeProto *node, Arena *scratch) {
    const char *name = or_empty(node->op_type);
    if (strchr(name, '.'))
        return NULL;
    if (strlen(name) > 4 &&
        !strcmp(name + strlen(name) - 4, "_TRT")) // exporters differ on its domain
        return operator_find(name);
    return operator_find(is_standard_domain(node->domain)
                             ? name
                             : arena_printf(scratch, "%s.%s", node->domain, name));
}

bool import_knows(const Importer *importer, const Onnx__NodeProto *node) {
    return operator_of(node, importer->scratch) ||
           functions_find(&importer->whole->functions, node);
}

Status import_check_operators(const Importer *importer) {
    Arena *scratch = importer->scratch;
    ARRAY(Occurrence) missing = {0};
    FOR_EACH (const int, index, importer->wiring.order) {
        const Onnx__NodeProto *node = importer->onnx->node[*index];
        if (!import_knows(importer, node))
            PUSH(scratch, &missing,
                 (Occurrence){operator_title(scratch, node), onnx_node_name(node), *index});
    }
    if (!missing.count)
        return OK;
    qsort(missing.items, (size_t)missing.count, sizeof(Occurrence), compare_occurrences);
    Text list = text_new(scratch);
    for (int first = 0, end = 0; first < missing.count; first = end) {
        while (end < missing.count && !strcmp(missing.items[end].op, missing.items[first].op))
            end++;
        print_operator(&list, missing.items + first, end - first);
    }
    const Onnx__NodeProto *caller = NULL;
    for (; importer->outer; importer = importer->outer)
        caller = importer->caller;
    const char *cuts = import_suggest_cut(importer, caller);
    return FAIL("uses operators that are not supported:%s\nexport the model without them%s%s",
                list.data, cuts ? ", or end it before them with" : "", cuts ? cuts : "");
}
