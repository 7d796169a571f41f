// weft-bench, which `weft bench` starts: a bundle beside the other ways of running its models.
#include "bench/harness/energy.h"
#include "bench/harness/peer.h"
#include "bench/harness/timing.h"
#include "compiler/cli/commands/commands.h"
#include "compiler/cli/folder/report.h"
#include "compiler/cli/rebuild/rebuild.h"
#include "compiler/cli/session/inputs.h"
#include "compiler/cli/session/kept_models.h"
#include "compiler/cli/tuning/tuner.h"
#include "runtime/bundle.h"
#include "support/core/text.h"
#include "support/terminal/console.h"
#include "support/terminal/program.h"

#include <stdlib.h>
#include <string.h>

typedef enum { FUSED, STEP_PLANS, CUDNN, PEERS } Family;

static const struct {
    const char *name;
    Family family;
} ROWS[] = {
    {"fused", FUSED},
    {"sequential", STEP_PLANS},
    {"multi_stream", STEP_PLANS},
    {"stages", STEP_PLANS},
    {"grouped_streams", STEP_PLANS},
    {"branches", STEP_PLANS},
    {"cudnn", CUDNN},
    {"cudnn_streams", CUDNN},
    {"cudnn_graph", CUDNN},
    {"cudnn_streams_graph", CUDNN},
    {"pytorch", PEERS},
    {"tensorrt", PEERS},
    {"onnxruntime", PEERS},
    {"tvm", PEERS},
};

enum { DEFAULT_RUNS = 500, MOST_RUNS = 1000000 };

typedef struct {
    bool wants[COUNT_OF(ROWS)];
    int device;
    int runs; // -1 for the default
    bool has_what_if, only_prepares;
    const char *plans_folder;
    double energy_window_s;
} Request;

static int row_index(const char *name) {
    for (int i = 0; i < COUNT_OF(ROWS); i++)
        if (!strcmp(name, ROWS[i].name))
            return i;
    return -1;
}

static bool wants_family(const Request *request, Family family) {
    for (int i = 0; i < COUNT_OF(ROWS); i++)
        if (request->wants[i] && ROWS[i].family == family)
            return true;
    return false;
}

static Status read_request(Arguments *arguments, Arena *arena, Request *out_request) {
    const char *list = option_value(arguments, "--rows", NULL);
    bool is_alone = list && !strcmp(list, "emitted");
    if (is_alone || (list && !strcmp(list, "none")))
        list = "";
    bool has_peers = !option_values(arguments, "--no-peers").count;
    out_request->only_prepares = option_values(arguments, "--prepare").count;
    out_request->plans_folder = option_value(arguments, "--plans", NULL);
    const char *cache = getenv("WEFT_KERNEL_CACHE");
    if (out_request->only_prepares && !(cache && *cache))
        return MISUSE(arguments,
                      "--prepare keeps its kernels in WEFT_KERNEL_CACHE; set that to a folder");
    Words names = {0};
    for (int i = 0; i < COUNT_OF(ROWS); i++) {
        out_request->wants[i] =
            (ROWS[i].family == FUSED && !out_request->only_prepares && !is_alone) ||
            (!list && (has_peers || ROWS[i].family != PEERS));
        PUSH(arena, &names, ROWS[i].name);
    }
    for (const char *at = list; at && *at; at += strspn(at, ",")) {
        const char *name = arena_printf(arena, "%.*s", (int)strcspn(at, ","), at);
        int index = row_index(name);
        if (index < 0)
            return MISUSE(arguments, "there is no row %s; there are %s", quoted(arena, name),
                          listed(arena, names));
        out_request->wants[index] = has_peers || ROWS[index].family != PEERS;
        at += strlen(name);
    }
    int64_t runs;
    TRY(option_number(arguments, "--runs", arena, &runs));
    if (runs > MOST_RUNS)
        return MISUSE(arguments, "--runs takes at most %d", MOST_RUNS);
    out_request->runs = option_values(arguments, "--runs").count ? (int)runs : -1;
    out_request->has_what_if = option_values(arguments, "--what-if").count;
    if (out_request->has_what_if && !out_request->runs)
        return MISUSE(arguments, "--what-if simulates a run, and --runs 0 allows none");
    TRY(read_energy_window(arena, &out_request->energy_window_s));
    return option_device(arguments, arena, &out_request->device);
}

