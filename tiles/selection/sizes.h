// What the host and the device must agree on.
#pragma once

enum { RANK_BUCKETS = 256 };

// A suppression sorts this many candidates in shared memory, each with its key, box and place.
enum { SORTED_CANDIDATES = 1024, CANDIDATES_BYTES = 28 * SORTED_CANDIDATES + 144 };

enum { CORNER_STRIDE }; // in a suppression's parameters, in bytes
