#include "bench/harness/samples.h"

#include "ir/schedule/schedule.h"

#include <math.h>
#include <string.h>

// ONNX Runtime's quantiser and Weft's put a trained ResNet-50 about half as far apart.
#define BETWEEN_QUANTIZERS 0.15

static bool is_own_row(const char *name) {
    for (PlanKind plan = 0; plan < PLAN_KIND_COUNT; plan++)
        if (!strcmp(name, plan_name(plan)))
            return true;
    return false;
}

void judge_output(const Samples *samples, int tensor, const Tensor *output, bool is_peer,
                  Outcome *outcome) {
    Arena *arena = samples->session->arena;
    Verdict verdict = {0};
    note_failure(samples, references_judge(samples->references, tensor, output, arena, &verdict),
                 outcome);
    outcome->error = fmax(outcome->error, verdict.error);
    // A rival has only to show that it computes the same model. It runs in fp16 throughout, and a
    // peer may have quantisers of its own.
    double allowed = is_peer && verdict.follows_quantizer ? BETWEEN_QUANTIZERS
                                                          : precision_tolerance(PRECISION_FP16);
    bool is_close = !is_own_row(outcome->name) && verdict.error <= allowed;
    if (verdict.excess > 1 && !is_close && !outcome->failure)
        outcome->failure = arena_printf(
            arena, "output %s is off the CPU reference by %.1e, which is %.3g times the limit%s%s",
            session_label(samples->session, tensor), verdict.error, verdict.excess,
            verdict.remark ? "; " : "", verdict.remark ? verdict.remark : "");
}

void note_failure(const Samples *samples, Status status, Outcome *outcome) {
    if (failed(status) && !outcome->failure)
        outcome->failure = arena_printf(samples->session->arena, "%s", status.message);
    status_free(status);
}
