// Plans the cuDNN baseline for a model and replays it on the CPU, for the tests in tests/cudnn:
//
//     replay_cudnn_plan MODEL.onnx
//
// It prints its findings as JSON.
#include "compiler/frontend/import/import.h"
#include "tests/unit/check.h"
#include "tests/unit/cudnn/deviceless.h"
#include "tests/unit/cudnn/replay.h"

#include <stdio.h>

static void ask_libraries(const CudnnPlan *plan, Arena *arena) {
    Libraries libraries;
    Status opened = libraries_open(&libraries);
    if (failed(opened)) {
        status_free(opened);
        return;
    }
    printf("\"described\": %d, ", describe_every_call(&libraries, plan));
    Objects objects = {&libraries, .arena = arena};
    for (int architecture = 80; architecture <= 90; architecture += 10) {
        imagine_gpu(&libraries, architecture, &objects);
        printf("\"bare_on_sm_%d\": %d, ", architecture, count_bare_layers(&libraries, plan));
    }
    objects_destroy(&objects);
}

int main(int count, char **arguments) {
    if (count != 2) {
        fputs("usage: replay_cudnn_plan MODEL.onnx\n", stderr);
        return 2;
    }
    Arena arena = {0};
    Random random = {1};
    Notices notices = {0};
    Graph graph;
    assert_ok(import_model(
        &(ModelSource){.name = "model", .path = arguments[1], .precision = PRECISION_AUTO}, &arena,
        &notices, &graph));
    Models models = {.arena = &arena};
    models_add(&models, graph, &random);
    CudnnPlan plan;
    assert_ok(cudnn_plan(&models.program, &arena, &plan));

    int products = 0, fused = 0;
    FOR_EACH (Layer, layer, plan.layers) {
        bool is_product = step_flop(layer->step) > 0;
        products += is_product;
        fused += is_product && layer->routes.items[0].count == 1;
    }
    printf("{\"products\": %d, \"fused\": %d, ", products, fused);
    ask_libraries(&plan, &arena);
    printf("\"error\": \"%g\"}\n",
           replay(&models, &plan, &plan.stream_per_model, RANDOM_ROUTES, &random));
    arena_free(&arena);
    return 0;
}
