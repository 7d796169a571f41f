// Lowers a model for one item, repeats it, and joins it to the buffers that feed it.
#include "compiler/frontend/feeds/feeds.h"

#include "ir/lower/lower.h"
#include "ir/program/repetition.h"

#include <string.h>

static int output_buffer(const Feeds *feeds, const Program *program, OutputPlace place) {
    int first_output = feeds->connections[place.model].inputs.count;
    return program->models.items[place.model].ports.items[first_output + place.output].buffer;
}

// That of the first input that the source feeds.
static int source_buffer(const Feeds *feeds, const Program *program, int source) {
    for (int model = 0;; model++) {
        const Connection *reader = &feeds->connections[model];
        for (int i = 0; i < reader->inputs.count; i++)
            if (reader->inputs.items[i].kind == PORT_SOURCE &&
                reader->inputs.items[i].source == source)
                return program->models.items[model].ports.items[i].buffer;
    }
}

static void join_input(const Feeds *feeds, const Link *link, Port *port, Program *program) {
    port->kind = link->kind;
    if (link->kind == PORT_OWN || link->kind == PORT_DELAYED)
        return;
    port->source = link->kind == PORT_SOURCE ? feeds->sources.items[link->source].name : NULL;
    port->feeder = port->source ? source_buffer(feeds, program, link->source)
                                : output_buffer(feeds, program, link->from);
    if (port->feeder != port->buffer)
        redirect_readers(program, port->buffer, port->feeder);
}

// The boxes are the graph's last input, and no tensor of the bundle's.
static void join_boxes(const Feeds *feeds, const Connection *own, Model *model, Program *program) {
    Port *boxes = &model->ports.items[own->inputs.count];
    redirect_readers(program, boxes->buffer, output_buffer(feeds, program, own->boxes));
    memmove(boxes, boxes + 1, (size_t)own->outputs.count * sizeof *boxes);
    model->ports.count--;
}

static void join_count(const Feeds *feeds, const Connection *own, Model *model, Program *program) {
    int given = model->repetition.count == COUNT_FROM_OUTPUT
                    ? output_buffer(feeds, program, own->count)
                    : program->models.items[own->batch_owner].given_count;
    if (given != model->given_count)
        redirect_readers(program, model->given_count, given);
    model->given_count = given;
}

static void map_to_frame(const Placement *placement, Model *model) {
    model->to_frame[0][0] = placement->step_x;
    model->to_frame[0][1] = placement->step_y;
    model->to_frame[1][0] = (float)-placement->to.left * placement->step_x;
    model->to_frame[1][1] = (float)-placement->to.top * placement->step_y;
}

Status lower_fed_model(const Feeds *feeds, int index, const Graph *graph, Program *program) {
    const Connection *own = &feeds->connections[index];
    TRY(lower_graph_to_repeat(graph, own->repetition, program));
    Model *model = &program->models.items[index];
    bool *is_per_item = NEW(program->arena, bool, graph->inputs.count);
    for (int i = 0; i < own->inputs.count; i++)
        is_per_item[i] = own->inputs.items[i].is_per_item;
    if (own->repetition.items)
        TRY(repeat_over_items(program, is_per_item));
    for (int i = 0; i < own->inputs.count; i++)
        join_input(feeds, &own->inputs.items[i], &model->ports.items[i], program);
    if (own->has_boxes)
        join_boxes(feeds, own, model, program);
    else
        map_to_frame(&own->fit.placement, model);
    if (own->repetition.count != COUNT_FIXED)
        join_count(feeds, own, model, program);
    if (own->repetition.every > 1)
        spread_over_runs(program);
    return OK;
}

void link_delays(const Feeds *feeds, Program *program) {
    for (int model = 0; model < program->models.count; model++) {
        const Connection *own = &feeds->connections[model];
        for (int i = 0; i < own->inputs.count; i++)
            if (own->inputs.items[i].kind == PORT_DELAYED)
                program->models.items[model].ports.items[i].feeder =
                    output_buffer(feeds, program, own->inputs.items[i].from);
    }
}
