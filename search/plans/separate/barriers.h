// The two searches of Yu et al. (ICCAD 2021), for where each model meets each barrier.
#pragma once

#include "search/plans/separate/streams.h"

// No barrier at all is a solution too.
Streams place_barriers(const Streams *streams, const SearchSpace *space, const Solution *solution,
                       double effort, Random *random);
