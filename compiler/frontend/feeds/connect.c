// Checks what a manifest says of a model against the model, and against those that feed it.
#include "compiler/frontend/feeds/frame_inputs.h"

#include "ir/program/repetition.h"
#include "support/core/text.h"

#include <string.h>

typedef struct {
    Feeds *feeds;
    const ModelSource *models;
    int model;
    const FeedRequest *request;
    Connection *own;
    Arena *arena;
} Connector;

#define AT_LINE(connector, line, status)                                                           \
    known_failure(status_at(status, "%s: line %d", (connector)->feeds->path, line))
#define FAIL_AT(connector, line, ...) AT_LINE(connector, line, FAIL(__VA_ARGS__))

Feeds *feeds_new(Arena *arena) {
    Feeds *feeds = NEW(arena, Feeds, 1);
    feeds->arena = arena;
    return feeds;
}

bool request_is_plain(const FeedRequest *request) {
    return !request->inputs.count && !request->max_batch && !request->every;
}

bool is_pipeline(const Feeds *feeds) {
    for (int model = 0; model < MAX_MODELS; model++)
        if (!request_is_plain(&feeds->requests[model]))
            return true;
    return false;
}

PixelScaling requested_scaling(const FeedRequest *request, const char *input) {
    PixelScaling scaling = UNIT_PIXELS;
    FOR_EACH (const PixelChoice, choice, request->pixels)
        if (!choice->input || !strcmp(choice->input, input))
            pixel_scaling_parse(choice->scaling, &scaling);
    return scaling;
}

static Connector connector_for(Feeds *feeds, const ModelSource *models, int model, Arena *arena) {
    return (Connector){feeds, models, model, &feeds->requests[model], &feeds->connections[model],
                       arena};
}

static Status connect_model(const Connector *c, Notices *notices, Graph *out_graph);

static Status find_output(const Connector *c, const OutputName *name, OutputPlace *out_place) {
    const Connection *feeder = &c->feeds->connections[name->model];
    if (!feeder->is_known) {
        Arena scratch = {0};
        Connector other = connector_for(c->feeds, c->models, name->model, &scratch);
        Status status = connect_model(&other, &(Notices){0}, &(Graph){0});
        arena_free(&scratch);
        TRY(status);
    }
    Text names = text_new(c->arena);
    FOR_EACH (const Tensor, output, feeder->outputs) {
        *out_place = (OutputPlace){name->model, (int)(output - feeder->outputs.items)};
        if (name->tensor ? !strcmp(name->tensor, output->name) : feeder->outputs.count == 1)
            return OK;
        text_printf(&names, "%s%s", names.length ? ", " : "", quoted(c->arena, output->name));
    }
    return FAIL_AT(c, name->line, "%s names no output; write MODEL:OUTPUT with one of %s",
                   quoted(c->arena, name->text), names.data);
}

static const Tensor *output_at(const Connector *c, OutputPlace place) {
    return &c->feeds->connections[place.model].outputs.items[place.output];
}

static Status find_link(const Connector *c, const Feed *feed, Link **out_link) {
    Text names = text_new(c->arena);
    FOR_EACH (Link, link, c->own->inputs) {
        *out_link = link;
        if (feed->input ? !strcmp(feed->input, link->tensor.name) : c->own->inputs.count == 1)
            return OK;
        text_printf(&names, "%s%s", names.length ? ", " : "", quoted(c->arena, link->tensor.name));
    }
    return FAIL_AT(c, feed->from.line, "put `from` under one of the model's `inputs`, which are %s",
                   names.length ? names.data : "none");
}

static Status share_batch(const Connector *c, int owner, int line) {
    if (c->own->batch_owner != c->model && c->own->batch_owner != owner)
        return FAIL_AT(c, line,
                       "models %s and %s each have a batch of their own, and this one would "
                       "need both; feed them from one source",
                       quoted(c->arena, c->models[c->own->batch_owner].name),
                       quoted(c->arena, c->models[owner].name));
    c->own->batch_owner = owner;
    return OK;
}

