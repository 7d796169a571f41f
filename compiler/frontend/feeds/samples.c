// A model that another feeds is tried on what that one makes of its own samples.
#include "compiler/frontend/feeds/feeds.h"

#include "ir/reference/reference.h"

#include <string.h>

static InputSample *sample_named(PrecisionChoice *choice, const char *name, int input_count) {
    FOR_EACH (InputSample, sample, choice->samples)
        if (!strcmp(sample->name, name))
            return sample;
    PUSH(choice->arena, &choice->samples,
         (InputSample){name, NEW(choice->arena, const void *, input_count),
                       .input_count = input_count});
    return &choice->samples.items[choice->samples.count - 1];
}

static void take_results(const Feeds *feeds, const Connection *own, PrecisionChoice *choice) {
    FOR_EACH (const Link, link, own->inputs) {
        const Connection *feeder = &feeds->connections[link->from.model];
        if (link->kind == PORT_OWN || link->kind == PORT_SOURCE ||
            (feeder->repetition.items && !link->is_per_item))
            continue;
        FOR_EACH (const InputSample, result, feeder->results) {
            const void **input = &sample_named(choice, result->name, own->inputs.count)
                                      ->inputs[link - own->inputs.items];
            *input = *input ? *input : result->inputs[link->from.output];
        }
    }
}

static bool is_read(const Feeds *feeds, int model) {
    for (const FeedRequest *other = feeds->requests; other < feeds->requests + MAX_MODELS; other++)
        FOR_EACH (const Feed, feed, other->inputs)
            if (feed->source == NO_SOURCE && feed->from.model == model)
                return true;
    return false;
}

// An input that the sample lacks is zeros, as a state is at first.
static Status compute_result(const Graph *graph, const InputSample *sample, Arena *arena,
                             InputSample *out_result) {
    const void **inputs = NEW(arena, const void *, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++)
        inputs[i] =
            sample->inputs[i]
                ? sample->inputs[i]
                : arena_alloc(arena,
                              tensor_host_bytes(&graph->tensors.items[graph->inputs.items[i]]), 1);
    void **outputs = NEW(arena, void *, graph->outputs.count);
    *out_result =
        (InputSample){sample->name, (const void **)outputs, .input_count = graph->outputs.count};
    return status_at(reference_run(graph, inputs, arena, outputs), "on %s", sample->name);
}

Status pass_samples_on(Feeds *feeds, int model, const Graph *graph, PrecisionChoice *choice) {
    Connection *own = &feeds->connections[model];
    if (choice->is_settled)
        return OK;
    take_results(feeds, own, choice);
    for (int i = 0; i < choice->samples.count && is_read(feeds, model); i++) {
        InputSample result;
        TRY(compute_result(graph, &choice->samples.items[i], feeds->arena, &result));
        PUSH(feeds->arena, &own->results, result);
    }
    take_results(feeds, own, choice); // its own state
    return OK;
}
