// What the benchmark found for one row, and the table and JSON made of them.
#pragma once

#include "compiler/cli/session/session.h"

typedef enum { SOURCE_PREDICTED, SOURCE_SIMULATED, SOURCE_MEASURED } Source;

typedef struct {
    const char *name, *note;
    const char *skipped, *failure; // at most one, and then there are no figures
    Source source;
    ARRAY(double) times_us;    // of each run; a prediction is one
    double what_if_us;         // with dearer counters and cheaper launches; 0 unless asked for
    const double *finishes_us; // by model, or NULL
    ARRAY(const double *) later_finishes_us; // with slow models: the same for runs 1, 2 and so on
    size_t device_bytes;                     // 0 if unknown
    double energy_mj; // of one run, as the board's sensor measured it; 0 if unknown
    double error;     // of the worst output
    bool is_emitted;  // the plan that the bundle holds
} Outcome;

typedef ARRAY(Outcome) Outcomes;

static inline bool has_figures(const Outcome *outcome) {
    return !outcome->skipped && !outcome->failure;
}

// Interpolated between the nearest two. Sorts the values.
double quantile(double *values, int count, double share);

// The first outcome is `fused` or the only one, and a ratio is given only to a row of the same
// source.
void print_table(const Session *session, const char *device, const Outcomes *outcomes);
void print_json(const Session *session, const char *device, const char *gpu,
                const Outcomes *outcomes);