// A model that takes another's outputs item by item has its items, and its count of them.
static Status follow_items(const Connector *c, const Feed *feed) {
    const Connection *feeder = &c->feeds->connections[feed->from.model];
    Connection *own = c->own;
    Repetition theirs = feeder->repetition;
    if (theirs.every > 1) // its count is of an older frame, and its absent items are zeros
        theirs = (Repetition){theirs.items, .most_present = theirs.items};
    if (!own->repetition.items) {
        own->repetition = theirs;
        own->repetition.every = c->request->every;
        own->count = feeder->count;
    }
    bool has_same_count = theirs.count == own->repetition.count &&
                          (theirs.count != COUNT_FROM_OUTPUT ||
                           !memcmp(&own->count, &feeder->count, sizeof own->count));
    if (own->repetition.items != theirs.items || (!has_same_count && is_counted(&theirs)))
        return FAIL_AT(
            c, feed->from.line,
            "%s has a batch of up to %d, and this model has another batch; leave out its "
            "max_batch or crops, and it follows that one",
            quoted(c->arena, feed->from.text), theirs.items);
    return theirs.count == COUNT_FROM_CALLER ? share_batch(c, feeder->batch_owner, feed->from.line)
                                             : OK;
}

static Status link_output(const Connector *c, const Feed *feed, Link *link) {
    TRY(find_output(c, &feed->from, &link->from));
    const Repetition *theirs = &c->feeds->connections[link->from.model].repetition;
    const Tensor *output = output_at(c, link->from);
    Shape whole = output->shape;
    if (theirs->items)
        TRY(shape_with_items(whole, theirs->items, &whole));
    link->kind = feed->is_delayed ? PORT_DELAYED : PORT_LINKED;
    link->is_per_item = theirs->items && shape_equal(&output->shape, &link->tensor.shape) &&
                        (!feed->is_delayed || theirs->items == c->own->repetition.items);
    if (output->type != link->tensor.type ||
        !(link->is_per_item || shape_equal(&whole, &link->tensor.shape)))
        return FAIL_AT(c, feed->from.line, "input %s is %s %s, and %s is %s %s; export them alike",
                       quoted(c->arena, link->tensor.name), type_name(link->tensor.type),
                       shape_text(c->arena, &link->tensor.shape), quoted(c->arena, feed->from.text),
                       type_name(output->type), shape_text(c->arena, &whole));
    if (feed->is_delayed)
        return OK;
    if (!link->is_per_item && theirs->count == COUNT_FROM_CALLER && theirs->every <= 1)
        return FAIL_AT(c, feed->from.line,
                       "each run chooses the batch of %s, so input %s must take one item, %s",
                       quoted(c->arena, feed->from.text), quoted(c->arena, link->tensor.name),
                       shape_text(c->arena, &output->shape));
    return link->is_per_item ? follow_items(c, feed) : OK;
}

static Status link_count(const Connector *c) {
    const OutputName *name = &c->request->count;
    TRY(find_output(c, name, &c->own->count));
    const Tensor *count = output_at(c, c->own->count);
    if (shape_elements(&count->shape) != 1 || type_is_minifloat(count->type) ||
        c->feeds->connections[name->model].repetition.items)
        return FAIL_AT(c, name->line, "a count is one number, and %s is %s %s",
                       quoted(c->arena, name->text), type_name(count->type),
                       shape_text(c->arena, &count->shape));
    c->own->repetition.count = COUNT_FROM_OUTPUT;
    c->own->repetition.count_type = count->type;
    return OK;
}

static Status link_crops(const Connector *c) {
    const OutputName *name = &c->request->boxes;
    TRY(find_output(c, name, &c->own->boxes));
    if (c->feeds->connections[name->model].repetition.items)
        return FAIL_AT(c, name->line,
                       "boxes come from a model with no crops or max_batch, and %s has them",
                       quoted(c->arena, c->models[name->model].name));
    const Shape *shape = &output_at(c, c->own->boxes)->shape;
    int64_t columns = shape->rank ? shape->dims[shape->rank - 1] : 0;
    if (columns < 4 || !shape_elements(shape))
        return FAIL_AT(
            c, name->line,
            "boxes are rows that start with left, top, right and bottom, and %s has the shape %s",
            quoted(c->arena, name->text), shape_text(c->arena, shape));
    int64_t rows = shape_elements(shape) / columns;
    int most = c->request->most_crops;
    c->own->has_boxes = true;
    c->own->repetition.items = most;
    c->own->repetition.most_present = rows < most ? (int)rows : most;
    return c->request->count.text ? link_count(c) : OK;
}

