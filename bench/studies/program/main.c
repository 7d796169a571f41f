#include "bench/studies/program/studies.h"
#include "support/terminal/console.h"
#include "support/terminal/program.h"

#include <string.h>

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        int least_words;
        Status (*run)(Words words, Arena *arena);
    } verbs[] = {{"sample", 4, sample_schedules},
                 {"fit", 2, fit_starting_model},
                 {"replay", 2, replay_table},
                 {"guess", 2, guess_table},
                 {"time", 3, time_bundle},
                 {"layers", 3, time_layers},
                 {"list", 2, list_layers},
                 {"variants", 2, print_variant_schedules},
                 {"quantized", 3, time_quantized_layers}};
    for (int i = 0; i < COUNT_OF(verbs); i++) {
        if (argc < 2 + verbs[i].least_words || strcmp(argv[1], verbs[i].name) != 0)
            continue;
        Arena arena = {0};
        Status status = verbs[i].run((Words){(const char **)argv + 2, argc - 2, argc - 2}, &arena);
        bool has_failed = failed(status);
        if (has_failed)
            say_error("%s", status.message);
        status_free(status);
        arena_free(&arena);
        return (int)(has_failed ? EXIT_FAILED : close_results());
    }
    say_error("this program is driven by `python -m bench.studies`");
    return 2;
}