static Status lower_kept_models(const Session *session, Workload *workload) {
    Arena *arena = session->arena;
    int count = weft_bundle_model_count(session->bundle);
    Graph *graphs = NEW(arena, Graph, count);
    Program *program = NEW(arena, Program, 1);
    program->arena = arena;
    Manifest manifest;
    TRY(kept_manifest(session, &manifest));
    for (int m = 0; m < count; m++) {
        TRY(import_kept_model(session, &manifest, m, arena, &graphs[m]));
        TRY(prepare_kept_model(session, &manifest, m, &graphs[m]));
        TRY_AT(lower_fed_model(manifest.feeds, m, &graphs[m], program), "%s",
               kept_model_path(session, m));
    }
    link_delays(manifest.feeds, program);
    workload->graphs = graphs;
    workload->program = program;
    return OK;
}

static void report_progress(const char *message) {
    say_progress("%s", message);
}

static void report_notice(const char *message) {
    say_note("%s", message);
}

// Of a bundle for several GPUs, the runtime chooses the one that is timed.
static Status find_timed_gpu(const Session *session, const Device *device, int *out_gpu) {
    *out_gpu = 0;
    if (weft_bundle_gpu_count(session->bundle) == 1)
        return OK;
    WeftInstance *instance;
    WeftError error;
    if (!weft_instance_create(session->bundle, device->choice, &instance, &error))
        return FAIL("%s", error.message);
    Status status = session_find_gpu(session, weft_instance_gpu(instance), out_gpu);
    weft_instance_destroy(instance);
    return status;
}

static Status describe_workload(const Session *session, const Request *request, int index,
                                Device *device, Workload *out_workload) {
    Arena *arena = session->arena;
    Report *report = NEW(arena, Report, 1);
    Gpu *gpu = NEW(arena, Gpu, 1);
    const char *folder = session_gpu_folder(session, index),
               *description = path_join(arena, folder, GPU_FILE);
    TRY(report_read(folder, arena, report));
    if (report->model_count != weft_bundle_model_count(session->bundle))
        return FAIL("%s: its " REPORT_FILE " is of another bundle; compile again", session->folder);
    TRY(gpu_load(path_is_file(description) ? description
                                           : weft_bundle_gpu_name(session->bundle, index),
                 arena, gpu));
    *out_workload = (Workload){device,
                               session->folder,
                               session->bundle,
                               gpu,
                               .search.seed = (uint64_t)report->seed,
                               .arena = arena,
                               .progress = report_progress,
                               .notice = report_notice,
                               .gpu_folder = folder,
                               .summary = &report->summary,
                               .gpu_index = index,
                               .plans_folder = request->plans_folder};
    TRY(records_for(default_records_path(arena), gpu, arena, &out_workload->search.records));
    return search_haste(arena, &out_workload->search.haste);
}

static unsigned wanted_plans(const Request *request) {
    unsigned plans = 0;
    for (PlanKind plan = 0; plan < PLAN_KIND_COUNT; plan++)
        plans |= (unsigned)request->wants[row_index(plan_name(plan))] << plan;
    return plans;
}

static Status prepare_rows(const Session *session, const Request *request) {
    for (int gpu = 0; gpu < weft_bundle_gpu_count(session->bundle); gpu++) {
        Workload workload = {0};
        TRY(describe_workload(session, request, gpu, NULL, &workload));
        TRY(lower_kept_models(session, &workload));
        TRY(prepare_plan_rows(&workload, wanted_plans(request)));
        if (wants_family(request, CUDNN))
            TRY(prepare_cudnn_rows(&workload));
    }
    return OK;
}

static Status make_rows(const Session *session, const Request *request, Workload *workload,
                        Rows *rows) {
    if (wants_family(request, STEP_PLANS) || wants_family(request, CUDNN) ||
        (wants_family(request, FUSED) && workload->summary->plan != PLAN_FUSED))
        TRY(lower_kept_models(session, workload));
    set_virtual_clock(false);
    TRY(add_plan_rows(workload, wanted_plans(request), rows));
    if (wants_family(request, CUDNN))
        add_cudnn_rows(workload, rows);
    return OK;
}

