// Loop and Scan, unrolled. The number of trips must be known at compile time.
#include "compiler/frontend/import/importer.h"

#include "ir/graph/builder.h"
#include "support/core/text.h"

enum { MOST_TRIPS = 4096 };

typedef struct {
    Importer *importer;
    const Onnx__NodeProto *stored;
    const Node *node;
    Builder builder;
    Ints states;
    Ints *trails; // by scanned output: what each trip has given
    int trail_count;
} Unrolling;

static Status refuse(const Unrolling *u, const char *reason) {
    return FAIL("%s %s: %s", u->stored->op_type, quoted(u->importer->scratch, u->node->name),
                reason);
}

// The body gives `skipped` outputs before the states.
static Status take_trip(Unrolling *u, int64_t trip, Ints inputs, int skipped, Ints *out_outputs) {
    Arena *arena = u->importer->scratch;
    if (trip == MOST_TRIPS)
        return refuse(u, "it takes more than 4096 trips, and Weft unrolls them; export one trip");
    TRY(import_body(u->importer, u->stored, "body", u->node,
                    arena_printf(arena, "%.500s/%d/", u->node->name, (int)trip), inputs,
                    out_outputs));
    int trails = out_outputs->count - skipped - u->states.count;
    if (trails < 0)
        return refuse(u, "its body has too few outputs");
    if (!u->trails)
        u->trails = NEW(arena, Ints, u->trail_count = trails);
    for (int i = 0; i < u->states.count; i++)
        u->states.items[i] = out_outputs->items[skipped + i];
    for (int i = 0; i < trails; i++) {
        int tensor = out_outputs->items[skipped + u->states.count + i];
        if (has_length(&u->importer->whole->lengths, tensor))
            return refuse(u, "it stacks results whose length depends on the data");
        PUSH(arena, &u->trails[i], tensor);
    }
    return OK;
}

static int64_t list_item(const Unrolling *u, const char *name, int index) {
    const Onnx__AttributeProto *list = import_attribute(u->importer, u->stored, name);
    return list && (size_t)index < list->n_ints ? list->ints[index] : 0;
}

static Status finish(Unrolling *u) {
    Builder *b = &u->builder;
    Ints results = u->states;
    for (int i = 0; i < u->trail_count; i++) {
        Ints trail = u->trails[i];
        int64_t axis = list_item(u, "scan_output_axes", i);
        int *parts = NEW(b->scratch, int, trail.count), axes = build_list(b, &axis, 1);
        for (int trip = 0; trip < trail.count; trip++)
            parts[list_item(u, "scan_output_directions", i) ? trail.count - 1 - trip : trip] =
                APPLY("Unsqueeze", trail.items[trip], axes);
        int stacked =
            build_node(b, "Concat", (Node[]){build_attribute(b, "axis", axis)}, parts, trail.count);
        PUSH(b->scratch, &results, stacked);
    }
    Status status = builder_finish(b, OK);
    b->status = OK;
    return status_at(failed(status) ? status
                                    : import_hand_out(u->importer, u->stored, u->node, results),
                     "%s %s", u->stored->op_type, quoted(b->scratch, u->node->name));
}

static Status begin(Importer *importer, const Onnx__NodeProto *stored, const Node *node,
                    int first_state, int end, Unrolling *out_unrolling) {
    *out_unrolling = (Unrolling){importer, stored, node,
                                 .builder = builder_for(importer->graph, node, importer->scratch)};
    for (int i = first_state; i < node->inputs.count; i++) {
        if (node->inputs.items[i] == NO_TENSOR)
            return refuse(out_unrolling, "one of its inputs is missing");
        if (i < end)
            PUSH(importer->scratch, &out_unrolling->states, node->inputs.items[i]);
    }
    return OK;
}

// `fallback` stands for one that is left out.
static Status read_known(const Unrolling *u, int tensor, double fallback, double *out_value) {
    *out_value = fallback;
    if (tensor == NO_TENSOR)
        return OK;
    const Tensor *own = &u->importer->graph->tensors.items[tensor];
    if (shape_elements(&own->shape) != 1)
        return refuse(u, "its count and its condition must be scalars");
    if (!own->data)
        return import_refuse_unknown(u->importer, u->stored, u->node, tensor);
    *out_value = tensor_element(own, 0);
    return OK;
}

Status import_loop(Importer *importer, const Onnx__NodeProto *stored, const Node *node) {
    enum { TRIPS, CONDITION, STATES };
    Unrolling u;
    TRY(begin(importer, stored, node, STATES, node->inputs.count, &u));
    if (node->inputs.count < STATES)
        return refuse(&u, "it takes a count and a condition, either of which may be left out");
    double trips, goes_on;
    TRY(read_known(&u, node->inputs.items[TRIPS], MOST_TRIPS + 1, &trips));
    TRY(read_known(&u, node->inputs.items[CONDITION], true, &goes_on));
    for (int64_t trip = 0; (double)trip < trips && goes_on; trip++) {
        Ints inputs = {0}, outputs;
        PUSH(importer->scratch, &inputs, build_whole(&u.builder, trip));
        PUSH(importer->scratch, &inputs, build_number(&u.builder, TYPE_BOOL, true));
        FOR_EACH (const int, state, u.states)
            PUSH(importer->scratch, &inputs, *state);
        TRY(take_trip(&u, trip, inputs, 1, &outputs));
        if (node->inputs.items[CONDITION] != NO_TENSOR && (double)trip + 1 < trips)
            TRY(read_known(&u, outputs.items[0], true, &goes_on));
    }
    return finish(&u);
}

static Status scan(Unrolling *u) {
    Builder *b = &u->builder;
    const int *scanned = u->node->inputs.items + u->states.count;
    int count = u->node->inputs.count - u->states.count, *axes = NEW(b->scratch, int, count);
    int64_t trips = 0;
    for (int i = 0; i < count; i++) {
        Shape shape = shape_of(b, scanned[i]);
        TRY(resolve_axis(list_item(u, "scan_input_axes", i), shape.rank, &axes[i]));
        if ((i && shape.dims[axes[i]] != trips) ||
            has_length(&u->importer->whole->lengths, scanned[i]))
            return refuse(
                u, "its scanned inputs must have one length, which is known at compile time");
        trips = shape.dims[axes[i]];
    }
    for (int64_t trip = 0; trip < trips && !failed(b->status); trip++) {
        Ints inputs = {0}, outputs;
        FOR_EACH (const int, state, u->states)
            PUSH(b->scratch, &inputs, *state);
        for (int i = 0; i < count; i++) {
            int64_t at = list_item(u, "scan_input_directions", i) ? trips - 1 - trip : trip;
            int slice = APPLY_WITH("Gather", "axis", axes[i], scanned[i], build_whole(b, at));
            PUSH(b->scratch, &inputs, slice);
        }
        if (!failed(b->status))
            TRY(take_trip(u, trip, inputs, 0, &outputs));
    }
    return finish(u);
}

Status import_scan(Importer *importer, const Onnx__NodeProto *stored, const Node *node) {
    const Onnx__AttributeProto *scanned = import_attribute(importer, stored, "num_scan_inputs");
    Unrolling u = {importer, stored, .node = node};
    if (importer->opset < 9)
        return refuse(&u, "it is supported from opset 9 on; raise it with onnx.version_converter");
    if (!scanned || scanned->i < 1 || scanned->i > node->inputs.count)
        return refuse(&u, "num_scan_inputs must count some of its inputs");
    TRY(begin(importer, stored, node, 0, node->inputs.count - (int)scanned->i, &u));
    return scan(&u);
}
