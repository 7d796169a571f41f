#include "tiles/registry.h"

#include <string.h>

// A line for each folder of tiles/. Of the methods that a schedule spells with one word, the first
// that supports a problem is the one that is asked for tilings.
// clang-format off
#define TILE_METHODS(X) \
    X(map)              \
    X(lookup)           \
    X(resample)         \
    X(frame)            \
    X(pool)             \
    X(runs)             \
    X(depthwise)        \
    X(reduce)           \
    X(normalize)        \
    X(attention)        \
    X(indexed)          \
    X(selection)        \
    X(tf32)             \
    X(scalar64)         \
    X(gather)           \
    X(resident)         \
    X(diagonal)         \
    X(direct)           \
    X(bottleneck)       \
    X(gate)             \
    X(stack)            \
    X(feed_forward)     \
    X(scaled_gather)    \
    X(soft_argmax)      \
    X(wgmma)            \
    X(wgmma_patch)      \
    X(wgmma_bulk)
// clang-format on

#define DECLARE(name) extern const TileMethod name##_method;
TILE_METHODS(DECLARE)

#define POINT_AT(name) &name##_method,
const TileMethod *const tile_methods[] = {TILE_METHODS(POINT_AT) NULL};

const TileMethod *find_tile_method(const char *name) {
    TileMethods method = tile_methods;
    while (*method && strcmp((*method)->name, name) != 0)
        method++;
    return *method;
}

static bool is_first_with_word(TileMethods method, const Problem *problem) {
    for (TileMethods earlier = tile_methods; earlier < method; earlier++)
        if (!strcmp((*earlier)->word, (*method)->word) && method_supports(*earlier, problem))
            return false;
    return true;
}

Tilings list_tilings(const Problem *problem, const TileLimits *limits, uint64_t left_out,
                     Arena *arena) {
    TilingList list = {.problem = problem, .limits = *limits, .arena = arena};
    for (TileMethods method = tile_methods; *method; method++) {
        list.method = *method;
        if (!(left_out >> (method - tile_methods) & 1) && method_supports(*method, problem) &&
            is_first_with_word(method, problem))
            (*method)->candidates(problem, &list);
    }
    return list.tilings.count || !left_out ? list.tilings : list_tilings(problem, limits, 0, arena);
}
