// The four rows from tuning to timing, on the virtual GPU with a stand-in for the libraries; and
// with the libraries themselves, where there is a real GPU.
#include "bench/cudnn/run/trial.h"
#include "tests/unit/check.h"
#include "tests/unit/cudnn/deviceless.h"
#include "tests/unit/cudnn/networks.h"
#include "tests/unit/cudnn/stand_in/stand_in.h"

#include <math.h>

typedef struct {
    Arena arena;
    Device device;
    Gpu gpu;
    Models models;
    Workload workload;
    CUstream stream;
    Rows rows;
} Bench;

static void stay_quiet(const char *message) {
    (void)message;
}

static void open_bench(int device, Bench *out_bench) {
    *out_bench = (Bench){0};
    Arena *arena = &out_bench->arena;
    assert_ok(device_open(device, arena, &out_bench->device));
    assert_ok(device_new_stream(&out_bench->device, &out_bench->stream));
    // The oldest architecture and the least shared memory, so that any real GPU can run it.
    assert_ok(gpu_load("l4", arena, &out_bench->gpu));
    out_bench->gpu.architecture = 80;
    out_bench->models = both_networks(arena);
    out_bench->workload = (Workload){.device = &out_bench->device,
                                     .gpu = &out_bench->gpu,
                                     .graphs = out_bench->models.graphs.items,
                                     .program = &out_bench->models.program,
                                     .arena = arena,
                                     .progress = stay_quiet};
}

static void close_bench(Bench *bench) {
    FOR_EACH (Row, row, bench->rows)
        if (row->release)
            row->release(row->state);
    assert_int_equal(stand_in.live_objects, 0);
    device_close(&bench->device);
    arena_free(&bench->arena);
}

static void copy_ports(Bench *bench, const Row *row, void **contents, bool is_upload) {
    const Program *program = &bench->models.program;
    const CUdeviceptr *address = row->tensors;
    FOR_EACH (Model, model, program->models)
        FOR_EACH (Port, port, model->ports) {
            size_t bytes = (size_t)buffer_bytes(&program->buffers.items[port->buffer]);
            void *data = contents[port->buffer];
            assert_ok(is_upload ? DRIVER(&bench->device, cuMemcpyHtoD_v2(*address, data, bytes))
                                : DRIVER(&bench->device, cuMemcpyDtoH_v2(data, *address, bytes)));
            address++;
        }
    assert_ok(BENCH(&bench->device, cuCtxSynchronize()));
}

static void check_row(Bench *bench, const Row *row) {
    if (row->skipped)
        fail_msg("%s: %s", row->name, row->skipped);
    const Program *program = &bench->models.program;
    void **contents = NEW(&bench->arena, void *, program->buffers.count);
    for (int i = 0; i < program->buffers.count; i++)
        contents[i] = NEW(&bench->arena, char, buffer_bytes(&program->buffers.items[i]));
    write_inputs(&bench->models, contents);
    copy_ports(bench, row, contents, true);
    assert_ok(row->enqueue(row->state, bench->stream));
    assert_ok(DRIVER(&bench->device, cuStreamSynchronize(bench->stream)));
    copy_ports(bench, row, contents, false);
    assert_true(worst_output_error(&bench->models, contents) <= 1e-2);

    double finishes_us[] = {NAN, NAN};
    assert_ok(row->probe(row->state, bench->stream, finishes_us));
    assert_true(finishes_us[0] >= 0 && finishes_us[1] >= 0);
    if (!strstr(row->name, "streams"))
        assert_true(finishes_us[0] <= finishes_us[1]);
}

static void check_rows(Bench *bench) {
    static const char *const names[] = {"cudnn", "cudnn_streams", "cudnn_graph",
                                        "cudnn_streams_graph"};
    assert_int_equal(bench->rows.count, COUNT_OF(names));
    for (int i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(bench->rows.items[i].name, names[i]);
        check_row(bench, &bench->rows.items[i]);
    }
}

// `works` has a bit for each kind of call.
static void add_rows_by(unsigned works, bool refuses_epilogues, double seconds, Bench *out_bench) {
    Libraries real = require_libraries();
    open_bench(WEFT_DEVICE_VIRTUAL, out_bench);
    Libraries libraries = stand_in_open(&real, &out_bench->device, &out_bench->gpu);
    for (int kind = 0; kind < CALL_KIND_COUNT; kind++)
        stand_in.works[kind] = works >> kind & 1;
    stand_in.refuses_epilogues = refuses_epilogues;
    add_baseline_rows(&out_bench->workload, &libraries, (TuningLimits){4096, seconds, 1},
                      &out_bench->rows);
}

