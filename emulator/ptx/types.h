// PTX's fundamental types and state spaces, and the slices of source text that name things.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *start;
    int length;
} Slice;

// For "%.*s". Long enough to recognise a name, short enough for a message.
#define SHOWN(slice) ((slice).length < 120 ? (slice).length : 120), (slice).start

static inline bool slices_equal(Slice a, Slice b) {
    return a.length == b.length && memcmp(a.start, b.start, (size_t)a.length) == 0;
}

static inline bool slice_is(Slice slice, const char *text) {
    return slices_equal(slice, (Slice){text, (int)strlen(text)});
}

uint64_t slice_hash(Slice slice);

// Whether `word` is in a list separated by spaces. An entry that ends in * matches a prefix.
bool slice_is_among(Slice word, const char *list);

typedef enum __attribute__((packed)) {
    TYPE_NONE,
    TYPE_PRED,
    TYPE_B8,
    TYPE_B16,
    TYPE_B32,
    TYPE_B64,
    TYPE_B128,
    TYPE_U8,
    TYPE_U16,
    TYPE_U32,
    TYPE_U64,
    TYPE_S8,
    TYPE_S16,
    TYPE_S32,
    TYPE_S64,
    TYPE_F16,
    TYPE_F16X2,
    TYPE_BF16,
    TYPE_BF16X2,
    TYPE_TF32,
    TYPE_F32,
    TYPE_F64,
    TYPE_COUNT
} Type;

typedef struct {
    const char *name;
    int bits;
} TypeFacts;

extern const TypeFacts type_facts[TYPE_COUNT];

Type type_named(Slice name); // without the dot; TYPE_NONE if unknown

static inline int type_bits(Type type) {
    return type_facts[type].bits;
}

static inline bool type_is_signed(Type type) {
    return type >= TYPE_S8 && type <= TYPE_S64;
}

static inline bool type_is_float(Type type) {
    return type >= TYPE_F16;
}

// The type of one half of a packed pair; any other type is its own element.
static inline Type type_element(Type type) {
    return type == TYPE_F16X2 ? TYPE_F16 : type == TYPE_BF16X2 ? TYPE_BF16 : type;
}

// The low bits of `raw` that the type has, extended to 64 by its sign or by zeros.
static inline uint64_t type_extend(Type type, uint64_t raw) {
    int spare = (64 - type_bits(type)) & 63;
    return type_is_signed(type) ? (uint64_t)((int64_t)(raw << spare) >> spare)
                                : raw << spare >> spare;
}

typedef enum __attribute__((packed)) {
    SPACE_GENERIC,
    SPACE_GLOBAL,
    SPACE_CONST,
    SPACE_SHARED,
    SPACE_LOCAL,
    SPACE_PARAM,
    SPACE_COUNT
} Space;

extern const char *const space_names[SPACE_COUNT];

Space space_named(Slice name); // SPACE_GENERIC if unknown

static inline bool type_is_byte(Type type) {
    return type == TYPE_S8 || type == TYPE_U8;
}
