#include "search/costs/technique.h"

#include "tiles/registry.h"

#include <string.h>

const char *technique_name(int bit) {
    static const char *const names[TECHNIQUE_COUNT] = {"order",    "tilings", "shapes", "learning",
                                                       "splits",   "bands",   "rounds", "pipelines",
                                                       "prefetch", "padding", "groups", "flags"};
    if (bit < TECHNIQUE_COUNT)
        return names[bit];
    for (TileMethods method = tile_methods; *method; method++)
        if (method - tile_methods == bit - TECHNIQUE_COUNT && (*method)->is_optional)
            return (*method)->name;
    return NULL;
}

uint64_t technique_bit(const char *name) {
    for (int bit = 0; bit < TECHNIQUE_BITS; bit++)
        if (technique_name(bit) && !strcmp(name, technique_name(bit)))
            return (uint64_t)1 << bit;
    return 0;
}

uint64_t wgmma_techniques(void) {
    return technique_bit("wgmma") | technique_bit("wgmma_patch") | technique_bit("wgmma_bulk");
}

uint64_t techniques_of_every_plan(void) {
    return technique_bit("groups") | wgmma_techniques();
}
