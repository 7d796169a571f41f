// A tile method is a way to compute a group of steps. The schedule, the search and codegen know
// methods only through this. Each has a folder in tiles/, and docs/tile-methods.md adds one.
#pragma once

#include "ir/schedule/group.h"

// Defined in tiles/parts.
typedef struct TilingList TilingList;
typedef struct Work Work;
typedef struct Variant Variant;
typedef struct DeviceStep DeviceStep;
typedef struct TensorMaps TensorMaps;

// The parts of a tiling that a method may have, besides its rows and columns.
enum {
    HAS_WARPS = 1, // a layout of warps, and stages
    HAS_SPLITS = 2,
    HAS_ROUNDS = 4,
    HAS_PADDING = 8,
    HAS_STREAMING = 16,
    HAS_WIDTH = 32,
    HAS_SPECIALIZATION = 64,
    HAS_WGMMA = 128, // as a choice, whose code is in its folder's wgmma.cuh
};

#define BIT(number) (1u << (number))

struct TileMethod {
    const char *name; // of its folder
    const char *word; // as a schedule spells it; of several with one word, the first that fits wins
    unsigned kinds, operand_types; // a BIT() for each that its last step may have
    bool takes_64_bit_lanes;       // and then no others
    unsigned parts;                // HAS_ flags
    bool is_optional;              // `--without NAME` leaves it out
    int learned_id;                // what the starting model knows it by; 0 if it does not

    // Whether it takes a problem of those kinds and types. NULL if it takes all.
    bool (*supports)(const Problem *);
    // Offers the tilings that are worth trying. Those that are invalid or too large are dropped.
    void (*candidates)(const Problem *, TilingList *);
    // Why a tiling is invalid, beyond what tiling_check() knows, or NULL. May be NULL.
    const char *(*fault)(const Problem *, const Tiling *, KernelShape);
    // The rest are given only valid tilings. This one may be NULL, for none.
    int64_t (*shared_bytes)(const Problem *, const Tiling *, KernelShape);
    // Counts one task's cycles and bytes.
    void (*cost)(Work *);
    // Names the functions in its kernel.cuh that a task runs.
    Variant (*variant)(const Problem *, const Tiling *, KernelShape);
    // Adds what those read, beyond what every step has. May be NULL.
    void (*describe)(const Problem *, const Tiling *, DeviceStep *);
    // A method that has this takes only groups of several steps, and one that lacks it only single
    // steps. It is given each step's own description, and adds to the last one's.
    void (*describe_group)(const Problem *, const Tiling *, KernelShape, const DeviceStep *steps,
                           DeviceStep *);
    // A method that has this loads by tensor maps, in LOADING_WARPS besides those of the block's
    // shape. It runs only as a kernel of its own, from sm_90 on.
    void (*describe_maps)(const Problem *, const Tiling *, const DeviceStep *, TensorMaps *);
};

enum { LOADING_WARPS = 4 };

static inline bool has_loading_warps(const Tiling *tiling) {
    return tiling->method && tiling->method->describe_maps;
}

static inline int launched_threads(const StepChoice *choice) {
    return kernel_threads(choice->shape) + has_loading_warps(&choice->tiling) * 32 * LOADING_WARPS;
}

// A list of them ends with NULL.
typedef const TileMethod *const *TileMethods;

// Whether the steps' kinds and types are the method's, and whether it supports them in all else.
bool method_suits(const TileMethod *method, const Problem *problem);
bool method_supports(const TileMethod *method, const Problem *problem);

static inline const char *problem_word(const Problem *problem) {
    return problem->group.step_count > 1 ? "group" : "step";
}

bool is_spelt(const TileMethod *method, const char *word); // NULL stands for any word

// Gives the tiling the first method of that word for which it is valid.
MUST_CHECK Status choose_method(TileMethods methods, const char *word, const Problem *problem,
                                KernelShape shape, Tiling *tiling);
