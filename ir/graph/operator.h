// What the graph and the lowering know of an operator. The rows themselves are in ir/operators.
#pragma once

#include "ir/graph/call.h"
#include "ir/graph/formula/formula.h"

#include <limits.h>

enum { OLDEST_OPSET = 7, NEWEST_OPSET = 29 };
enum { MANY_INPUTS = INT_MAX };

#define INPUT(number) (1u << (number))

// `terms` holds a term for each of the node's inputs, and for at least three: NO_TERM where one is
// left out. Returns the term of the result.
enum { NO_TERM = -1 };
typedef int FormulaRule(const Call *call, Formula *formula, const int *terms);

typedef struct Builder Builder;
typedef struct Lowering Lowering;

struct Operator {
    const char *name;
    int min_inputs, max_inputs;
    const char *attributes;   // "axis:int pads:ints alpha:float mode:string"; others are refused
    unsigned constant_inputs; // INPUT(n) for each that must be known at compile time
    unsigned unread_inputs;   // INPUT(n) for each of which only the shape or type matters
    bool needs_floats;        // in all inputs but the constant ones
    bool has_many_outputs;    // otherwise a node has one, and using an optional other is refused
    bool is_reshape;          // the output is the first input's elements in the same order

    // An operator may be defined by others instead, which this adds to the graph in its place
    // (ir/graph/builder.h). One that has the rules below too says for which nodes.
    Status (*expand)(Builder *builder, const Call *call);
    bool (*expands)(const Call *call);

    // Checks the node and sets its outputs' shapes. Their type starts as the first input's.
    Status (*infer)(const Call *call);

    // Fills the outputs, which are zeroed and not all empty.
    Status (*reference)(const Call *call);

    // Optional. The reference's time, in elements of a pointwise node, where that is not about the
    // size of its largest tensor. It counts against the limit on folding.
    double (*work)(const Call *call);

    // How it runs on the GPU: a pointwise operator has a formula, and any other adds its own steps.
    FormulaRule *formula;
    Status (*lower)(Lowering *lowering, const Call *call);
    Status (*place)(Lowering *lowering,
                    const Call *call); // optional: offers its inputs destinations
    bool takes_epilogue;               // its last step can apply the pointwise nodes that follow
    bool reads_halves;                 // it rounds its inputs to fp16
    unsigned wide_inputs;              // INPUT(n) for each that it leaves as it is all the same
    bool narrows;                      // its result fits fp16, however large its input
    bool reads_image;                  // and wants the first as NHWC
    bool reorders_axes;
    bool (*widens)(const Call *call); // optional: might the result leave the range of fp16?

    // Optional. Are the output's elements that input's, unchanged?
    bool (*moves)(const Call *call, int input);

    // Optional. Can `lower` take a first input that is stored as quantised bytes?
    bool (*takes_bytes)(const Call *call);

    // Optional. Above 0 where the output is one pixel, and `lower` can work it out again for each
    // pixel of the image that it is stored with; it is the terms in each value.
    int64_t (*repeatable_depth)(const Call *call);

    // Optional. Given that the output has the first input's shape and type, is it that input?
    bool (*is_identity)(const Call *call);
};

// Rows that end with one that has no name.
typedef struct {
    const char *title; // NULL for those that only Weft itself puts in a graph
    const Operator *rows;
} OperatorFamily;

const OperatorFamily *operator_families(int *out_count);

// NULL if there is none. The first finds only what a model may name.
const Operator *operator_find(const char *name);
const Operator *operator_find_any(const char *name);

// Whether the node is replaced by others, and the checks that its row asks for before that.
bool operator_expands(const Call *call);
MUST_CHECK Status operator_check(const Call *call);

bool operator_needs_constant(const Operator *op, int input);
bool operator_keeps_wide(const Operator *op, int input);

// Whether the operator looks at the elements of that input.
bool operator_reads(const Operator *op, int input);

bool operator_moves(const Call *call, int input);
bool only_the_first(const Call *call, int input); // the usual `moves`

// For a row whose `is_identity` or `widens` holds for every node.
bool always(const Call *call);

// The `work` of a row that reads only the elements that it puts out.
double output_elements(const Call *call);

// In a row's `work`, this many multiply-adds by BLAS count as one element.
enum { BLAS_TERMS_PER_ELEMENT = 64 };

// The row's `work`, or its default, for a node that has passed its shape rule.
double operator_work(const Call *call);

// The shape rule, for a node that has passed operator_check().
MUST_CHECK Status operator_infer(const Call *call);

// The reference, into outputs that the caller has allocated.
MUST_CHECK Status operator_run(const Call *call);