// All that read a source agree on whether it holds one frame or a batch of them.
static Status share_source(const Connector *c, const Feed *feed) {
    const Repetition *own = &c->own->repetition;
    for (int model = 0; model < c->model; model++) {
        const Connection *other = &c->feeds->connections[model];
        FOR_EACH (const Link, link, other->inputs) {
            if (link->kind != PORT_SOURCE || link->source != feed->source)
                continue;
            if ((link->is_per_item ? other->repetition.items : 0) !=
                (own->count == COUNT_FROM_CALLER ? own->items : 0))
                return FAIL_AT(c, feed->from.line,
                               "source %s also feeds model %s, so both need the same max_batch",
                               quoted(c->arena, feed->from.text),
                               quoted(c->arena, c->models[model].name));
            return link->is_per_item ? share_batch(c, other->batch_owner, feed->from.line) : OK;
        }
    }
    return OK;
}

static Status link_source(const Connector *c, const Feed *feed, Link *link, Graph *graph) {
    TRY(share_source(c, feed));
    int input = (int)(link - c->own->inputs.items);
    FrameInput frame = {&c->feeds->sources.items[feed->source], feed->fit,
                        requested_scaling(c->request, link->tensor.name),
                        .has_batch = c->own->repetition.count == COUNT_FROM_CALLER,
                        .precision = c->models[c->model].precision};
    if (c->own->has_boxes)
        frame.frame_in_boxes = c->feeds->connections[c->own->boxes.model].fit.placement.to;
    FrameFit fit;
    Status status = feed_from_frame(graph, input, &frame, &fit);
    if (failed(status))
        return AT_LINE(c, feed->from.line,
                       status_at(status, "input %s", quoted(c->arena, link->tensor.name)));
    c->own->fit = c->own->fit.width ? c->own->fit : fit;
    link->tensor.type = TYPE_U8;
    link->tensor.shape = graph->tensors.items[graph->inputs.items[input]].shape;
    link->kind = PORT_SOURCE;
    link->source = feed->source;
    link->is_per_item = frame.has_batch;
    return OK;
}

static Tensor describe_tensor(const Connector *c, const Graph *graph, int index) {
    const Tensor *tensor = &graph->tensors.items[index];
    return (Tensor){arena_printf(c->feeds->arena, "%s", tensor->name), tensor->type, tensor->shape,
                    .producer = NO_NODE};
}

// An input with open dimensions takes them from the output that feeds it.
static Status import_one_item(const Connector *c, Notices *notices, Graph *out_graph) {
    ModelSource source = c->models[c->model];
    source.shapes.capacity = source.shapes.count;
    source.items = c->request->max_batch ? c->request->max_batch : c->request->most_crops;
    FOR_EACH (const Feed, feed, c->request->inputs) {
        OutputPlace from;
        if (feed->source != NO_SOURCE || feed->from.model >= c->model)
            continue;
        TRY(find_output(c, &feed->from, &from));
        PUSH(c->arena, &source.shapes, (ShapeChoice){feed->input, output_at(c, from)->shape, true});
    }
    Status status = import_model(&source, c->arena, notices, out_graph);
    return source.items ? status_at(status, "with a batch of 1, which is then repeated") : status;
}

// The caller's inputs have a batch if their first axis is 1, and the items share any other.
static Status find_batched_inputs(const Connector *c) {
    bool has_any = c->own->has_boxes;
    FOR_EACH (Link, link, c->own->inputs) {
        const Shape *shape = &link->tensor.shape;
        link->is_per_item |= link->kind == PORT_OWN && shape->rank && shape->dims[0] == 1 &&
                             c->own->repetition.count == COUNT_FROM_CALLER;
        has_any |= link->is_per_item;
    }
    if (has_any || !c->own->repetition.items)
        return OK;
    return FAIL_AT(c, c->request->line,
                   "max_batch needs an input whose first axis is 1 or open; export model %s so",
                   quoted(c->arena, c->models[c->model].name));
}

