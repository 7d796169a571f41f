#include "compiler/frontend/passes/passes.h"

// A dead reader would keep a tensor from folding away, and some passes leave such nodes behind.
const Pass graph_passes[] = {
    {"dead-code", .run = remove_dead_code},
    {"identities", .run = remove_identities},
    {"normalizations", .may_fail = fuse_normalizations},
    {"identities", .run = remove_identities},
    {"dead-code", .run = remove_dead_code},
    {"attention", .may_fail = fuse_attention},
    {"soft-argmaxes", .may_fail = expand_soft_argmaxes},
    {"matmuls", .run = convert_matmuls},
    {"batch-normalizations", .may_fail = expand_batch_normalizations},
    {"identities", .run = remove_identities},
    {"dead-code", .run = remove_dead_code},
    {"scales", .run = fold_scales},
    {"pads", .may_fail = fold_pads},
    {"concatenations", .may_fail = rejoin_parts},
    {"selections", .may_fail = shorten_selections},
    {"identities", .run = remove_identities},
    {"dead-code", .run = remove_dead_code},
    {"ranges", .run = mind_ranges},
    {0},
};

Status run_pass(const Pass *pass, Graph *graph) {
    if (pass->may_fail)
        return pass->may_fail(graph);
    pass->run(graph);
    return OK;
}

Status run_passes(Graph *graph) {
    for (const Pass *pass = graph_passes; pass->name; pass++)
        TRY(run_pass(pass, graph));
    return OK;
}
