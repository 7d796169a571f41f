// The baseline's plan: replayed on the CPU against the reference, and shown to the real libraries.
#include "tests/unit/check.h"
#include "tests/unit/cudnn/deviceless.h"
#include "tests/unit/cudnn/networks.h"
#include "tests/unit/ir/builder.h"
#include "tests/unit/pipeline/random_graph.h"

#include <stdlib.h>

static CudnnPlan plan_of(const Models *models) {
    CudnnPlan plan;
    assert_ok(cudnn_plan(&models->program, models->arena, &plan));
    return plan;
}

// Without MatMul, which there multiplies two computed tensors.
static Models random_models(uint64_t seed, Arena *arena) {
    Random random = {seed};
    Models models = {.arena = arena};
    while (models.graphs.count < 2) {
        Graph graph = random_graph("random", 8, &random, arena);
        bool is_covered = true;
        FOR_EACH (Node, node, graph.nodes)
            is_covered &= !node_is(node, "MatMul");
        if (is_covered)
            models_add(&models, graph, &random);
    }
    return models;
}

TEST(any_choice_of_routes_gives_the_reference) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        Arena arena = {0};
        Random random = {seed};
        Models models = seed ? random_models(seed, &arena) : both_networks(&arena);
        CudnnPlan plan = plan_of(&models);
        for (RoutePolicy policy = FIRST_ROUTES; policy <= RANDOM_ROUTES; policy++) {
            const Issues *issues = seed % 2 ? &plan.one_stream : &plan.stream_per_model;
            double error = replay(&models, &plan, issues, policy, &random);
            if (!(error <= 1e-2))
                fail_msg("seed %d, policy %d: off by %g", (int)seed, policy, error);
        }
        arena_free(&arena);
    }
}

TEST(the_replay_notices_a_wrong_order_or_a_shared_buffer) {
    Arena arena = {0};
    Models models = both_networks(&arena);
    CudnnPlan plan = plan_of(&models);
    Issue *issues = plan.one_stream.items, second = issues[1];
    issues[1] = issues[2];
    issues[2] = second;
    assert_true(replay(&models, &plan, &plan.one_stream, FIRST_ROUTES, NULL) > 0.1);

    const Step *other = &models.program.steps.items[models.program.models.items[1].first_step];
    plan.offsets_bytes[other->output.buffer] =
        plan.offsets_bytes[models.program.steps.items[0].output.buffer];
    assert_true(replay(&models, &plan, &plan.stream_per_model, FIRST_ROUTES, NULL) > 0.1);
    arena_free(&arena);
}

TEST(streams_share_no_memory_and_each_model_ends_once) {
    Arena arena = {0};
    Models models = both_networks(&arena);
    CudnnPlan plan = plan_of(&models);
    int next[] = {0, models.program.models.items[1].first_step},
        ends[] = {next[1], plan.layers.count};
    FOR_EACH (Issue, issue, plan.stream_per_model) {
        assert_int_equal(issue->stream, plan.layers.items[issue->layer].step->model);
        assert_int_equal(issue->layer, next[issue->stream]++);
        assert_int_equal(issue->ends_model, next[issue->stream] == ends[issue->stream]);
    }
    assert_memory_equal(next, ends, sizeof ends);
    const Buffer *buffers = plan.glue.buffers.items;
    const int64_t *offsets = plan.offsets_bytes;
    for (int a = 0; a < plan.glue.buffers.count; a++)
        for (int b = 0; offsets[a] != UNPLACED && b < plan.glue.buffers.count; b++)
            if (buffers[a].model != buffers[b].model && offsets[a] <= offsets[b])
                assert_true(offsets[a] + buffer_bytes(&buffers[a]) <= offsets[b]);
    arena_free(&arena);
}

TEST(epilogues_concatenations_and_groups_reach_the_libraries) {
    Arena arena = {0};
    Models models = both_networks(&arena);
    CudnnPlan plan = plan_of(&models);
    unsigned activations = 0, kinds = 0;
    int residuals = 0, strided = 0, depthwise = 0, grouped = 0;
    FOR_EACH (Layer, layer, plan.layers)
        FOR_EACH (Route, route, layer->routes) {
            const PlannedCall *call = &route->calls[0];
            if (route->count > 1)
                continue;
            kinds |= 1u << call->kind;
            if (call->kind != CALL_GRAPH)
                continue;
            activations |= 1u << call->activation;
            residuals += call_has(call, ROLE_RESIDUAL);
            strided += call->images[ROLE_OUTPUT].pitch > call->images[ROLE_OUTPUT].channels;
            depthwise += call->groups == 16;
            grouped += call->groups == 4;
        }
    assert_int_equal(activations, (1u << ACTIVATION_COUNT) - 1);
    assert_int_equal(kinds, (1u << CALL_KIND_COUNT) - 1);
    assert_true(residuals == 2 && strided == 2 && depthwise == 1 && grouped == 1);
    arena_free(&arena);
}

