// Where inputs and outputs lie, and the copies to and from the host.
#include "runtime/instance/state.h"

enum { VECTOR_BYTES = 16 }; // the kernel's widest load

static bool check_tensor(const WeftInstance *instance, int tensor, WeftError *out_error) {
    return (size_t)tensor < instance->resident->bundle->tensor_count ||
           weft_fail(out_error, "the bundle has no such tensor (number %d); check its name",
                     tensor);
}

// A slow model's output must outlast the run, so it stays in the instance's memory and is copied.
static bool is_copied_out(const WeftInstance *instance, size_t tensor) {
    const WeftBundle *bundle = instance->resident->bundle;
    return bundle->tensors[tensor].is_output &&
           bundle->facts[bundle->tensors[tensor].model].every > 1;
}

static CUdeviceptr tensor_memory(const WeftInstance *instance, size_t tensor) {
    return instance->launch.regions[instance->resident->bundle->records[tensor].region];
}

static CUdeviceptr callers_memory(const WeftInstance *instance, size_t tensor) {
    CUdeviceptr bound = instance->tensors[tensor].binding.device;
    return bound ? bound : tensor_memory(instance, tensor);
}

// An output belongs to its own model, and an input to all that read it.
static bool is_in_run(const WeftTensor *tensor, uint64_t models) {
    return models & (tensor->is_output ? WEFT_MODEL(tensor->model) : tensor->models);
}

static void note_written(WeftInstance *instance, size_t tensor) {
    TensorState *state = &instance->tensors[tensor];
    state->is_written |= !state->binding.device;
}

void *weft_device_address(const WeftInstance *instance, int tensor) {
    if (!check_tensor(instance, tensor, NULL))
        return NULL;
    note_written((WeftInstance *)instance, (size_t)tensor); // the caller now can, unseen
    return (void *)callers_memory(instance, (size_t)tensor);
}

static bool queue_copy(const WeftInstance *instance, int tensor, void *data, bool to_host,
                       CUstream stream, WeftError *out_error) {
    const Resident *resident = instance->resident;
    CUdeviceptr memory = tensor_memory(instance, (size_t)tensor);
    size_t bytes = weft_present_bytes(instance, (size_t)tensor);
    if (!bytes)
        return true;
    if (!data)
        return weft_fail(out_error, "the data of tensor \"%s\" is NULL",
                         resident->bundle->tensors[tensor].name);
    return to_host ? CALL(resident, "copying from the GPU",
                          cuMemcpyDtoHAsync_v2(data, memory, bytes, stream))
                   : CALL(resident, "copying to the GPU",
                          cuMemcpyHtoDAsync_v2(memory, data, bytes, stream));
}

bool weft_copy_bound(WeftInstance *instance, uint64_t models, bool outputs, CUstream stream,
                     WeftError *out_error) {
    const WeftBundle *bundle = instance->resident->bundle;
    for (size_t i = 0; i < bundle->tensor_count; i++) {
        const WeftTensor *tensor = &bundle->tensors[i];
        void *data = instance->tensors[i].binding.host;
        CUdeviceptr bound = instance->tensors[i].binding.device;
        if (tensor->is_output != outputs || !is_in_run(tensor, models))
            continue;
        if (bound && tensor->bytes && is_copied_out(instance, i) &&
            !CALL(instance->resident, "copying an output",
                  cuMemcpyDtoDAsync_v2(bound, tensor_memory(instance, i), tensor->bytes, stream)))
            return false;
        if (!data)
            continue;
        if (!queue_copy(instance, (int)i, data, outputs, stream, out_error))
            return false;
        note_written(instance, i);
    }
    return true;
}

static bool copy_and_wait(const WeftInstance *instance, int tensor, void *data, bool to_host,
                          CUstream stream, WeftError *out_error) {
    return queue_copy(instance, tensor, data, to_host, stream, out_error) &&
           CALL(instance->resident, "copying a tensor", cuStreamSynchronize(stream));
}

static bool copy_between_runs(WeftInstance *instance, int tensor, void *data, bool to_host,
                              WeftError *out_error) {
    TensorState *state = &instance->tensors[tensor];
    if (!weft_outcome_settle(instance, out_error))
        return false;
    if (to_host && state->is_spoilt)
        return weft_outcome_report(instance, out_error);
    if (!copy_and_wait(instance, tensor, data, to_host, instance->stream, out_error))
        return false;
    if (!to_host) {
        note_written(instance, (size_t)tensor);
        state->is_spoilt = false;
    }
    return true;
}

static bool copy_now(WeftInstance *instance, int tensor, void *data, bool to_host,
                     WeftError *out_error) {
    const Resident *resident = instance->resident;
    if (!check_tensor(instance, tensor, out_error))
        return false;
    if (instance->is_running && to_host &&
        instance->delivered >> resident->bundle->tensors[tensor].model & 1)
        return IN_CONTEXT(resident, copy_and_wait(instance, tensor, data, true,
                                                  instance->early_stream, out_error));
    return check_idle(instance, out_error) &&
           IN_CONTEXT(resident, copy_between_runs(instance, tensor, data, to_host, out_error));
}

bool weft_write(WeftInstance *instance, int tensor, const void *data, WeftError *out_error) {
    return copy_now(instance, tensor, (void *)data, false, out_error);
}

