// A pipeline: where each model's inputs come from, and how the model is repeated. Every model is
// imported, tried and lowered for one item, and only then repeated and joined to the others.
//
//     TRY(import_fed_model(feeds, models, index, arena, &notices, &graph));
//     ... the passes and the precision ...
//     TRY(add_boxes(feeds, index, &graph));
//     TRY(lower_fed_model(feeds, index, &graph, &program));
//     link_delays(feeds, &program); // after the last model
#pragma once

#include "compiler/frontend/import/import.h"
#include "compiler/frontend/precision/precision.h"
#include "compiler/frontend/tensors/frame_format.h"
#include "ir/program/program.h"

enum { MOST_ITEMS = 1024, NO_SOURCE = -1 };

// ---- What a manifest asks for

typedef struct {
    const char *text;   // "MODEL:OUTPUT", or a source's name; NULL for none
    int line;           // in the manifest
    int model;          // that the text names
    const char *tensor; // NULL stands for the model's only output
} OutputName;

typedef struct {
    const char *input; // NULL stands for the model's only input
    OutputName from;
    int source; // or NO_SOURCE
    bool is_delayed;
    Fit fit;
} Feed;

// How a picture becomes an input.
typedef struct {
    const char *input;   // NULL stands for the model's only input
    const char *scaling; // as --pixels takes it
} PixelChoice;

typedef ARRAY(PixelChoice) PixelChoices;

typedef struct {
    ARRAY(Feed) inputs;
    PixelChoices pixels; // of those for one input, the last counts
    OutputName boxes, count;
    int most_crops, max_batch, every; // 0 where they are not given
    int line;
} FeedRequest;

// ---- What importing finds

typedef struct {
    int model, output;
} OutputPlace;

typedef struct {
    Tensor tensor;  // as the graph takes it, for one item
    Shape declared; // that the model has itself, which differs for a frame
    PortKind kind;
    int source;
    OutputPlace from;
    bool is_per_item;
} Link;

typedef struct {
    bool is_known;
    ARRAY(Link) inputs;
    ARRAY(Tensor) outputs; // for one item
    Repetition repetition;
    int batch_owner; // of COUNT_FROM_CALLER: the first of the models that share the number
    OutputPlace boxes, count;
    bool has_boxes;
    FrameFit fit; // of the first input that a source feeds; its width is 0 if there is none
    ARRAY(InputSample) results; // its outputs on its samples, if other models read them
} Connection;

// Each array is by model, and a model comes after those whose outputs it reads without a delay.
typedef struct {
    Arena *arena;
    const char *path; // of the manifest
    ARRAY(FrameSource) sources;
    FeedRequest requests[MAX_MODELS];
    Connection connections[MAX_MODELS];
} Feeds;

Feeds *feeds_new(Arena *arena);
bool request_is_plain(const FeedRequest *request); // it says nothing, or only how to take pictures
bool is_pipeline(const Feeds *feeds);
PixelScaling requested_scaling(const FeedRequest *request, const char *input);

// The graph takes the bytes of a source in the place of an input that one feeds. This also fills in
// the model's connection, and those of the models that it reads if they are not known yet.
MUST_CHECK Status import_fed_model(Feeds *feeds, const ModelSource *models, int model, Arena *arena,
                                   Notices *notices, Graph *out_graph);

// Gives a model on crops one more input, the boxes. Until then it runs on the whole frame.
MUST_CHECK Status add_boxes(const Feeds *feeds, int model, Graph *graph);

// Gives the model's samples what the models before it make of theirs, and keeps its own results.
MUST_CHECK Status pass_samples_on(Feeds *feeds, int model, const Graph *graph,
                                  PrecisionChoice *choice);

MUST_CHECK Status lower_fed_model(const Feeds *feeds, int model, const Graph *graph,
                                  Program *program);
void link_delays(const Feeds *feeds, Program *program);
