#include "ir/schedule/ordering/step_graph.h"

StepGraph step_graph_of(const Program *program, Arena *arena) {
    Ints *sources = NEW(arena, Ints, program->steps.count);
    BitTable ancestors = bit_table_new(arena, program->steps.count);
    for (int step = 0; step < program->steps.count; step++) {
        sources[step] = step_sources(program, step, arena);
        FOR_EACH (int, source, sources[step]) {
            bit_table_set(ancestors, step, *source);
            bit_table_merge(ancestors, step, *source);
        }
    }
    return (StepGraph){sources, ancestors};
}

Ints awaited_groups(const StepGraph *graph, Group group, const int *lasts, Arena *arena) {
    Ints sources = {0}, awaited = {0};
    for (int step = group.first_step; step < group.first_step + group.step_count; step++)
        FOR_EACH (const int, source, graph->sources[step])
            if (*source < group.first_step)
                PUSH(arena, &sources, *source);
    ints_sort(&sources);
    for (int i = 0; i < sources.count; i++) {
        bool is_implied = false;
        for (int later = i + 1; later < sources.count && !is_implied; later++)
            is_implied =
                lasts[sources.items[later]] == lasts[sources.items[i]] ||
                bit_table_get(graph->ancestors, lasts[sources.items[later]], sources.items[i]);
        if (!is_implied)
            PUSH(arena, &awaited, lasts[sources.items[i]]);
    }
    return awaited;
}
