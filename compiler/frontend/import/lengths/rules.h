// What the rules for each operator share. A rule changes the node's inputs so that it can be added
// as any other is, and says which length its outputs get.
#pragma once

#include "compiler/frontend/import/lengths/lengths.h"
#include "ir/graph/builder.h"
#include "ir/graph/layout/view.h"

typedef struct {
    Lengths *lengths;
    Node *node;
    Builder *b;
    Length result;
} Site;

Dynamic dynamic_of(const Lengths *lengths, int tensor);
Dynamic *dynamic_for(Lengths *lengths, int tensor); // to change; valid until the next call

static inline int input_at(const Site *site, int input) {
    return input < site->node->inputs.count ? site->node->inputs.items[input] : NO_TENSOR;
}

static inline Length length_at(const Site *site, int input) {
    return dynamic_of(site->lengths, input_at(site, input)).length;
}

// Each is false where the node would mix in the padding, or needs what only a run can tell.
typedef bool Rule(Site *site);
Rule *rule_for_shapes(const Node *node);   // NULL for an operator that it does not know
Rule *rule_for_elements(const Node *node); // likewise

// Which rows of the tensor are real, as truth values that broadcast to it.
int real_rows(Builder *b, int tensor, Length length);
void fill_padding(Site *site, int input, double value); // an infinity stands for an integer's end

// The tensor with that scalar in its padding.
int fill_at_source(Site *site, int tensor, int filler);

// Cuts an input down to so many rows, which is how many a valid run has.
void narrow_input(Site *site, int input, int64_t rows);

int widen_axis(Builder *b, int tensor, int axis, int64_t room); // with zeros at its end

// The node becomes an Identity of that tensor.
void replace_node(Site *site, int tensor);

// The bounds of a constant are itself.
Bounds bounds_of(const Lengths *lengths, int tensor);

// For a node that has been added. An output that can have only one value becomes that constant.
void follow_bounds(Site *site);
void set_bounds(Lengths *lengths, int tensor, int low, int high);

// Before the rule: a suppression, or a gather of what it chose, reads the rows where they lay.
// Returns the mask if it is a suppression, whose result pack_choices() must then renumber.
int read_unpacked(Site *site);
int pack_choices(Site *site, int choices, int mask);

// After the node has been added.
void follow_unpacked(Site *site, const Node *given);
