// What a compile is asked for.
#pragma once

#include "codegen/codegen.h"
#include "compiler/frontend/feeds/feeds.h"
#include "compiler/plan_choice.h"
#include "search/trials.h"

typedef struct {
    const ModelSource *models;
    int model_count;
    PrecisionChoice *precisions; // by model, and filled in; may be NULL
    Feeds *feeds;                // likewise
    SearchOptions search;
    PlanRequest plan;
    Trials trials; // none where the count is 0
    // With trials, and their context: how long a run of a finished target takes on their device.
    Status (*time_target)(void *context, const Target *target, double *out_us,
                          bool *out_is_measured);
    const char *schedule_path; // NULL to search for one
    const char *dump_after;    // NULL, or the stage whose result `dump` gets as text
    void (*dump)(const char *text);
    bool stops_after_dump; // no kernel is compiled
    void (*progress)(const char *message);
    void (*notice)(const char *message);
} CompileOptions;
