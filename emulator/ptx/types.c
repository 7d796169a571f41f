#include "emulator/ptx/types.h"

const TypeFacts type_facts[TYPE_COUNT] = {
    [TYPE_NONE] = {"", 0},          [TYPE_PRED] = {"pred", 1},    [TYPE_B8] = {"b8", 8},
    [TYPE_B16] = {"b16", 16},       [TYPE_B32] = {"b32", 32},     [TYPE_B64] = {"b64", 64},
    [TYPE_B128] = {"b128", 128},    [TYPE_U8] = {"u8", 8},        [TYPE_U16] = {"u16", 16},
    [TYPE_U32] = {"u32", 32},       [TYPE_U64] = {"u64", 64},     [TYPE_S8] = {"s8", 8},
    [TYPE_S16] = {"s16", 16},       [TYPE_S32] = {"s32", 32},     [TYPE_S64] = {"s64", 64},
    [TYPE_F16] = {"f16", 16},       [TYPE_F16X2] = {"f16x2", 32}, [TYPE_BF16] = {"bf16", 16},
    [TYPE_BF16X2] = {"bf16x2", 32}, [TYPE_TF32] = {"tf32", 32},   [TYPE_F32] = {"f32", 32},
    [TYPE_F64] = {"f64", 64},
};

const char *const space_names[SPACE_COUNT] = {"generic", "global", "const",
                                              "shared",  "local",  "param"};

Type type_named(Slice name) {
    for (int type = TYPE_PRED; type < TYPE_COUNT; type++)
        if (slice_is(name, type_facts[type].name))
            return (Type)type;
    return TYPE_NONE;
}

Space space_named(Slice name) {
    for (int space = SPACE_GLOBAL; space < SPACE_COUNT; space++)
        if (slice_is(name, space_names[space]))
            return (Space)space;
    if (slice_is_among(name, "param::entry param::func"))
        return SPACE_PARAM;
    return slice_is_among(name, "shared::cta shared::cluster") ? SPACE_SHARED : SPACE_GENERIC;
}

// FNV-1a.
uint64_t slice_hash(Slice slice) {
    uint64_t hash = 0xcbf29ce484222325;
    for (int i = 0; i < slice.length; i++)
        hash = (hash ^ (uint8_t)slice.start[i]) * 0x100000001b3;
    return hash;
}

bool slice_is_among(Slice word, const char *list) {
    while (*list) {
        Slice entry = {list, (int)strcspn(list, " ")}, compared = word;
        list += entry.length + (list[entry.length] == ' ');
        if (entry.length && entry.start[entry.length - 1] == '*' && word.length >= entry.length)
            compared.length = --entry.length;
        if (entry.length && slices_equal(entry, compared))
            return true;
    }
    return false;
}
