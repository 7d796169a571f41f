// What the readers of a manifest's parts share.
#pragma once

#include "compiler/cli/manifest/document.h"
#include "compiler/cli/manifest/manifest.h"

#define FAIL_AT(item, ...) known_failure(status_at(FAIL(__VA_ARGS__), "line %d", (item)->line))

typedef struct {
    Arena *arena;
    const char *folder;
    Manifest *manifest;
} Reader;

// `keys` has a space between each two.
MUST_CHECK Status check_keys(const Reader *reader, const Item *map, const char *what,
                             const char *keys);
MUST_CHECK Status read_text(const Item *item, const char *key, const char **out_text);

// Leaves `number` alone where the key is absent.
MUST_CHECK Status read_whole(const Item *map, const char *key, int64_t least, int64_t most,
                             int64_t *number);

// One value, or a list of them with `between` between each two.
MUST_CHECK Status read_joined(const Reader *reader, const Item *item, const char *key,
                              const char *between, Text *text);

// The keys of a pipeline: see pipeline.c. `sources` may be NULL.
#define FEED_KEYS "from delay fit"
#define RATE_KEYS "crops max_batch every"
MUST_CHECK Status read_sources(const Reader *reader, const Item *sources);
MUST_CHECK Status read_feeds(const Reader *reader, const Item *model);

// After the last model: finds what each name stands for, and puts every model after its feeders.
MUST_CHECK Status resolve_feeds(const Reader *reader, const Item *sources);

extern const char *const FIT_NAMES[FIT_COUNT];
