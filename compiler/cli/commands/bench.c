// weft bench: hands over to weft-bench, so that `weft` itself never loads the baselines' libraries.
#include "compiler/cli/commands/commands.h"

#include "compiler/cli/session/inputs.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static Status hand_over(Arguments *arguments, Arena *arena) {
    const char *program = path_beside_program(arena, "weft-bench");
    Words words = {0};
    PUSH(arena, &words, program);
    FOR_EACH (const char *, word, arguments->words)
        PUSH(arena, &words, *word);
    PUSH(arena, &words, NULL);
    execv(program, (char *const *)words.items);
    return FAIL("%s: cannot start it: %s; it is built and installed with weft", program,
                strerror(errno));
}

const Command bench_command = {
    .name = "bench",
    .synopsis = "DIR [--json] [OPTIONS]",
    .summary = "Time a bundle beside other ways of running the same models",
    .details = "The rows are Weft's own plans (fused, sequential, multi_stream, stages,\n"
               "grouped_streams, branches), cuDNN (cudnn, cudnn_streams, cudnn_graph,\n"
               "cudnn_streams_graph) and peers (pytorch, tensorrt, onnxruntime, tvm). Each row's\n"
               "outputs are checked before it is timed. A row that cannot run here is listed with\n"
               "the reason. WEFT_PYTHON names the Python that has the peers.\n",
    .options =
        (const Option[]){
            {.name = "--json", .help = "print JSON in place of the table"},
            {.name = "--rows",
             .value = "NAME,...",
             .help = "these, fused and the emitted plan; or just `emitted`"},
            {.name = "--no-peers", .help = "leave out the rows that need Python"},
            {.name = "--runs",
             .value = "N",
             .help = "of each row: 500, or 1 if virtual; 0 gives predictions"},
            {.name = "--what-if",
             .help = "also simulate counters at twice the cost and launches at half"},
            {.name = "--plans",
             .value = "FOLDER",
             .help = "keep the other plans' schedules there, or take those that it has"},
            {.name = "--prepare",
             .help = "only fill --plans and WEFT_KERNEL_CACHE for the rows; needs no GPU"},
            INPUT_OPTIONS,
            DEVICE_OPTION,
            {0},
        },
    .run = hand_over,
};
