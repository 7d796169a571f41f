// Every distinct layer as a kernel of its own, in the few tilings that the cost model likes best.
#include "bench/studies/program/studies.h"

#include "bench/plans/step_kernels.h"
#include "ir/program/program_text.h"
#include "search/plans/separate/alone.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { TRIED_TILINGS = 3 };

static int64_t moved_bytes(const Program *program, const Step *step) {
    const Access *accesses[MAX_READS + 1];
    int count = step_reads(step, accesses);
    accesses[count++] = &step->output;
    int64_t bytes = 0;
    for (int i = 0; i < count; i++) {
        Span span = footprint(program, step, accesses[i], (Span){0, step_rows(step)});
        bytes += (span.end - span.first) *
                 storage_bytes(program->buffers.items[accesses[i]->buffer].storage);
    }
    return bytes;
}

static void print_step(FILE *file, const Program *program, int index, const char *method) {
    const Step *step = &program->steps.items[index];
    const StepWindow *window = step->window;
    fprintf(file,
            "layer {\"step\": %d, \"kind\": \"%s\", \"method\": \"%s\", \"groups\": %" PRId64
            ", \"images\": %" PRId64 ", \"output\": [%" PRId64 ", %" PRId64 ", %" PRId64
            "], \"input\": [%d, %d, %d], \"taps\": [%d, %d], "
            "\"strides\": [%d, %d], \"dilations\": [%d, %d], \"pads\": [%d, %d], \"operands\": %d, "
            "\"flop\": %.0f, \"bytes\": %" PRId64 ", \"model\": %d, \"buffers\": [%d, %d, %d], "
            "\"is_int8\": %d}\n",
            index, step_word(step), method, step->extent[0] * step->extent[1],
            step->extent[BATCH_RANK], step->extent[HEIGHT_AXIS], step->extent[WIDTH_AXIS],
            step->extent[COLUMN_AXIS], window[0].input_extent, window[1].input_extent,
            step->channels * operand_packing(step->operand_type), window[0].taps, window[1].taps,
            window[0].stride, window[1].stride, window[0].dilation, window[1].dilation,
            window[0].pad_before, window[1].pad_before, step->operand_count, step_flop(step),
            moved_bytes(program, step), step->model, step->input.buffer,
            step->operand_count ? step->operands[0].buffer : -1, step->output.buffer,
            step->operand_type == OPERAND_I8);
}

Status list_layers(Words words, Arena *arena) {
    Subject subject;
    TRY(subject_load(words.items[0], words, 1, arena, &subject));
    for (int step = 0; step < subject.program.steps.count; step++)
        print_step(stdout, &subject.program, step, "");
    return OK;
}

// On stderr, where the virtual GPU's counters follow it.
static Status run_once(const Workload *workload, const StepKernel *kernel) {
    print_step(stderr, workload->program, kernel->choice.step, kernel->choice.tiling.method->word);
    TRY(launch_step_kernel(workload->device, kernel, NULL));
    return BENCH(workload->device, cuCtxSynchronize());
}

// A layer's first launch follows a fill that empties L2, and warms it for the others.
static Status run_kernels(const Workload *workload, const CUdeviceptr *slots, StepKernel *kernels,
                          int count) {
    size_t filler_bytes = (size_t)((workload->gpu->l2_mib + 1) * (1 << 20));
    CUdeviceptr filler;
    TRY(device_allocate(workload->device, filler_bytes, NULL, &filler));
    for (int i = 0; i < count; i++) {
        TRY(bind_step_kernel(workload, slots, &kernels[i]));
        if (!i || kernels[i].choice.step != kernels[i - 1].choice.step) {
            TRY(DRIVER(workload->device, cuMemsetD8_v2(filler, 0, filler_bytes)));
            TRY(run_once(workload, &kernels[i]));
        }
        TRY(run_once(workload, &kernels[i]));
    }
    return OK;
}

static Status run_layers(const Workload *workload, const Gpu *tuned_for, uint64_t without) {
    const Program *program = workload->program;
    StepChoice *choices = NEW(workload->arena, StepChoice, TRIED_TILINGS * program->steps.count);
    int count;
    TRY(best_few_alone(program, tuned_for, without, TRIED_TILINGS, choices, &count));
    StepKernel *kernels = NEW(workload->arena, StepKernel, count);
    TRY(load_step_kernels(workload, choices, count, kernels));
    CUdeviceptr *slots;
    TRY(allocate_slots(workload, fastest_alone(program, workload->gpu, workload->arena), &slots));
    return run_kernels(workload, slots, kernels, count);
}

static Status time_layers_as(Precision precision, Words words, Arena *arena) {
    Subject subject;
    Device device;
    TRY(subject_load_as(precision, words.items[0], words, 2, arena, &subject));
    setenv("WEFT_VIRTUAL_COUNTERS", "1", true);
    TRY(device_open(WEFT_DEVICE_VIRTUAL, arena, &device));
    // Quantised layers are only timed warm, so their tilings need not wait for weights from DRAM.
    Gpu tuned_for = subject.gpu;
    if (precision != PRECISION_FP16)
        tuned_for.l2_mib = INFINITY;
    Status status = run_layers(
        &(Workload){&device, .gpu = &subject.gpu, .program = &subject.program, .arena = arena},
        &tuned_for, technique_bit(words.items[1]));
    device_close(&device);
    return status;
}

Status time_layers(Words words, Arena *arena) {
    return time_layers_as(PRECISION_FP16, words, arena);
}

Status time_quantized_layers(Words words, Arena *arena) {
    return time_layers_as(PRECISION_AUTO, words, arena);
}
