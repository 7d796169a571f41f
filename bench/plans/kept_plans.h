// The plans of separate kernels, which take long to search, and so can be kept in a folder.
#pragma once

#include "bench/row.h"
#include "search/plans/separate/plans.h"

// Reads them from the workload's `plans_folder`, or else searches, and writes them there.
MUST_CHECK Status find_separate_plans(const Workload *workload, SeparatePlans *out_plans);
