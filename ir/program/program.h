// All models as the GPU will run them: buffers with a layout and a storage type, and steps (fused
// operators) that read and write them. A schedule then cuts the steps into tasks.
//
// A step visits a grid of rows and columns, LANES columns at a time. Its kind says
// where each value comes from; the value then passes through the step's formula, and is stored.
#pragma once

#include "ir/graph/formula/formula.h"
#include "ir/graph/graph.h"
#include "ir/graph/layout/view.h"
#include "ir/program/kinds.h"
#include "ir/program/span.h"

enum { MAX_MODELS = 64 };

static inline int storage_bytes(Storage storage) {
    static const int sizes[STORAGE_COUNT] = {
        [STORAGE_F16] = 2,       [STORAGE_F32] = 4,      [STORAGE_TAPS] = 4, [STORAGE_I32] = 4,
        [STORAGE_I64] = 8,       [STORAGE_BF16] = 2,     [STORAGE_F64] = 8,  [STORAGE_I16] = 2,
        [STORAGE_U16] = 2,       [STORAGE_I8] = 1,       [STORAGE_U8] = 1,   [STORAGE_U64] = 8,
        [STORAGE_I32_IN_64] = 8, [STORAGE_QUANTIZED] = 1};
    return sizes[storage];
}

static inline bool operand_is_wide(OperandType type) {
    return type >= OPERAND_TF32;
}

// The input's elements in each of a product's channels.
static inline int operand_packing(OperandType type) {
    return type == OPERAND_I8 ? 2 : 1;
}

static inline bool storage_is_64_bit(Storage storage) {
    return storage >= STORAGE_I64;
}

static inline bool storage_holds_integers(Storage storage) {
    return storage == STORAGE_I32 || storage == STORAGE_I32_IN_64 || storage == STORAGE_I64 ||
           storage == STORAGE_U64;
}

typedef enum { BUFFER_ARENA, BUFFER_CONSTANT, BUFFER_INPUT, BUFFER_OUTPUT } BufferKind;

typedef struct {
    const char *name;
    BufferKind kind;
    int model;
    Storage storage;
    int64_t elements;
    void *data;   // a constant's bytes, as the device reads them
    Ints writers; // steps, in order
    Ints readers;
    int zero_point;               // of STORAGE_QUANTIZED and STORAGE_I8
    int64_t item_pitch, item_gap; // between the items of a batch, if it has them; a gap is unused
} Buffer;

static inline int64_t buffer_bytes(const Buffer *buffer) {
    return buffer->elements * storage_bytes(buffer->storage);
}

// An axis that is not in a step's grid, anywhere along which the step may read.
typedef struct {
    int64_t extent, stride; // both 0 where there is none
} Walk;

// Where a step finds an element: offset + sum of coordinate * stride, all in elements.
typedef struct {
    int buffer;
    int64_t offset;
    int64_t strides[STEP_RANK];
    bool is_vector; // every vector is whole, contiguous and aligned
    Walk walks[2];  // the device knows the stride of the first; the second is contiguous,
                    // but for a suppression's corners
} Access;

// What a step may read, besides its formula's operands.
#define STEP_READS(X)                                                                              \
    X(input)                                                                                       \
    X(weights) /* MATMUL: by batch, depth tile (WIDTH_AXIS) and column. DEPTHWISE: by tap */       \
    X(centre)  /* REDUCE */                                                                        \
    X(taps)    /* LOOKUP and RESAMPLE: the entries of `tables` */                                  \
    X(indices) /* GATHER and SCATTER */                                                            \
    X(keys)    /* ATTENTION */                                                                     \
    X(boxes)   /* SUPPRESS and FRAME */                                                            \
    X(gain)    /* NORMALIZE: a constant for each column, like `bias` */                            \
    X(bias)    /* MATMUL, DEPTHWISE and NORMALIZE: fp32, padded to whole vectors */                \
    X(updates) /* SCATTER */                                                                       \
    X(values)  /* ATTENTION */                                                                     \
    X(fit)     /* FRAME: a FrameFit */                                                             \
    X(mask)    /* ATTENTION */                                                                     \
    X(count)   /* an int32: how many of its model's items are present */

#define AS_ROLE(name) READ_##name,
enum { STEP_READS(AS_ROLE) READ_COUNT };
#undef AS_ROLE

