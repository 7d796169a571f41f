#include "codegen/source/kernel_struct.h"

#include "codegen/tables/describe.h"

#include <string.h>

// What a function does for each variant. NULL stands for one that never gets there.
typedef ARRAY(const char *) Calls;

// `usual` is the default where some variant makes that call, and otherwise the first call is. So a
// kernel with one call has no branch.
static void emit_switch(Text *text, const char *head, Calls calls, const char *usual) {
    const char *fallback = NULL;
    FOR_EACH (const char *, call, calls)
        if (*call && (!fallback || *call == usual))
            fallback = *call;
    text_printf(text, "\n    %s {\n        switch (job.step.variant) {\n", head);
    for (int i = 0; i < calls.count; i++)
        if (calls.items[i] && strcmp(calls.items[i], fallback ? fallback : usual) != 0)
            text_printf(text, "        case %d: return %s;\n", i, calls.items[i]);
    text_printf(text, "        default: return %s;\n        }\n    }\n",
                fallback ? fallback : usual);
}

static const char *run_call(const Variant *variant, Arena *arena) {
    Text call = text_new(arena);
    text_printf(&call, "%s<Kernel", variant->run);
    for (int i = 0; i < MOST_TEMPLATE_ARGUMENTS && variant->arguments[i]; i++)
        text_printf(&call, ", %d", variant->arguments[i]);
    text_printf(&call, ">(job, turn)");
    return call.data;
}

static void emit_variant_switches(Text *text, Variants variants, const bool *is_generic) {
    static const char WAIT[] = "wait_and_stage<Kernel>(job, turn)", NOTHING[] = "void()",
                      STAGED[] = "staged_value<Kernel>(job, cell, point, planes)";
    Arena *arena = text->arena;
    Calls starts = {0}, stages = {0}, values = {0};
    for (int i = 0; i < variants.count; i++) {
        const Variant *own = &variants.items[i];
        const char *stage =
            own->stage ? arena_printf(arena, "%s<Kernel>(job)", own->stage) : NOTHING;
        const char *value =
            own->value ? arena_printf(arena, "%s(job, cell, point)", own->value) : STAGED;
        PUSH(arena, &starts, own->run ? run_call(own, arena) : WAIT);
        PUSH(arena, &stages, own->run ? NULL : stage);
        PUSH(arena, &values, is_generic[i] ? value : NULL);
    }
    emit_switch(text,
                "template <class Kernel, class Turn>\n    static DEVICE bool start(const Job &job, "
                "Turn &turn)",
                starts, WAIT);
    emit_switch(text, "template <class Kernel> static DEVICE void stage(const Job &job)", stages,
                NOTHING);
    emit_switch(text,
                "template <class Kernel>\n    static DEVICE Vector value(const Job &job, Cell "
                "cell, const Point &point, int planes)",
                values, STAGED);
}

// The fast epilogue passes COUNT vectors, each with its one operand; the generic one passes one
// vector with all of its operands.
static void emit_formula_switch(Text *text, bool is_fast, const Formulas *formulas,
                                const bool *is_used) {
    text_printf(
        text,
        is_fast
            ? "\n    template <int COUNT>\n    static DEVICE void apply_fast_formula(int formula, "
              "const float *k, Vector *v, const Vector *operands) {\n"
            : "\n    static DEVICE void apply_formula(int formula, const float *k, "
              "Vector &v, const Vector *operands) {\n");
    text_printf(text, "        switch (formula) {\n");
    const char *value = is_fast ? "v[n][i]" : "v[i]";
    for (int number = 0, cases = 0; number < formulas->classes.count; number++) {
        if (!is_used[number])
            continue;
        text_printf(text, cases++ ? "        case %d: " : "        default: ", number);
        text_printf(text, "%sFOR_LANES(i) %s = formula_%d(k, %s",
                    is_fast ? "UNROLLED(n, COUNT) " : "", value, number, value);
        for (int i = 0; i < formulas->classes.items[number].example->operand_count; i++)
            text_printf(text, is_fast ? ", operands[n][i]" : ", operands[%d][i]", i);
        text_printf(text, "); break;\n");
    }
    text_printf(text, "        }\n    }\n");
}

