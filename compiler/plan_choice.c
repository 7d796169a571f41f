#include "compiler/plan_choice.h"

#include "search/costs/machine.h"

#include <math.h>
#include <string.h>

// A prediction leaves out the host's part, and a graph takes longer to launch than one kernel.
static const double LEAST_GAIN = 0.03, LEAST_GAIN_US = 5;
// Where L2 is too small, it flatters the fused kernel: the more, the more often the activations
// would fill L2. These are fitted to simulations of the Orin.
static const double LEAST_DOUBT = 0.02, DOUBT_PER_FILL = 0.005, MOST_DOUBT = 0.2;

const char *plan_request_name(PlanRequest request) {
    static const char *const names[REQUEST_COUNT] = {"auto", "fused", "separate"};
    return names[request];
}

bool plan_request_parse(const char *name, PlanRequest *out_request) {
    for (PlanRequest request = 0; request < REQUEST_COUNT; request++)
        if (!strcmp(name, plan_request_name(request))) {
            *out_request = request;
            return true;
        }
    return false;
}

bool needs_fused_kernel(const ModelGoal *goals, int model_count, int64_t most_sms,
                        uint64_t without) {
    for (int model = 0; goals && model < model_count; model++)
        if (goals[model].priority || goals[model].deadline_us > 0)
            return true;
    return most_sms || without & ~techniques_of_every_plan();
}

Status refuse_separate_kernels(const char *other_way) {
    return FAIL("separate kernels cannot heed a priority, a deadline, a limit on SMs or --without; "
                "leave those out, or %s",
                other_way);
}

double doubt_of_fused(const Program *program, const Schedule *schedule, const Gpu *gpu) {
    int64_t bytes = 0;
    for (int model = 0; model < program->models.count; model++)
        bytes += schedule_arena_bytes(program, schedule, model);
    if (fits_in_l2(gpu, (double)bytes))
        return 0;
    double fills = (double)bytes / (gpu->l2_mib * (1 << 20));
    return fmin(fmax(DOUBT_PER_FILL * fills, LEAST_DOUBT), MOST_DOUBT);
}

PlanChoice choose_by_prediction(double fused_us, double separate_us, double doubt, Arena *arena) {
    double gain_us = fused_us - separate_us;
    if (gain_us >= LEAST_GAIN * fused_us && gain_us >= LEAST_GAIN_US)
        return (PlanChoice){true,
                            arena_printf(arena, "predicted faster: %.1f us against %.1f us fused",
                                         separate_us, fused_us)};
    if (doubt > 0 && fused_us > (1 - doubt) * separate_us)
        return (PlanChoice){
            true, arena_printf(arena,
                               "as the activations overflow L2, where predictions flatter "
                               "the fused kernel: %.1f us against %.1f us fused",
                               separate_us, fused_us)};
    if (gain_us > 0)
        return (PlanChoice){false, arena_printf(arena,
                                                "as separate kernels are predicted to gain only "
                                                "%.1f us, which launching their graph could cost",
                                                gain_us)};
    return (PlanChoice){
        false, arena_printf(arena, "predicted faster: %.1f us against %.1f us in separate kernels",
                            fused_us, separate_us)};
}

PlanChoice choose_by_trial(double fused_us, double separate_us, bool is_measured, Arena *arena) {
    bool is_separate = separate_us < fused_us;
    return (PlanChoice){is_separate,
                        arena_printf(arena, "faster in trials: %.1f us against %.1f us %s (%s)",
                                     is_separate ? separate_us : fused_us,
                                     is_separate ? fused_us : separate_us,
                                     is_separate ? "fused" : "in separate kernels",
                                     is_measured ? "measured" : "simulated")};
}
