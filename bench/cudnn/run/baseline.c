#include "bench/cudnn/run/baseline.h"

#include "search/plans/separate/alone.h"

static Status load_memory(Baseline *baseline) {
    const CudnnPlan *plan = &baseline->plan;
    Device *device = baseline->workload.device;
    CUdeviceptr base;
    TRY(device_allocate(device, (size_t)plan->bytes, NULL, &base));
    baseline->buffers = NEW(plan->glue.arena, CUdeviceptr, slot_count(&plan->glue));
    for (int i = 0; i < plan->glue.buffers.count; i++) {
        const Buffer *buffer = &plan->glue.buffers.items[i];
        if (plan->offsets_bytes[i] == UNPLACED)
            continue;
        baseline->buffers[i] = base + (CUdeviceptr)plan->offsets_bytes[i];
        if (buffer->kind == BUFFER_CONSTANT)
            TRY(DRIVER(device, cuMemcpyHtoD_v2(baseline->buffers[i], buffer->data,
                                               (size_t)buffer_bytes(buffer))));
    }
    return BENCH(device, cuCtxSynchronize());
}

static Status load_kernels(Baseline *baseline) {
    const Workload *workload = &baseline->workload;
    const Program *glue = workload->program;
    const StepChoice *choices = fastest_alone(glue, workload->gpu, workload->arena);
    baseline->kernels = NEW(workload->arena, StepKernel, glue->steps.count);
    TRY(load_step_kernels(workload, choices, glue->steps.count, baseline->kernels));
    for (int i = 0; i < glue->steps.count; i++)
        TRY(bind_step_kernel(workload, baseline->buffers, &baseline->kernels[i]));
    return OK;
}

// Both libraries take the context that is current, which is the device's primary one.
static Status open_lanes(Baseline *baseline) {
    const Libraries *libraries = &baseline->libraries;
    int models = baseline->plan.glue.models.count;
    baseline->lanes = NEW(baseline->workload.arena, Lane, models);
    baseline->streams = NEW(baseline->workload.arena, CUstream, models);
    for (int model = 0; model < models; model++) {
        Lane *lane = &baseline->lanes[model];
        lane->libraries = libraries;
        TRY(device_new_stream(baseline->workload.device, &baseline->streams[model]));
        TRY(CUDNN(libraries, cudnnCreate(&lane->cudnn)));
        objects_add(&baseline->objects, OBJECT_CUDNN, lane->cudnn);
        TRY(CUBLASLT(libraries, cublasLtCreate(&lane->cublaslt)));
        objects_add(&baseline->objects, OBJECT_CUBLASLT, lane->cublaslt);
    }
    return OK;
}

Status baseline_load(const Workload *workload, const Libraries *libraries, Baseline *out_baseline) {
    *out_baseline = (Baseline){*workload, *libraries,
                               .objects = {&out_baseline->libraries, .arena = workload->arena}};
    TRY(cudnn_plan(workload->program, workload->arena, &out_baseline->plan));
    out_baseline->workload.program = &out_baseline->plan.glue;
    TRY(open_lanes(out_baseline));
    TRY(load_memory(out_baseline));
    return load_kernels(out_baseline);
}

Status route_bind(const Baseline *baseline, const Layer *layer, const Route *route,
                  Objects *objects, BoundRoute *out_bound) {
    *out_bound = (BoundRoute){.route = route};
    const PlannedCall *call = route_library_call(route);
    return call ? call_bind(call, &baseline->lanes[layer->step->model], baseline->buffers, objects,
                            &out_bound->call)
                : OK;
}

Status route_launch(const Baseline *baseline, const BoundRoute *bound, CUstream stream) {
    for (int i = 0; i < bound->route->count; i++) {
        const PlannedCall *call = &bound->route->calls[i];
        TRY(call->kind == CALL_KERNEL ? launch_step_kernel(baseline->workload.device,
                                                           &baseline->kernels[call->kernel], stream)
                                      : api_of(call)->launch(&bound->call, stream));
    }
    return OK;
}
