#include "search/simulator/code_cache.h"

#include <math.h>

// Replacement is random, so a line outlives n fetched bytes with the chance exp(-n / capacity).
// Launches repeat, and each fetches what it misses.
static float steady_miss_share(float code_bytes, float capacity_bytes) {
    float share = code_bytes > capacity_bytes;
    for (int i = 0; i < 16; i++)
        share = 1 - expf(-share * code_bytes / capacity_bytes);
    return share;
}

CodeCaches code_caches_new(const Machine *machine, const Candidate *const *choices, Arena *arena) {
    const Program *program = machine->program;
    CodeCaches caches = {NEW(arena, int, program->steps.count),
                         .capacity_bytes = 1024.0f * (float)machine->gpu->instruction_cache_kib};
    uint64_t *codes = NEW(arena, uint64_t, program->steps.count);
    float code_bytes = 0;
    for (int i = 0; i < program->steps.count; i++) {
        uint64_t code = choices[i]->variant;
        int piece = 0;
        while (piece < caches.piece_count && codes[piece] != code)
            piece++;
        if (piece == caches.piece_count) {
            codes[caches.piece_count++] = code;
            code_bytes += (float)choices[i]->cost.code_bytes;
        }
        caches.pieces[i] = piece;
    }
    caches.first_miss_share = steady_miss_share(code_bytes, caches.capacity_bytes);
    caches.fetched_bytes = NEW(arena, float, machine->sm_count);
    caches.fetched_at_use = NEW(arena, float, machine->sm_count *caches.piece_count);
    return caches;
}

float code_caches_run(CodeCaches *caches, int sm, int step, float code_bytes) {
    float *now = &caches->fetched_bytes[sm],
          *then = &caches->fetched_at_use[sm * caches->piece_count + caches->pieces[step]];
    float share = *then == 0      ? caches->first_miss_share
                  : *then == *now ? 0
                                  : 1 - expf((*then - *now) / caches->capacity_bytes);
    *then = *now += share * code_bytes;
    return share * code_bytes;
}

bool is_first_launch(LaunchedKernels *launched, const Candidate *candidate, Arena *arena) {
    const Tiling *tiling = &candidate->tiling;
    int traits = candidate->shape.warps << 8 | candidate->shape.blocks_per_sm << 2 |
                 (tiling->splits > 1) << 1 | tiling->is_flagged;
    uint64_t kernel = candidate->variant ^ (uint64_t)traits;
    FOR_EACH (uint64_t, known, *launched)
        if (*known == kernel)
            return false;
    PUSH(arena, launched, kernel);
    return true;
}