TEST(an_uncovered_step_is_named) {
    Arena arena = {0};
    Graph graph = {.name = "attention", .arena = &arena};
    int x = add_input(&graph, "x", SHAPE(8, 8)), y = add_node(&graph, "MatMul", "s", TENSORS(x, x));
    PUSH(&arena, &graph.outputs, y);
    Models models = {.arena = &arena};
    models_add(&models, graph, &(Random){1});
    CudnnPlan plan;
    assert_fails_with(cudnn_plan(&models.program, &arena, &plan),
                      "model \"attention\", node \"s\": the baseline has no product of two");
    arena_free(&arena);
}

TEST(quantized_layers_run_on_the_real_engines_for_signed_bytes) {
    Arena arena = {0};
    Random random = {3};
    Models models = {.arena = &arena};
    models_add(&models, quantized_network(&random, &arena), &random);
    CudnnPlan plan = plan_of(&models);
    for (RoutePolicy policy = FIRST_ROUTES; policy <= RANDOM_ROUTES; policy++)
        assert_true(replay(&models, &plan, &plan.one_stream, policy, &random) <= 1e-2);
    int products = 0, fused = 0, padded = 0;
    FOR_EACH (Layer, layer, plan.layers) {
        const Route *route = layer->routes.items;
        if (layer->step->kind != STEP_MATMUL)
            continue;
        products += route_library_call(route)->images[ROLE_FILTER].storage == STORAGE_I8;
        fused += route->calls[route->count - 1].kind == CALL_GRAPH;
        padded += route->calls[0].kind == CALL_KERNEL;
    }
    // Two results are no bytes: one goes to the depthwise layer, and one is the output.
    assert_int_equal(products, 6);
    assert_int_equal(fused, 4);
    assert_int_equal(padded, 1);

    Libraries libraries = require_libraries();
    Objects objects = {&libraries, .arena = &arena};
    for (int i = 0; i < 3; i++) {
        imagine_gpu(&libraries, (int[]){87, 89, 90}[i], &objects);
        assert_int_equal(count_bare_layers(&libraries, &plan), 0);
        assert_true(count_engines(&libraries, plan.layers.items[1].routes.items[1].calls) > 0);
    }
    objects_destroy(&objects);
    arena_free(&arena);
}

TEST(the_real_libraries_accept_every_descriptor) {
    Libraries libraries = require_libraries();
    for (uint64_t seed = 0; seed < 20; seed++) {
        Arena arena = {0};
        Models models = seed ? random_models(seed, &arena) : both_networks(&arena);
        CudnnPlan plan = plan_of(&models);
        assert_true(describe_every_call(&libraries, &plan) > 0);
        arena_free(&arena);
    }
}

TEST(real_cudnn_has_engines_for_ampere_and_hopper) {
    Libraries libraries = require_libraries();
    Arena arena = {0};
    Objects objects = {&libraries, .arena = &arena};
    Models models = both_networks(&arena);
    CudnnPlan plan = plan_of(&models);
    for (int architecture = 80; architecture <= 90; architecture += 10) {
        imagine_gpu(&libraries, architecture, &objects);
        assert_int_equal(count_bare_layers(&libraries, &plan), 0);
        FOR_EACH (Layer, layer, plan.layers) {
            const PlannedCall *call = &layer->routes.items[0].calls[0];
            if (call->kind == CALL_GRAPH && call->activation == ACTIVATION_RELU)
                assert_true(count_engines(&libraries, call) > 0);
        }
    }
    objects_destroy(&objects);
    arena_free(&arena);
}

TEST(a_missing_library_says_the_way_out) {
    Libraries libraries = require_libraries();
    setenv("WEFT_CUBLASLT_LIBRARY", "libm.so.6", 1);
    assert_fails_with(libraries_open(&libraries), "has no cublasLtGetVersion; set WEFT_CUBLASLT");
    setenv("WEFT_CUBLASLT_LIBRARY", "/nowhere/lt.so", 1);
    assert_fails_with(libraries_open(&libraries), "cuBLASLt cannot be loaded (/nowhere/lt.so");
    setenv("WEFT_CUDNN_LIBRARY", "/nowhere/cudnn.so", 1);
    assert_fails_with(libraries_open(&libraries), "or set WEFT_CUDNN_LIBRARY");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_choice_of_routes_gives_the_reference),
        cmocka_unit_test(the_replay_notices_a_wrong_order_or_a_shared_buffer),
        cmocka_unit_test(streams_share_no_memory_and_each_model_ends_once),
        cmocka_unit_test(epilogues_concatenations_and_groups_reach_the_libraries),
        cmocka_unit_test(an_uncovered_step_is_named),
        cmocka_unit_test(quantized_layers_run_on_the_real_engines_for_signed_bytes),
        cmocka_unit_test(the_real_libraries_accept_every_descriptor),
        cmocka_unit_test(real_cudnn_has_engines_for_ampere_and_hopper),
        cmocka_unit_test(a_missing_library_says_the_way_out), // last: it changes the environment
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