// Outputs come before sources, since they may bring a batch.
static Status link_inputs(const Connector *c, Graph *graph) {
    Link *link;
    if (c->request->boxes.text)
        TRY(link_crops(c));
    FOR_EACH (const Feed, feed, c->request->inputs) {
        TRY(find_link(c, feed, &link));
        link->kind = feed->is_delayed ? PORT_DELAYED : link->kind;
        if (feed->source == NO_SOURCE && !feed->is_delayed)
            TRY(link_output(c, feed, link));
    }
    FOR_EACH (const Feed, feed, c->request->inputs) {
        TRY(find_link(c, feed, &link));
        if (feed->source != NO_SOURCE)
            TRY(link_source(c, feed, link, graph));
    }
    return find_batched_inputs(c);
}

// All but the delayed inputs, whose models may in turn need this one.
static Status connect_model(const Connector *c, Notices *notices, Graph *out_graph) {
    TRY(import_one_item(c, notices, out_graph));
    int most = c->request->max_batch;
    *c->own = (Connection){.repetition = {most, most, most ? COUNT_FROM_CALLER : COUNT_FIXED,
                                          TYPE_I32, c->request->every},
                           .batch_owner = c->model};
    FOR_EACH (const int, input, out_graph->inputs) {
        Tensor tensor = describe_tensor(c, out_graph, *input);
        PUSH(c->feeds->arena, &c->own->inputs, (Link){tensor, .declared = tensor.shape});
    }
    FOR_EACH (const int, output, out_graph->outputs)
        PUSH(c->feeds->arena, &c->own->outputs, describe_tensor(c, out_graph, *output));
    TRY(link_inputs(c, out_graph));
    c->own->is_known = true;
    return OK;
}

static bool reads_output(const Connection *own, OutputPlace place) {
    FOR_EACH (const Link, link, own->inputs)
        if ((link->kind == PORT_LINKED || link->kind == PORT_DELAYED) &&
            !memcmp(&link->from, &place, sizeof place))
            return true;
    return false;
}

// The output that says how many of this one's rows are real, unless the model reads that too.
static const char *unread_count(const Connector *c, OutputPlace rows) {
    const char *name = arena_printf(c->arena, "%s_count", output_at(c, rows)->name);
    OutputPlace place = {rows.model, 0};
    for (; place.output < c->feeds->connections[rows.model].outputs.count; place.output++)
        if (!strcmp(output_at(c, place)->name, name) && !reads_output(c->own, place))
            return quoted(c->arena,
                          arena_printf(c->arena, "%s:%s", c->models[rows.model].name, name));
    return NULL;
}

// A length that depends on the data does not cross from one model to another.
static void note_padding(const Connector *c, Notices *notices) {
    const char *model = quoted(c->arena, c->models[c->model].name);
    const char *count = c->own->has_boxes ? unread_count(c, c->own->boxes) : NULL;
    if (count && !c->request->count.text)
        PUSH(c->arena, notices,
             arena_printf(
                 c->arena,
                 "model %s also runs on the padding of its boxes; give its crops `count: %s`",
                 model, count));
    FOR_EACH (const Link, link, c->own->inputs) {
        bool is_fed = link->kind == PORT_LINKED || link->kind == PORT_DELAYED;
        count = is_fed ? unread_count(c, link->from) : NULL;
        if (count)
            PUSH(c->arena, notices,
                 arena_printf(
                     c->arena,
                     "input %s of model %s gets padding after its real rows; if the model mixes "
                     "rows, it must also take %s, and leave the rest out",
                     quoted(c->arena, link->tensor.name), model, count));
    }
}

Status import_fed_model(Feeds *feeds, const ModelSource *models, int model, Arena *arena,
                        Notices *notices, Graph *out_graph) {
    const Connector c = connector_for(feeds, models, model, arena);
    TRY(connect_model(&c, notices, out_graph));
    FOR_EACH (const Feed, feed, c.request->inputs) {
        Link *link;
        TRY(find_link(&c, feed, &link));
        if (feed->is_delayed)
            TRY(link_output(&c, feed, link));
    }
    note_padding(&c, notices);
    return OK;
}
