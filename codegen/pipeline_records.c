#include "codegen/pipeline_records.h"

static bool has_pipeline(const Program *program) {
    FOR_EACH (const Model, model, program->models) {
        if (model->repetition.items || model->repetition.every > 1)
            return true;
        FOR_EACH (const Port, port, model->ports)
            if (port->kind != PORT_OWN)
                return true;
    }
    return false;
}

static void list_tensors(const Program *program, PortKind kind, Arena *arena,
                         PipelineRecords *records) {
    FOR_EACH (const Model, model, program->models)
        FOR_EACH (const Port, port, model->ports)
            if (port->kind == kind && (kind == PORT_OWN || port->feeder == port->buffer))
                PUSH(arena, &records->tensors, port);
}

static uint32_t tensor_of(const PipelineRecords *records, int buffer) {
    uint32_t tensor = 0;
    while ((int)tensor < records->tensors.count && records->tensors.items[tensor]->buffer != buffer)
        tensor++;
    return tensor;
}

static BundleUse use_of(const Program *program, const Port *port) {
    const Buffer *buffer = &program->buffers.items[port->buffer];
    const Repetition *repetition = &program->models.items[buffer->model].repetition;
    BundleUse use = {.is_source = port->kind == PORT_SOURCE,
                     .has_batch =
                         buffer->item_pitch && repetition->count == COUNT_FROM_CALLER &&
                         (buffer->kind == BUFFER_INPUT || !clears_absent_items(repetition))};
    FOR_EACH (const int, reader, buffer->readers)
        use.readers |= WEFT_MODEL(program->steps.items[*reader].model);
    return use;
}

static void add_role(const Layout *layout, int index, Arena *arena, PipelineRecords *records) {
    const Program *program = layout->program;
    const Model *model = &program->models.items[index];
    BundleRole role = {.every = (uint32_t)model->repetition.every,
                       .phase_region = (uint32_t)layout->phase_regions[index],
                       .scales = {model->to_frame[0][0], model->to_frame[0][1]},
                       .offsets = {model->to_frame[1][0], model->to_frame[1][1]}};
    if (model->repetition.count == COUNT_FROM_CALLER) {
        role.max_batch = (uint32_t)model->repetition.items;
        role.batch_region = (uint32_t)layout->locations[model->given_count].region;
    }
    for (int i = 0; i < records->uses.count; i++) {
        const Buffer *buffer = &program->buffers.items[records->tensors.items[i]->buffer];
        if (buffer->kind == BUFFER_OUTPUT && buffer->model != index &&
            records->uses.items[i].readers >> index & 1)
            role.feeders |= WEFT_MODEL(buffer->model);
    }
    FOR_EACH (const Port, port, model->ports) {
        if (port->kind == PORT_SOURCE && !role.has_source && role.scales[0] > 0) {
            role.has_source = true;
            role.source = tensor_of(records, port->feeder);
        } else if (port->kind == PORT_LINKED) {
            role.feeders |= WEFT_MODEL(program->buffers.items[port->feeder].model);
        } else if (port->kind == PORT_DELAYED) {
            role.delayed_feeders |= WEFT_MODEL(program->buffers.items[port->feeder].model);
            PUSH(arena, &records->delays,
                 (BundleDelay){tensor_of(records, port->feeder),
                               (uint32_t)layout->locations[port->buffer].region});
        }
    }
    PUSH(arena, &records->roles, role);
}

PipelineRecords pipeline_records(const Layout *layout, Arena *arena) {
    const Program *program = layout->program;
    PipelineRecords records = {0};
    list_tensors(program, PORT_OWN, arena, &records);
    if (!has_pipeline(program))
        return records;
    list_tensors(program, PORT_SOURCE, arena, &records);
    for (int i = 0; i < records.tensors.count; i++)
        PUSH(arena, &records.uses, use_of(program, records.tensors.items[i]));
    for (int model = 0; model < program->models.count; model++)
        add_role(layout, model, arena, &records);
    return records;
}
