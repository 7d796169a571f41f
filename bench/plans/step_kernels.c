#include "bench/plans/step_kernels.h"

#include "codegen/tables/layout.h"

Status allocate_slots(const Workload *workload, const StepChoice *choices,
                      CUdeviceptr **out_slots) {
    const Program *program = workload->program;
    Arena *arena = workload->arena;
    // The layout of an order with one ticket a step.
    Schedule schedule = {.tilings = NEW(arena, Tiling, program->steps.count),
                         .plan = PLAN_SEQUENTIAL,
                         .shapes = NEW(arena, KernelShape, program->steps.count)};
    for (int step = 0; step < program->steps.count; step++) {
        schedule.tilings[step] = choices[step].tiling;
        schedule.shapes[step] = choices[step].shape;
        PUSH(arena, &schedule.order, (Task){step, 0});
    }
    schedule_place(program, arena, &schedule);
    Layout layout = layout_of(program, &schedule, arena);

    CUdeviceptr *regions = NEW(arena, CUdeviceptr, layout.region_bytes.count);
    for (int i = 0; i < layout.region_bytes.count; i++)
        TRY(device_allocate(workload->device, (size_t)layout.region_bytes.items[i], NULL,
                            &regions[i]));
    CUdeviceptr *slots = *out_slots = NEW(arena, CUdeviceptr, slot_count(program));
    for (int slot = 0; slot < slot_count(program); slot++)
        slots[slot] = regions[layout.locations[slot].region] +
                      (CUdeviceptr)layout.locations[slot].offset_bytes;
    for (int i = 0; i < program->buffers.count; i++) {
        const Buffer *buffer = &program->buffers.items[i];
        if (buffer->kind == BUFFER_CONSTANT)
            TRY(DRIVER(workload->device,
                       cuMemcpyHtoD_v2(slots[i], buffer->data, (size_t)buffer_bytes(buffer))));
    }
    return BENCH(workload->device, cuCtxSynchronize());
}

CUdeviceptr *port_addresses(const Workload *workload, const CUdeviceptr *slots) {
    ARRAY(CUdeviceptr) addresses = {0};
    FOR_EACH (Model, model, workload->program->models)
        FOR_EACH (Port, port, model->ports)
            PUSH(workload->arena, &addresses, slots[port->buffer]);
    return addresses.items;
}

Status load_step_kernels(const Workload *workload, const StepChoice *choices, int count,
                         StepKernel *out_kernels) {
    if (!count)
        return OK;
    Device *device = workload->device;
    const char **names = NEW(workload->arena, const char *, count);
    Kernel code;
    CUmodule module;
    TRY(codegen_step_kernels(workload->program, choices, count, workload->gpu, workload->arena,
                             &code, names));
    TRY(device_load_module(device, code.fatbin.data, &module));
    for (int i = 0; i < count; i++) {
        Problem problem = problem_of(workload->program, choices[i].step);
        StepKernel *kernel = &out_kernels[i];
        *kernel = (StepKernel){
            choices[i], .blocks = (unsigned)tile_grid(problem.step, &choices[i].tiling).tasks,
            .shared_bytes =
                (unsigned)tiling_shared_bytes(&problem, &choices[i].tiling, choices[i].shape)};
        TRY(DRIVER(device, cuModuleGetFunction(&kernel->function, module, names[i])));
        // Steps that share a function may need different amounts.
        unsigned most_bytes = 0;
        for (const StepKernel *other = out_kernels; other <= kernel; other++)
            if (other->function == kernel->function && other->shared_bytes > most_bytes)
                most_bytes = other->shared_bytes;
        TRY(DRIVER(device, cuFuncSetAttribute(kernel->function,
                                              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                              (int)most_bytes)));
        TRY(DRIVER(device, cuFuncSetAttribute(kernel->function,
                                              CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                              CU_SHAREDMEM_CARVEOUT_MAX_SHARED)));
    }
    return OK;
}

Status bind_step_kernel(const Workload *workload, const CUdeviceptr *slots, StepKernel *kernel) {
    const Program *program = workload->program;
    int splits = kernel->choice.tiling.splits;
    CUdeviceptr counters, partials;
    TRY(device_allocate(workload->device,
                        splits > 1 ? kernel->blocks / (unsigned)splits * sizeof(unsigned) : 0, NULL,
                        &counters));
    TRY(device_allocate(workload->device,
                        (size_t)tiling_partial_bytes(&program->steps.items[kernel->choice.step],
                                                     &kernel->choice.tiling),
                        NULL, &partials));
    Arena scratch = {0};
    Location *locations = NEW(&scratch, Location, slot_count(program));
    for (int slot = 0; slot < slot_count(program); slot++)
        locations[slot].offset_bytes = (int64_t)slots[slot];
    locations[partials_slot(program, kernel->choice.step)].offset_bytes = (int64_t)partials;
    kernel->argument = describe_step_launch(program, &kernel->choice, locations, NULL, counters);
    arena_free(&scratch);
    const Driver *driver = &workload->device->driver;
    TensorMaps *maps = &kernel->argument.maps;
    WeftError error;
    return !maps->input.tensor.rank || (weft_driver_encode_map(driver, &maps->input, &error) &&
                                        weft_driver_encode_map(driver, &maps->weights, &error))
               ? OK
               : FAIL("%s", error.message);
}

Status launch_step_kernel(const Device *device, const StepKernel *kernel, CUstream stream) {
    void *parameters[] = {(void *)&kernel->argument};
    return DRIVER(device, cuLaunchKernel(kernel->function, kernel->blocks, 1, 1,
                                         (unsigned)launched_threads(&kernel->choice), 1, 1,
                                         kernel->shared_bytes, stream, parameters, NULL));
}