static void emit_64_bit_formula_switch(Text *text, const Formulas *formulas, const bool *is_used) {
    text_printf(text, "\n    static DEVICE double apply_64_bit_formula(int formula, double x, "
                      "const double *operands) {\n        switch (formula) {\n");
    for (int number = 0, cases = 0; number < formulas->classes.count; number++) {
        if (!is_used[number])
            continue;
        text_printf(text, cases++ ? "        case %d: " : "        default: ", number);
        text_printf(text, "return formula_%d(nullptr, x", number);
        for (int i = 0; i < formulas->classes.items[number].example->operand_count; i++)
            text_printf(text, ", operands[%d]", i);
        text_printf(text, ");\n");
    }
    text_printf(text, "        }\n        return x;\n    }\n");
}

// A kernel of one group knows each layer's formula, and so has no branch on it.
static void emit_layer_formulas(Text *text, const Formulas *formulas, const StepChoice *choices,
                                int count) {
    text_printf(text, "\n    static DEVICE int formula_of(const DeviceStep &step, int steps_back) "
                      "{\n        return ");
    for (int back = 0; count == 1 && back <= choices->tiling.earlier_steps; back++)
        text_printf(text, "steps_back == %d ? %d : ", back,
                    formulas->numbers[choices->step - back]);
    text_printf(text, "step.formulas[steps_back];\n    }\n");
}

void emit_kernel_members(Text *text, const Program *program, const Formulas *formulas,
                         const StepChoice *choices, int count) {
    bool *uses_formula[EPILOGUE_COUNT], *is_generic = NEW(text->arena, bool, count);
    for (int i = 0; i < EPILOGUE_COUNT; i++)
        uses_formula[i] = NEW(text->arena, bool, formulas->classes.count);
    Variants variants = {0};
    bool has_splits = false, has_residuals = false, has_part_vectors = false, has_groups = false,
         clears_items = false;
    unsigned epilogues = 0, kinds_in_64_bits = 0;
    int most_operands = 0, traits = 0;
    for (const StepChoice *choice = choices; choice < choices + count; choice++) {
        if (is_grouped(&choice->tiling))
            continue;
        Problem problem = tiled_problem(program, choice->step, &choice->tiling);
        const Step *step = problem.step;
        Variant variant = tiling_variant(&problem, &choice->tiling, choice->shape);
        is_generic[add_variant(&variants, variant, text->arena)] |=
            variant.epilogue == EPILOGUE_GENERIC;
        epilogues |= BIT(variant.epilogue);
        kinds_in_64_bits |= step->has_64_bit_lanes ? BIT(step->kind) : 0;
        traits |= step_traits(program, step, &choice->tiling, &variant);
        has_groups |= choice->tiling.earlier_steps > 0;
        clears_items |= step->clears_absent_items;
        has_splits |= choice->tiling.splits > 1;
        has_residuals |= step->operand_count > 0;
        has_part_vectors |= step->extent[COLUMN_AXIS] % LANES != 0;
        for (int i = problem.group.first_step; i <= choice->step; i++)
            uses_formula[variant.epilogue][formulas->numbers[i]] = true;
        if (variant.epilogue != EPILOGUE_FAST && step->operand_count > most_operands)
            most_operands = step->operand_count;
    }
    text_printf(
        text,
        "    static constexpr int THREADS = %d, BLOCKS_PER_SM = %d, MOST_OPERANDS = %d;\n"
        "    static constexpr bool HAS_SPLITS = %d, HAS_RESIDUALS = %d, HAS_PART_VECTORS = %d;\n"
        "    static constexpr bool CLEARS_ITEMS = %d;\n"
        "    static constexpr unsigned EPILOGUES = %#x, TRAITS = %#x, KINDS_IN_64_BITS = %#x;\n",
        kernel_threads(choices->shape), choices->shape.blocks_per_sm, most_operands, has_splits,
        has_residuals, has_part_vectors, clears_items, epilogues, traits, kinds_in_64_bits);
    emit_variant_switches(text, variants, is_generic);
    if (has_groups)
        emit_layer_formulas(text, formulas, choices, count);
    emit_formula_switch(text, true, formulas, uses_formula[EPILOGUE_FAST]);
    emit_formula_switch(text, false, formulas, uses_formula[EPILOGUE_GENERIC]);
    emit_64_bit_formula_switch(text, formulas, uses_formula[EPILOGUE_64_BIT]);
}
