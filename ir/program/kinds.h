// The words that steps are described in. Device code reads this file too, so it is plain C with
// no includes.
#pragma once

enum {
    VECTOR_BYTES = 16, // that a thread moves at a time
    LANES = 8,         // columns that a thread finishes at a time
    STEP_RANK = 6,     // five axes that enumerate the rows, then the columns
    COLUMN_AXIS = STEP_RANK - 1,
    BATCH_RANK = 2, // a matrix product's first axes choose the group or the matrix
    HEIGHT_AXIS = 3,
    WIDTH_AXIS = 4,
    REDUCE_RANK = 3,
    MAX_OPERANDS = 6,
    FORMULA_CONSTANTS = 16, // that may differ between steps which share a formula's code
    MOST_GROUP_STEPS = 4,   // that one task computes
    MOST_SPLITS = 64,       // tasks that share one tile's sum
    DEPTH_TILE = 64,        // a matrix product sums this many terms per pipeline stage
    MOST_ATTENTION_DEPTH = 128,
    MOST_SUPPRESSED_BOXES = 1 << 17,
};

typedef enum {
    STEP_MAP,        // the input's element
    STEP_LOOKUP,     // the element that a table on each axis names, or `fill`
    STEP_RESAMPLE,   // a weighted sum of taps along height and width
    STEP_POOL,       // the maximum or mean of a window
    STEP_DEPTHWISE,  // a window times the weights of its channel
    STEP_REDUCE,     // a reduction over further axes
    STEP_MATMUL,     // windows times weights on tensor cores: every dense product
    STEP_NORMALIZE,  // the input's element, shifted and scaled by the statistics of its row
    STEP_ATTENTION,  // softmax(queries x keys + mask) x values, on tensor cores
    STEP_GATHER,     // the element that an index computed at run time names
    STEP_SCATTER,    // the input's element, combined with each update whose index names it
    STEP_RANK_ORDER, // where in its row the largest element is, the second largest, and so on
    STEP_SUPPRESS,   // how many boxes non-maximum suppression keeps, then those in order, then -1
    STEP_FRAME,      // a pixel of a camera's frame, converted and resized: see frames.h
    STEP_KIND_COUNT,
} StepKind;

// What a product, a window or attention takes as its input and weights.
typedef enum {
    OPERAND_ANY, // the other kinds of step take their input as it is stored
    OPERAND_F16,
    // Quantised bytes, and weights of int8. A product counts its channels and its depth in pairs,
    // so its tiles are laid out as those of fp16 are.
    OPERAND_I8,
    OPERAND_TF32, // fp32 elements, whose products may round them to 11 bits
    OPERAND_F32,
    OPERAND_F64,
    OPERAND_TYPE_COUNT,
} OperandType;

// What a buffer holds. A vector's lane is the element as a float, or the bits of an int32, which
// formulas unpack. A step that touches one of the last three has doubles and int64 instead.
typedef enum {
    STORAGE_F16,
    STORAGE_F32,
    STORAGE_TAPS,
    STORAGE_I32,
    // Only inputs and outputs have these.
    STORAGE_I32_IN_64, // 64-bit integers that are proved to fit 32
    STORAGE_BF16,
    STORAGE_I16,
    STORAGE_U16,
    STORAGE_I8,
    STORAGE_U8,

    STORAGE_QUANTIZED, // a byte, whose value is less by its buffer's zero point

    STORAGE_I64,
    STORAGE_U64,
    STORAGE_F64,
    STORAGE_COUNT,
} Storage;

enum { NO_INDEX = -0x7fffffff - 1 }; // pads a scatter's indices

typedef enum {
    NORMALIZE_SOFTMAX,
    NORMALIZE_LOG_SOFTMAX,
    NORMALIZE_LAYER,
    NORMALIZE_RMS
} Normalizer;

// The input coordinate of a tap is output * stride - pad_before + tap * dilation.
typedef struct {
    int taps, stride, dilation, pad_before, input_extent;
    int mean_first, mean_end; // a mean divides by the taps in this range of coordinates
} StepWindow;

typedef enum {
    COMBINE_SUM,
    COMBINE_SUM_OF_SQUARES, // of input - centre, where there is a centre
    COMBINE_SUM_OF_GRADES,  // of the magnitudes, against `low_limit` and `high_limit`
    COMBINE_SUM_OF_EXPS,    // of input - centre
    COMBINE_MAX,
    COMBINE_MIN,
    COMBINE_PRODUCT,
    COMBINE_FIRST_MATCH, // the first place where input equals centre
    COMBINE_LAST_MATCH,
    COMBINE_REPLACE, // only a scatter's
} Combiner;

// The grades of a magnitude that is below, within and above its limits; zero and infinity have
// none. They are so far apart that their sum shows the highest, and a sum can be split among
// blocks.
#define GRADE_LOW 0x1p-40f
#define GRADE_WITHIN 1.0f
#define GRADE_HIGH 0x1p40f

// An entry of the tables of STEP_LOOKUP (one tap, index -1 for the fill) and STEP_RESAMPLE.
typedef struct {
    int index;
    float weight;
} Tap;

typedef struct {
    int first_tap; // in the step's `taps`
    int taps_each; // for each output coordinate; 0 where the axis has no table
} AxisTable;
