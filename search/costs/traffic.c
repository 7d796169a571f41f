#include "search/costs/traffic.h"

// In steps: how long an operand has lain in L2, and how long until an output is overwritten. An
// input has lain there for one. These and the ramp below are fitted to the virtual GPU's counters.
static const double OPERAND_AGE = 2, OUTPUT_AGE = 2.5;

typedef struct {
    double input, operands, output;
} Activations;

double present_share(const Problem *problem) {
    const Repetition *repetition = &problem->program->models.items[problem->step->model].repetition;
    return is_present(&problem->step->count) ? (double)usual_items(repetition) / repetition->items
                                             : 1;
}

// A step may use only part of a buffer.
static double bytes_of(const Problem *problem, const Access *access, double most_elements) {
    const Buffer *buffer = buffer_of(problem->program, access);
    return fmin((double)buffer->elements, most_elements) * storage_bytes(buffer->storage) *
           present_share(problem);
}

static Activations activations_of(const Problem *problem) {
    const Step *first = problem_first_step(problem), *last = problem->step;
    double outputs = (double)step_rows(last) * (double)step_stored_columns(last);
    double terms = (double)step_rows(first) * (double)step_depth(first) *
                   (first->kind == STEP_MATMUL ? operand_packing(first->operand_type)
                                               : (double)step_stored_columns(first));
    Activations bytes = {bytes_of(problem, &first->input, terms),
                         .output = bytes_of(problem, &last->output, outputs)};
    for (int i = 0; i < last->operand_count; i++)
        if (last->operands[i].buffer != first->input.buffer)
            bytes.operands += bytes_of(problem, &last->operands[i], outputs);
    return bytes;
}

double touched_bytes(const Problem *problem) {
    Activations bytes = activations_of(problem);
    return bytes.input + bytes.operands + bytes.output + (double)problem_weight_bytes(problem);
}

// An L2 in two halves keeps a second copy of what the further SMs read.
static double evicted_share(const Gpu *gpu, double passing_bytes) {
    double capacity_bytes = gpu->l2_mib * (1 << 20) * (gpu->l2_crossing_cycles > 0 ? 0.67 : 1);
    return fmin(fmax((passing_bytes / capacity_bytes - 0.5) / 0.9, 0), 1);
}

double activation_dram_bytes(const Machine *machine, const Problem *problem) {
    Activations bytes = activations_of(problem);
    double passing_bytes =
        touched_bytes(problem) + (machine->program->models.count - 1) * machine->mean_step_bytes;
    return bytes.input * evicted_share(machine->gpu, passing_bytes) +
           bytes.operands * evicted_share(machine->gpu, OPERAND_AGE * passing_bytes) +
           bytes.output * evicted_share(machine->gpu, OUTPUT_AGE * passing_bytes);
}
