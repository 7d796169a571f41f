// Parts of non-maximum suppression, for the operators that are made of it.
#pragma once

#include "ir/graph/builder.h"

int corners_from_centres(Builder *b, int boxes); // [batch, box, 4]

typedef struct {
    int places; // [batch, class, count]: the boxes that each class keeps, the best first, then -1
    int counts; // [batch, class, 1]
} Kept;

Kept build_suppress(Builder *b, int boxes, int scores, int64_t count, float overlap_limit,
                    float score_limit);
