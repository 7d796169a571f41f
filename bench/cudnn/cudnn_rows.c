// Decides whether the cuDNN baseline can run here, and fairly.
#include "bench/cudnn/run/baseline.h"
#include "bench/cudnn/run/row_names.h"
#include "ir/lower/lower.h"
#include "search/plans/separate/alone.h"
#include "support/core/text.h"

#include <stdlib.h>

#define SECONDS_VARIABLE "WEFT_CUDNN_TUNING_SECONDS"

// Its steps would run, as a convolution for each phase, but cuDNN has one call for the whole.
static Status check_operators(const Workload *workload) {
    for (int model = 0; model < workload->program->models.count; model++) {
        const Graph *graph = &workload->graphs[model];
        FOR_EACH (Node, node, graph->nodes)
            if (node_is(node, "ConvTranspose"))
                return FAIL("model %s, node %s: the baseline has no fair ConvTranspose",
                            quoted(workload->arena, graph->name),
                            quoted(workload->arena, node->name));
    }
    return OK;
}

static Status lower_again(Workload *workload) {
    Program *program = NEW(workload->arena, Program, 1);
    program->arena = workload->arena;
    for (int model = 0; model < workload->program->models.count; model++)
        TRY(lower_graph_for_libraries(&workload->graphs[model], program));
    workload->program = program;
    return OK;
}

static Status read_limits(Arena *arena, TuningLimits *out_limits) {
    *out_limits =
        (TuningLimits){.workspace_bytes = (size_t)256 << 20, .seconds = 120, .repeats = 10};
    const char *text = getenv(SECONDS_VARIABLE);
    if (!text || !*text)
        return OK;
    char *end;
    out_limits->seconds = strtod(text, &end);
    if (*end || !(out_limits->seconds >= 0))
        return FAIL(SECONDS_VARIABLE " is %s; set it to a number of seconds", quoted(arena, text));
    return OK;
}

static Status prepare(Workload *workload, Libraries *out_libraries, TuningLimits *out_limits) {
    if (workload->device->driver.facts.is_virtual)
        return FAIL("cuDNN cannot run on the virtual GPU; run on an NVIDIA GPU");
    TRY(read_limits(workload->arena, out_limits));
    TRY(check_operators(workload));
    TRY(lower_again(workload));
    return libraries_open(out_libraries);
}

static Status plan_calls(Workload *workload, CudnnPlan *out_plan) {
    TRY(check_operators(workload));
    TRY(lower_again(workload));
    return cudnn_plan(workload->program, workload->arena, out_plan);
}

Status prepare_cudnn_rows(const Workload *workload) {
    Workload own = *workload;
    CudnnPlan plan = {0};
    Status status = plan_calls(&own, &plan);
    int count = failed(status) ? 0 : plan.glue.steps.count;
    status_free(status); // the rows give it as their reason
    if (!count)
        return OK;
    Kernel code;
    own.progress("compiling the cuDNN baseline's glue kernels");
    return codegen_step_kernels(&plan.glue, fastest_alone(&plan.glue, own.gpu, own.arena), count,
                                own.gpu, own.arena, &code, NEW(own.arena, const char *, count));
}

void add_cudnn_rows(const Workload *workload, Rows *rows) {
    Libraries libraries;
    TuningLimits limits;
    Workload *own = arena_copy(workload->arena, workload, sizeof *workload);
    Status status = prepare(own, &libraries, &limits);
    if (failed(status))
        skip_cudnn_rows(workload, status, rows);
    else
        add_baseline_rows(own, &libraries, limits, rows);
}
