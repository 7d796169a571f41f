// Steps and programs as text, for schedules, tuning records and `--dump-after lower`.
#pragma once

#include "ir/program/program.h"
#include "support/core/text.h"

// A schedule tells only whether the operands are wider than fp16: "matmul" or "matmul32".
const char *kind_word(StepKind kind, bool is_wide);

static inline const char *step_word(const Step *step) {
    return kind_word(step->kind, operand_is_wide(step->operand_type));
}

// All that decides what work a step is. It leaves out names, places and the values of constants.
void step_print_work(const Program *program, const Step *step, Text *text);

const char *program_text(const Program *program, Arena *arena);