static Status run_own_process_rows(const Samples *samples, const Request *request, Device *device,
                                   Outcomes *outcomes, const char **out_gpu_name) {
    Rows rows = {0}, wanted = {0};
    Workload *workload = NEW(device->arena, Workload, 1);
    int gpu;
    TRY(find_timed_gpu(samples->session, device, &gpu));
    *out_gpu_name = weft_bundle_gpu_name(samples->session->bundle, gpu);
    TRY(describe_workload(samples->session, request, gpu, device, workload));
    const char *emitted = plan_name(workload->summary->plan);
    Status status = make_rows(samples->session, request, workload, &rows);
    FOR_EACH (Row, row, rows)
        if (request->wants[row_index(row->name)] || !strcmp(row->name, emitted))
            PUSH(device->arena, &wanted, *row);
    if (!failed(status))
        status = time_rows(device, &wanted, samples, request->runs, request->has_what_if,
                           request->energy_window_s, outcomes);
    FOR_EACH (Outcome, outcome, *outcomes)
        outcome->is_emitted = !strcmp(outcome->name, emitted);
    device->calls.cuCtxSynchronize();
    FOR_EACH (Row, row, rows)
        if (!row->skipped && row->release)
            row->release(row->state);
    return status;
}

// A rival that fails is reported, but only Weft's own failure is the command's.
static Status verdict(const Outcomes *outcomes) {
    FOR_EACH (Outcome, outcome, *outcomes) {
        if (outcome->failure && ROWS[row_index(outcome->name)].family <= STEP_PLANS)
            return FAIL("row %s failed: %s", outcome->name, outcome->failure);
        if (outcome->failure)
            say_warning("row %s failed, so the comparison lacks it", outcome->name);
    }
    return OK;
}

// They would need the host between their stages, and so would do another job.
static Outcomes leave_out_rivals(const Session *session, Request *request) {
    Outcomes outcomes = {0};
    for (int i = 0; session->bundle->header.roles.bytes && i < COUNT_OF(ROWS); i++)
        if (request->wants[i] && ROWS[i].family >= CUDNN) {
            request->wants[i] = false;
            PUSH(session->arena, &outcomes,
                 (Outcome){ROWS[i].name, .skipped = "it cannot run a pipeline"});
        }
    return outcomes;
}

static Status bench_session(Session *session, Arguments *arguments) {
    Arena *arena = session->arena;
    Request request;
    Inputs inputs;
    Tensor *values;
    References *references;
    TRY(read_request(arguments, arena, &request));
    Outcomes left_out = leave_out_rivals(session, &request);
    if (request.only_prepares)
        return prepare_rows(session, &request);
    TRY(inputs_from_options(session, arguments, &inputs));
    TRY(inputs_load(session, &inputs, arena, &values));
    TRY(references_open(session, &references));
    TRY(references_compute(references, values, seeded_models(session, &inputs), arena));
    Samples samples = {session, values, references};

    Device device;
    TRY(device_open(session_choose_device(session, request.device), arena, &device));
    bool is_virtual = device.driver.facts.is_virtual;
    if (request.runs < 0)
        request.runs = is_virtual ? 1 : DEFAULT_RUNS;
    Outcomes outcomes = {0};
    const char *gpu_name = NULL;
    Status status =
        request.has_what_if && !is_virtual
            ? MISUSE(arguments, "--what-if changes the virtual GPU; add --device virtual")
            : run_own_process_rows(&samples, &request, &device, &outcomes, &gpu_name);
    device_close(&device); // the peers get the whole GPU
    TRY(status);

    for (int i = 0; i < COUNT_OF(ROWS); i++)
        if (request.wants[i] && ROWS[i].family == PEERS)
            PUSH(arena, &outcomes,
                 request.runs ? run_peer(ROWS[i].name, &samples,
                                         is_virtual ? -1 : device.driver.device, request.runs)
                              : (Outcome){ROWS[i].name, .skipped = "--runs is 0"});
    FOR_EACH (const Outcome, outcome, left_out)
        PUSH(arena, &outcomes, *outcome);
    if (option_values(arguments, "--json").count)
        print_json(session, device.driver.facts.name, gpu_name, &outcomes);
    else
        print_table(session, device.driver.facts.name, &outcomes);
    return verdict(&outcomes);
}

static Status bench(Arguments *arguments, Arena *arena) {
    return session_run_operand(bench_session, arguments, arena);
}

static ExitStatus dispatch(int word_count, char **words, Arena *arena) {
    Command command = bench_command;
    command.run = bench;
    command.takes_long = true;
    return command_execute(&command, word_count, words, arena);
}

int main(int argc, char **argv) {
    return program_main(argc, argv, dispatch);
}
