// MaxPool's indices, and MaxUnpool, which puts values back at them.
#pragma once

#include "ir/graph/builder.h"

MUST_CHECK Status expand_pooling_with_indices(Builder *b, const Call *call);
