// Chooses each instruction's handler.
#include "emulator/execute/handlers.h"

#include "emulator/execute/vector.h"

#include <fenv.h>

static inline const Instruction *each_lane(Warp *warp, const Instruction *at, LaneMask mask,
                                           Evaluate *evaluate) {
    uint64_t sources[MAX_OPERANDS] = {0}, results[MAX_OPERANDS] = {0};
    FOR_LANES (lane, mask) {
        for (int i = 0; i < source_count(at); i++)
            sources[i] = read_lane(warp, sources_of(at)[i], lane);
        evaluate(at, sources, results);
        for (int i = 0; i < at->result_count; i++)
            write_lane(warp, at->operands[i], lane, results[i]);
    }
    return at + 1;
}

static const Instruction *each_lane_rounding(Warp *warp, const Instruction *at, LaneMask mask,
                                             Evaluate *evaluate) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
    if (at->rounding)
        fesetround(modes[at->rounding]);
    each_lane(warp, at, mask, evaluate);
    if (at->rounding)
        fesetround(FE_TONEAREST);
    return at + 1;
}

static HANDLER(run_integer) {
    return each_lane(warp, at, mask, evaluate_integer);
}

static HANDLER(run_bits) {
    return each_lane(warp, at, mask, evaluate_bits);
}

static HANDLER(run_move) {
    return each_lane(warp, at, mask, evaluate_move);
}

static HANDLER(run_comparison) {
    return each_lane(warp, at, mask, evaluate_comparison);
}

static HANDLER(run_float) {
    return each_lane_rounding(warp, at, mask, evaluate_float);
}

static HANDLER(run_conversion) {
    return each_lane_rounding(warp, at, mask, evaluate_conversion);
}

static HANDLER(run_packing) {
    return each_lane(warp, at, mask, evaluate_packing);
}

static HANDLER(run_nothing) {
    return at + 1;
}

static HANDLER(run_trap) {
    return fault(warp, at, first_lane(mask), CUDA_ERROR_LAUNCH_FAILED, "the kernel trapped");
}

static HANDLER(run_unsupported) {
    const Program *program = warp->launch->plan.program;
    const char *problem = program->origins.items[at - program->code.items].problem;
    return fault(warp, at, first_lane(mask), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "cannot run an instruction: %s", problem ? problem : "its type is wrong");
}

static Handler *const handler_of_op[] = {
    [OP_UNSUPPORTED] = run_unsupported,
    [OP_SET] = run_comparison,
    [OP_SETP] = run_comparison,
    [OP_CVT] = run_conversion,
    [OP_CVT_PACK] = run_packing,
    [OP_READ_SPECIAL] = run_read_special,
    [OP_LD] = run_load,
    [OP_ST] = run_store,
    [OP_ATOM] = run_atomic,
    [OP_RED] = run_atomic,
    [OP_FENCE] = run_fence,
    [OP_COPY_LOCAL] = run_copy_local,
    [OP_LDMATRIX] = run_matrix_transfer,
    [OP_STMATRIX] = run_matrix_transfer,
    [OP_CP_ASYNC] = run_async_copy,
    [OP_CP_COMMIT] = run_async_commit,
    [OP_CP_WAIT] = run_async_wait,
    [OP_SHFL] = run_shuffle,
    [OP_VOTE] = run_vote,
    [OP_MATCH] = run_match,
    [OP_REDUX] = run_reduce,
    [OP_ACTIVEMASK] = run_active_mask,
    [OP_MOVMATRIX] = run_move_matrix,
    [OP_MMA] = run_mma,
    [OP_WARP_SYNC] = run_warp_sync,
    [OP_BRA] = run_branch,
    [OP_BRX] = run_indexed_branch,
    [OP_CALL] = run_call,
    [OP_RET] = run_return,
    [OP_EXIT] = run_exit,
    [OP_TRAP] = run_trap,
    [OP_BARRIER] = run_barrier,
    [OP_ELECT] = run_elect,
    [OP_MBARRIER_INIT] = run_mbarrier_init,
    [OP_MBARRIER_ARRIVE] = run_mbarrier_arrive,
    [OP_MBARRIER_WAIT] = run_mbarrier_wait,
    [OP_PROXY_FENCE] = run_proxy_fence,
    [OP_BULK_COPY] = run_bulk_copy,
    [OP_BULK_COMMIT] = run_bulk_commit,
    [OP_BULK_WAIT] = run_bulk_wait,
    [OP_WGMMA_FENCE] = run_wgmma_fence,
    [OP_WGMMA] = run_wgmma,
    [OP_WGMMA_COMMIT] = run_wgmma_commit,
    [OP_WGMMA_WAIT] = run_wgmma_wait,
    [OP_MAP_ADDRESS] = run_map_address,
    [OP_PREFETCH] = run_nothing,
    [OP_SLEEP] = run_nothing,
    [OP_SIGNAL_DEPENDENTS] = run_nothing,
    [OP_AWAIT_KERNEL] = run_await_kernel,
    [OP_NOTHING] = run_nothing,
};

static Handler *general_handler(const Instruction *at) {
    bool is_float = type_is_float(at->type);
    if (handler_of_op[at->op])
        return handler_of_op[at->op];
    if (at->op <= OP_MAX)
        return is_float ? run_float : run_integer;
    if (at->op <= OP_TESTP)
        return is_float ? run_float : run_unsupported;
    if (at->op <= OP_PRMT)
        return is_float ? run_unsupported : at->op <= OP_DP2A ? run_integer : run_bits;
    return run_move;
}

Vectors best_vectors(void) {
#ifdef __x86_64__
    // Every processor with AVX2 and FMA also has F16C.
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (has_avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return VECTORS_AVX512;
    if (has_avx2)
        return VECTORS_AVX2;
#endif
    return VECTORS_PORTABLE;
}

void bind_handlers(Program *program, Vectors vectors) {
    static VectorChoice *const choices[VECTORS_AVX512 + 1] = {
        [VECTORS_PORTABLE] = choose_handler_portable,
#ifdef __x86_64__
        [VECTORS_AVX2] = choose_handler_avx2,
        [VECTORS_AVX512] = choose_handler_avx512,
#endif
    };
    FOR_EACH (Instruction, at, program->code) {
        at->run = choices[vectors] ? choices[vectors](at) : NULL;
        if (!at->run)
            at->run = general_handler(at);
    }
}