bool weft_read(WeftInstance *instance, int tensor, void *out_data, WeftError *out_error) {
    return copy_now(instance, tensor, out_data, true, out_error);
}

void weft_binding_set(WeftInstance *instance, size_t tensor, Binding binding) {
    const BundleTensor *record = &instance->resident->bundle->records[tensor];
    CUdeviceptr address = binding.device && !is_copied_out(instance, tensor)
                              ? binding.device
                              : instance->own[record->region];
    if (instance->graphs && address != instance->launch.regions[record->region])
        weft_graphs_note_move(instance, tensor);
    instance->launch.regions[record->region] = address;
    instance->tensors[tensor].binding = binding;
}

static bool bind(WeftInstance *instance, int tensor, void *host, CUdeviceptr device,
                 WeftError *out_error) {
    if (!check_tensor(instance, tensor, out_error) || !check_idle(instance, out_error))
        return false;
    const WeftBundle *bundle = instance->resident->bundle;
    if (device % VECTOR_BYTES)
        return weft_fail(out_error, "the address for tensor \"%s\" is not aligned to %d bytes",
                         bundle->tensors[tensor].name, VECTOR_BYTES);
    weft_binding_set(instance, (size_t)tensor, (Binding){host, device});
    return true;
}

bool weft_bind_host(WeftInstance *instance, int tensor, void *data, WeftError *out_error) {
    return bind(instance, tensor, data, 0, out_error);
}

bool weft_bind_device(WeftInstance *instance, int tensor, void *address, WeftError *out_error) {
    return bind(instance, tensor, NULL, (uintptr_t)address, out_error);
}

bool weft_host_buffer(WeftInstance *instance, int tensor, void **out_data, WeftError *out_error) {
    const Resident *resident = instance->resident;
    *out_data = NULL;
    if (!check_tensor(instance, tensor, out_error) || !check_idle(instance, out_error))
        return false;
    size_t bytes = resident->bundle->tensors[tensor].bytes;
    void *memory = instance->tensors[tensor].page_locked;
    if (!memory && !IN_CONTEXT(resident, CALL(resident, "allocating page-locked memory",
                                              cuMemHostAlloc(&memory, bytes ? bytes : 1, 0))))
        return false;
    *out_data = instance->tensors[tensor].page_locked = memory;
    return bind(instance, tensor, memory, 0, out_error);
}

static bool spans_overlap(uint64_t a, size_t a_bytes, uint64_t b, size_t b_bytes) {
    return a && b && a_bytes && b_bytes && a < b + b_bytes && b < a + a_bytes;
}

// On the host an input may share with an output, since it is copied before the launch.
static bool collide(const WeftInstance *instance, size_t first, size_t second) {
    const WeftTensor *a = &instance->resident->bundle->tensors[first],
                     *b = &instance->resident->bundle->tensors[second];
    size_t a_bytes = weft_present_bytes(instance, first),
           b_bytes = weft_present_bytes(instance, second);
    return ((a->is_output || b->is_output) &&
            spans_overlap(callers_memory(instance, first), a_bytes,
                          callers_memory(instance, second), b_bytes)) ||
           (a->is_output && b->is_output &&
            spans_overlap((uintptr_t)instance->tensors[first].binding.host, a_bytes,
                          (uintptr_t)instance->tensors[second].binding.host, b_bytes));
}

static bool check_apart(const WeftInstance *instance, size_t tensor, uint64_t models,
                        WeftError *out_error) {
    const WeftBundle *bundle = instance->resident->bundle;
    const WeftTensor *a = &bundle->tensors[tensor];
    for (size_t other = 0; other < bundle->tensor_count; other++) {
        const WeftTensor *b = &bundle->tensors[other];
        if (other != tensor && is_in_run(b, models) && collide(instance, tensor, other))
            return weft_fail(out_error,
                             "tensor \"%s\" of model \"%s\" overlaps tensor \"%s\" of model "
                             "\"%s\", so the run would overwrite one of them; give each output "
                             "memory of its own",
                             a->name, weft_bundle_model_name(bundle, a->model), b->name,
                             weft_bundle_model_name(bundle, b->model));
    }
    return true;
}

bool weft_bindings_check(const WeftInstance *instance, uint64_t models, WeftError *out_error) {
    const WeftBundle *bundle = instance->resident->bundle;
    for (size_t i = 0; i < bundle->tensor_count; i++) {
        const WeftTensor *tensor = &bundle->tensors[i];
        const TensorState *state = &instance->tensors[i];
        if (!is_in_run(tensor, models) || !weft_present_bytes(instance, i))
            continue;
        bool is_bound = state->binding.host || state->binding.device;
        if (is_bound && !check_apart(instance, i, models, out_error))
            return false;
        if (!is_bound && tensor->is_source && !state->is_written)
            return weft_fail(out_error, "source \"%s\" was never written; write it or bind it",
                             tensor->name);
        if (!is_bound && !tensor->is_output && !state->is_written)
            return weft_fail(out_error,
                             "input \"%s\" of model \"%s\" was never written; write it or bind "
                             "it, or leave that model out of the run",
                             tensor->name, weft_bundle_model_name(bundle, tensor->model));
    }
    return true;
}
