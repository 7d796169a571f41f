#include "bench/harness/peer.h"

#include "compiler/cli/session/kept_models.h"
#include "compiler/frontend/tensors/tensor_file.h"
#include "support/files.h"
#include "support/paths.h"
#include "support/terminal/console.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

typedef struct {
    const Samples *samples;
    Arena *arena;
    const char *folder; // temporary
} Exchange;

static const char *tensor_file(const Exchange *exchange, int tensor) {
    return arena_printf(exchange->arena, "%s/%d.npy", exchange->folder, tensor);
}

static json_t *list_tensors(const Exchange *exchange, int model, Direction direction) {
    json_t *list = json_array();
    Ints tensors = session_tensors(exchange->samples->session, model, direction);
    FOR_EACH (int, tensor, tensors)
        json_array_append_new(list,
                              json_pack("{ss ss}", "name", exchange->samples->values[*tensor].name,
                                        "file", tensor_file(exchange, *tensor)));
    return list;
}

static Status write_job(const Exchange *exchange, int ordinal, int runs, const char *path) {
    const Session *session = exchange->samples->session;
    Ints inputs = session_tensors(session, RUNNING_MODELS, INPUT);
    FOR_EACH (int, input, inputs)
        TRY(tensor_file_write(tensor_file(exchange, *input), &exchange->samples->values[*input]));
    json_t *models = json_array();
    for (int m = 0; m < weft_bundle_model_count(session->bundle); m++)
        json_array_append_new(models,
                              json_pack("{ss ss sb so so}", "name",
                                        weft_bundle_model_name(session->bundle, m), "onnx",
                                        kept_model_path(session, m), "int8",
                                        wants_int8(&exchange->samples->references->graphs[m]),
                                        "inputs", list_tensors(exchange, m, INPUT), "outputs",
                                        list_tensors(exchange, m, OUTPUT)));
    json_t *job =
        json_pack("{so si so}", "device", ordinal < 0 ? json_null() : json_integer(ordinal), "runs",
                  runs, "models", models);
    bool is_written = json_dump_file(job, path, 0) == 0;
    json_decref(job);
    return is_written ? OK : FAIL("%s: cannot write it", path);
}

static const char *last_line(const Exchange *exchange, const char *name) {
    Bytes file = {(const uint8_t *)"", 0};
    status_free(file_read(path_join(exchange->arena, exchange->folder, name), (size_t)1 << 30,
                          exchange->arena, &file));
    size_t end = file.size;
    while (end && file.data[end - 1] == '\n')
        end--;
    size_t first = end;
    while (first && file.data[first - 1] != '\n')
        first--;
    return arena_printf(exchange->arena, "%.*s", (int)(end - first), file.data + first);
}

// Returns 0 or an errno.
static int spawn_and_wait(const Exchange *exchange, const char *const *words, int *out_status) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO,
                                     path_join(exchange->arena, exchange->folder, "stdout"),
                                     O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO,
                                     path_join(exchange->arena, exchange->folder, "stderr"),
                                     O_WRONLY | O_CREAT, 0600);
    pid_t child;
    int error = posix_spawnp(&child, words[0], &files, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&files);
    return error ? error : waitpid(child, out_status, 0) < 0 ? errno : 0;
}

static Status read_figures(const Exchange *exchange, json_t *answer, Outcome *outcome) {
    Arena *arena = exchange->arena;
    const char *skipped = json_string_value(json_object_get(answer, "skipped"));
    const char *note = json_string_value(json_object_get(answer, "note"));
    if (skipped) {
        outcome->skipped = arena_printf(arena, "%s", skipped);
        return OK;
    }
    json_t *times = json_object_get(answer, "times_us"),
           *finishes = json_object_get(answer, "finishes_us");
    for (size_t i = 0; i < json_array_size(times); i++)
        PUSH(arena, &outcome->times_us, json_number_value(json_array_get(times, i)));
    if (!outcome->times_us.count ||
        quantile(outcome->times_us.items, outcome->times_us.count, 0) <= 0)
        return FAIL("its adapter gave no times");
    size_t models = (size_t)weft_bundle_model_count(exchange->samples->session->bundle);
    double *finishes_us = json_array_size(finishes) == models ? NEW(arena, double, models) : NULL;
    for (size_t m = 0; finishes_us && m < models; m++)
        finishes_us[m] = json_number_value(json_array_get(finishes, m));
    outcome->finishes_us = finishes_us;
    outcome->device_bytes = (size_t)json_number_value(json_object_get(answer, "device_bytes"));
    outcome->note = note ? arena_printf(arena, "%s", note) : NULL;
    return OK;
}

static Status judge_files(const Exchange *exchange, Outcome *outcome) {
    Ints outputs = session_tensors(exchange->samples->session, RUNNING_MODELS, OUTPUT);
    FOR_EACH (int, output, outputs) {
        Tensor value = exchange->samples->values[*output];
        const char *treatment;
        TRY_AT(tensor_file_read(tensor_file(exchange, *output), &UNIT_PIXELS, exchange->arena,
                                &value, &treatment),
               "output %s", session_label(exchange->samples->session, *output));
        judge_output(exchange->samples, *output, &value, true, outcome);
    }
    return OK;
}

static Status converse(const Exchange *exchange, int ordinal, int runs, Outcome *outcome) {
    Arena *arena = exchange->arena;
    const char *python = getenv("WEFT_PYTHON"),
               *job = path_join(arena, exchange->folder, "job.json");
    const char *words[] = {python && *python ? python : "python3",
                           path_beside_program(arena, WEFT_BIN_TO_DATA "/weft/peers/run_peer.py"),
                           outcome->name, job, NULL};
    TRY(write_job(exchange, ordinal, runs, job));
    int status = 0, error = spawn_and_wait(exchange, words, &status);
    if (error) {
        outcome->skipped = arena_printf(arena, "cannot start %s: %s; WEFT_PYTHON names another",
                                        words[0], strerror(error));
        return OK;
    }
    if (WIFSIGNALED(status))
        return FAIL("its adapter ended with: %s", strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status))
        return FAIL("%s", last_line(exchange, "stderr"));
    json_t *answer = json_loads(last_line(exchange, "stdout"), 0, NULL);
    Status read = read_figures(exchange, answer, outcome);
    json_decref(answer);
    TRY(read);
    return outcome->skipped ? OK : judge_files(exchange, outcome);
}

static void remove_exchange(const Exchange *exchange) {
    Paths names = {0};
    status_free(folder_list(exchange->folder, exchange->arena, &names));
    FOR_EACH (const char *, name, names)
        unlink(path_join(exchange->arena, exchange->folder, *name));
    rmdir(exchange->folder);
}

Outcome run_peer(const char *name, const Samples *samples, int ordinal, int runs) {
    Arena *arena = samples->session->arena;
    Outcome outcome = {name, .source = SOURCE_MEASURED};
    const char *parent = getenv("TMPDIR");
    char *folder = path_join(arena, parent && *parent ? parent : "/tmp", "weft-peer-XXXXXX");
    if (!mkdtemp(folder)) {
        note_failure(samples, FAIL("%s: cannot make it: %s", folder, strerror(errno)), &outcome);
        return outcome;
    }
    say_progress("trying %s", name);
    Exchange exchange = {samples, arena, folder};
    note_failure(samples, converse(&exchange, ordinal, runs, &outcome), &outcome);
    remove_exchange(&exchange);
    return outcome;
}