// A wrong candidate just loses, so this is what shows that each API's calls are right.
static void check_every_route(Bench *bench) {
    Libraries libraries = stand_in_open(&stand_in.real, &bench->device, &bench->gpu);
    memset(stand_in.works, true, sizeof stand_in.works);
    Baseline baseline;
    assert_ok(baseline_load(&bench->workload, &libraries, &baseline));
    assert_ok(baseline_tune(&baseline, (TuningLimits){4096, 1e9, 1}));
    // Tuning left each lane only the workspace that its winners need.
    for (int model = 0; model < baseline.plan.source->models.count; model++) {
        Lane *lane = &baseline.lanes[model];
        lane->workspace_bytes = 4096;
        assert_ok(device_allocate(&bench->device, lane->workspace_bytes, NULL, &lane->workspace));
    }
    Stopwatch stopwatch = {.baseline = &baseline, .stream = baseline.streams[0]};
    FOR_EACH (Layer, layer, baseline.plan.layers) {
        SpotCheck check;
        assert_ok(spot_check_new(&baseline, layer->step, &(Random){1}, &bench->arena, &check));
        FOR_EACH (Route, route, layer->routes) {
            BoundRoute bound;
            MethodSearch search = {INFINITY, INFINITY, .arena = &bench->arena};
            assert_ok(route_bind(&baseline, layer, route, &baseline.objects, &bound));
            if (route_library_call(route)) {
                assert_ok(
                    api_of(bound.call.call)->list_methods(&bound.call, &baseline.objects, &search));
                assert_true(search.methods.count > 0);
            }
            FOR_EACH (Method, method, search.methods) {
                bound.call.method = *method;
                if (method->engine_plan)
                    objects_add(&baseline.objects, OBJECT_BACKEND, method->engine_plan);
            }
            assert_ok(spot_check_route(&stopwatch, &check, &bound));
        }
    }
    objects_destroy(&baseline.objects);
}

TEST(every_route_computes_its_step) {
    Bench bench;
    stand_in.real = require_libraries();
    open_bench(WEFT_DEVICE_VIRTUAL, &bench);
    Random random = {3};
    models_add(&bench.models, quantized_network(&random, &bench.arena), &random);
    check_every_route(&bench);
    close_bench(&bench);
}

TEST(the_rows_are_right_and_streams_have_their_own_workspaces) {
    Bench bench;
    add_rows_by(1 << CALL_GRAPH | 1 << CALL_POOLING, false, 1e9, &bench);
    check_rows(&bench);
    assert_contains(bench.rows.items[0].note, "12 by cuDNN's graph API, 0 by its legacy");
    assert_null(strstr(bench.rows.items[0].note, "Weft's own"));

    const Row *streams = &bench.rows.items[1];
    stand_in.uses.count = 0;
    assert_ok(streams->enqueue(streams->state, bench.stream));
    int elsewhere = 0;
    FOR_EACH (Use, use, stand_in.uses) {
        const Use *first = &stand_in.uses.items[0];
        assert_int_equal(use->stream == first->stream, use->workspace == first->workspace);
        elsewhere += use->stream != first->stream;
    }
    assert_int_equal(elsewhere, 6);
    close_bench(&bench);
}

TEST(plain_legacy_calls_are_enough_when_all_else_fails) {
    Bench bench;
    add_rows_by(1 << CALL_LEGACY | 1 << CALL_GRAPH, true, 0, &bench);
    check_rows(&bench);
    assert_contains(bench.rows.items[3].note, "12 by its legacy convolutions");
    assert_contains(bench.rows.items[3].note, "12 of all those with a separate epilogue");
    assert_contains(bench.rows.items[3].note, "raise WEFT_CUDNN_TUNING_SECONDS");
    close_bench(&bench);
}

TEST(a_row_says_how_many_products_were_wefts_own) {
    Bench bench;
    Libraries real = require_libraries();
    open_bench(WEFT_DEVICE_VIRTUAL, &bench);
    Random random = {3};
    Graph wide = mobile_network(&random, &bench.arena);
    FOR_EACH (Node, node, wide.nodes)
        node->precision = PRECISION_TF32;
    bench.models = (Models){.arena = &bench.arena};
    models_add(&bench.models, wide, &random);
    bench.workload.graphs = bench.models.graphs.items;
    Libraries libraries = stand_in_open(&real, &bench.device, &bench.gpu);
    add_baseline_rows(&bench.workload, &libraries, (TuningLimits){4096, 0, 1}, &bench.rows);
    assert_contains(bench.rows.items[0].note, "Weft's own kernels run 6 of the");
    assert_contains(bench.rows.items[0].note, "0 by cuDNN's graph API");
    close_bench(&bench);
}

TEST(a_step_that_nothing_computes_skips_the_rows) {
    Bench bench;
    add_rows_by(0, false, 0, &bench);
    assert_int_equal(bench.rows.count, 4);
    assert_contains(bench.rows.items[3].skipped,
                    "model \"classic\", node \"conv\": no call of cuDNN or cuBLASLt computes it");
    close_bench(&bench);
}

TEST(the_virtual_gpu_skips_the_rows) {
    Bench bench;
    open_bench(WEFT_DEVICE_VIRTUAL, &bench);
    add_cudnn_rows(&bench.workload, &bench.rows);
    assert_int_equal(bench.rows.count, 4);
    assert_contains(bench.rows.items[0].skipped, "run on an NVIDIA GPU");
    close_bench(&bench);
}

TEST(the_real_libraries_on_a_real_gpu) {
    WeftDevice facts;
    if (!weft_device_describe(WEFT_DEVICE_DEFAULT, &facts, NULL) || facts.is_virtual ||
        facts.architecture < 80)
        skip();
    require_libraries();
    Bench bench;
    open_bench(WEFT_DEVICE_DEFAULT, &bench);
    add_cudnn_rows(&bench.workload, &bench.rows);
    check_rows(&bench);
    close_bench(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_route_computes_its_step),
        cmocka_unit_test(the_rows_are_right_and_streams_have_their_own_workspaces),
        cmocka_unit_test(plain_legacy_calls_are_enough_when_all_else_fails),
        cmocka_unit_test(a_row_says_how_many_products_were_wefts_own),
        cmocka_unit_test(a_step_that_nothing_computes_skips_the_rows),
        cmocka_unit_test(the_virtual_gpu_skips_the_rows),
        cmocka_unit_test(the_real_libraries_on_a_real_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
