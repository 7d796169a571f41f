// What a schedule's text says, line by line, before it is held against any program.
#pragma once

#include "ir/program/program_text.h"
#include "ir/schedule/schedule.h"

typedef struct {
    int line;
    StepKind kind;
    bool is_wide; // see kind_word()
    int64_t rows, columns, depth;
    const char *method;  // its word, or NULL
    Tiling tiling;       // with no method yet, unless it is grouped
    KernelShape shape;   // of its own kernel, or of the fused one
    const char *comment; // "" where there is none
} StepLine;

typedef enum { LINE_TAKE, LINE_SLOT, LINE_BAND, LINE_BARRIER } LineKind;

// A line after the last step. A band has an entry for each range that it waits for.
typedef struct {
    int line;
    LineKind kind;
    int subject;     // the step, slot or band that the line starts with
    int first, last; // tasks, awaited bands, or the step that a barrier waits for
    int64_t offset;
    const char *comment;
} OrderLine;

typedef ARRAY(OrderLine) OrderLines;

typedef struct {
    Schedule header; // the plan, the fused kernel's shape and SMs, and the early start
    ARRAY(StepLine) steps;
    int end_line;      // the first after the steps
    Ints model_starts; // the steps that follow a "# Model" comment
    OrderLines rest;
} Listing;

// Checks only the syntax.
MUST_CHECK Status listing_read(const char *text, Arena *arena, Listing *out_listing);

// Succeeds only if every line fits the program, and the whole is proved safe.
MUST_CHECK Status listing_to_schedule(const Program *program, TileMethods methods,
                                      const Listing *listing, Arena *arena, Schedule *out_schedule);

StepLine step_line_of(const Step *step); // its kind and size
bool same_kind(const StepLine *a, const StepLine *b);
bool same_kind_and_size(const StepLine *a, const StepLine *b);
const char *step_line_text(const StepLine *line, Arena *arena); // "matmul 784x8x200"

// What schedule_print() writes after a buffer's slot: its size and its name.
const char *buffer_comment(const Buffer *buffer, Arena *arena);
#define MODEL_COMMENT "# Model "
#define PARTIALS_COMMENT "partial sums of step "