typedef struct {
    const char *name; // the node that it came from
    StepKind kind;
    OperandType operand_type;
    int model;
    int64_t extent[STEP_RANK];
    int zero_columns; // written as zeros after the last column, to fill a padded buffer

    union { // those that it does not read have NO_BUFFER
        struct {
#define AS_FIELD(name) Access name;
            STEP_READS(AS_FIELD)
#undef AS_FIELD
        };
        Access reads[READ_COUNT];
    };
    Access output;
    Access operands[MAX_OPERANDS]; // the formula's inputs 1 and up; input 0 is the value
    int operand_count;
    Formula formula;

    StepWindow window[2]; // POOL, DEPTHWISE and MATMUL: along height and width
    int channels;         // MATMUL and ATTENTION: summed at each tap or key, with padding
    int64_t real_depth;   // MATMUL and ATTENTION: the terms of a product that are not padding
    Combiner combiner;    // REDUCE, SCATTER and RANK_ORDER; POOL takes COMBINE_SUM for a mean
    int64_t reduce_extent[REDUCE_RANK], reduce_strides[REDUCE_RANK];
    double scale; // multiplies a reduction's result, or attention's scores
    AxisTable tables[STEP_RANK];
    Scalar fill; // the value where nothing is found: padding, or a row that is all masked
    Normalizer normalizer;
    float epsilon;                    // NORMALIZE
    float low_limit, high_limit;      // COMBINE_SUM_OF_GRADES
    float overlap_limit, score_limit; // SUPPRESS
    int indexed_axis;                 // SCATTER
    bool has_64_bit_lanes;
    bool ranks_truths; // RANK_ORDER: its input is 0 or 1, and the ones come first
    bool has_scales;   // MATMUL and DEPTHWISE: `bias` walks on to a factor for each column's sum
    bool hides_nan;    // its formula may make a number of one
    bool has_gaps;     // MATMUL: some weights are zeros that stand for no term of the model's
    bool checks_input; // an overflow here means that an input is outside its trusted range

    // With a count, only the rows of the items that are present are computed.
    int64_t item_rows;
    bool has_items_in_each_batch; // and not each of its batches within one item
    bool clears_absent_items;     // it stores zeros for the others
    int phase;                    // in which of its model's runs it is computed
} Step;

// A step that reads nothing yet.
Step step_new(const char *name, StepKind kind);

static inline bool is_present(const Access *access) {
    return access->buffer != NO_BUFFER;
}

typedef enum {
    PORT_OWN,     // the caller gives it or takes it
    PORT_SOURCE,  // a frame that models share
    PORT_LINKED,  // another model's output
    PORT_DELAYED, // an output as the run before left it
} PortKind;

// An input or output of a model: a dense buffer, with the name and shape that it has in ONNX.
typedef struct {
    int buffer;
    Shape shape;
    ElementType type;
    PortKind kind;
    int feeder;         // the buffer that its values come from, unless it is PORT_OWN
    const char *source; // the name of a PORT_SOURCE
} Port;

// Who says how many items of a batch are present.
typedef enum { COUNT_FIXED, COUNT_FROM_CALLER, COUNT_FROM_OUTPUT } CountKind;

// How a model is repeated over the items of a batch, and spread over runs.
typedef struct {
    int items;        // each is computed by itself; 0 for a model that runs once
    int most_present; // a count is clamped to this
    CountKind count;
    ElementType count_type;
    int every; // the runs that its steps are spread over; 0 counts as 1
} Repetition;

static inline bool is_counted(const Repetition *repetition) {
    return repetition->count != COUNT_FIXED || repetition->most_present < repetition->items;
}

// Otherwise the caller knows how many there are, and the absent ones are left as they were.
static inline bool clears_absent_items(const Repetition *repetition) {
    return is_counted(repetition) &&
           (repetition->count != COUNT_FROM_CALLER || repetition->every > 1);
}

typedef struct {
    const char *name;
    int first_step, step_count;
    ARRAY(Port) ports; // inputs, then outputs
    Repetition repetition;
    int given_count, count; // if it is counted: buffers with the count as it comes, and clamped
    float to_frame[2][2];   // the scales and the offsets from its first source's picture, x first
} Model;

// Steps are grouped by model, and each follows the steps that it reads from.
typedef struct {
    Arena *arena;
    ARRAY(Model) models;
    ARRAY(Buffer) buffers;
    ARRAY(Step) steps;
} Program;

// Appends to the last model.
void program_add_step(Program *program, const Step *step);

// What schedules are tuned for: the geometric mean of one item and all.
int usual_items(const Repetition *repetition);

// Proves that every access stays inside its buffer, and that each element of an arena or output
// buffer is written exactly once.
MUST_CHECK Status program_verify(const Program *program);

// The models whose buffers one of them reads, or that read theirs, and all that lie between. Their
// tasks may wait for each other.
Span linked_models(const Program *program, int model);
Span steps_of_models(const Program *program, Span models);

static inline const Buffer *buffer_of(const Program *program, const Access *access) {
    return &program->buffers.items[access->buffer];
}

int64_t step_rows(const Step *step);
int64_t step_batches(const Step *step); // runs of rows that no tile may straddle
int64_t step_stored_columns(const Step *step);
int64_t step_depth(const Step *step); // the terms that go into one value
double step_flop(const Step *step);
// Of a matrix product or depthwise step; 0 where the weights are computed at run time.
int64_t step_weight_bytes(const Program *program, const Step *step);

// Lists the accesses through which the step reads, and returns how many there are.
enum { MAX_READS = READ_COUNT + MAX_OPERANDS };
int step_reads(const Step *step, const Access *out_reads[MAX_READS]);

bool step_has_bare_formula(const Step *step); // it stores its value as it is

int64_t access_row_pitch(const Step *step, const Access *access); // -1 where there is none
