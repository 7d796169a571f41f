#include "compiler/cli/deploy/interface.h"

#include "runtime/bundle.h"
#include "support/core/array.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

enum { LONGEST_WORD_BYTES = 80 };

typedef ARRAY(const char *) Identifiers;

// A user's name only ever appears as a word after a prefix of ours, or quoted in a comment.
typedef struct {
    Arena *arena;
    const WeftBundle *bundle;
    const char *name, *loud_name;
    Identifiers models, tensors;
} Interface;

static const char *upper(Arena *arena, const char *word) {
    char *loud = arena_printf(arena, "%s", word);
    for (char *at = loud; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return loud;
}

// Letters and digits with single underscores between, and unlike any other of `taken`.
static void add_identifier(Arena *arena, Identifiers *taken, const char *raw) {
    Text word = text_new(arena);
    for (const char *at = raw; *at && word.length < LONGEST_WORD_BYTES; at++)
        if (isalnum((unsigned char)*at))
            text_printf(&word, "%s%c", word.length && !isalnum((unsigned char)at[-1]) ? "_" : "",
                        *at);
    const char *stem = word.length ? word.data : "unnamed", *candidate = stem;
    for (int i = 0, number = 1; i < taken->count; i++) {
        if (!strcasecmp(taken->items[i], candidate)) {
            candidate = arena_printf(arena, "%s_%d", stem, ++number);
            i = -1;
        }
    }
    PUSH(arena, taken, candidate);
}

// What C has no type for comes as its bits.
static const char *c_type(Arena *arena, WeftType type) {
    const char *name = weft_type_name(type);
    if (type == WEFT_FLOAT32 || type == WEFT_FLOAT64)
        return type == WEFT_FLOAT32 ? "float" : "double";
    if (type == WEFT_BOOL)
        return "bool";
    return arena_printf(arena, "%sint%zu_t", *name == 'i' ? "" : "u", 8 * weft_type_bytes(type));
}

static const char *variable(const Interface *it, int tensor) {
    return arena_printf(it->arena, "%s_%s", it->bundle->tensors[tensor].is_output ? "out" : "in",
                        it->tensors.items[tensor]);
}

static const char *pointee(const Interface *it, int tensor) {
    const WeftTensor *facts = &it->bundle->tensors[tensor];
    return arena_printf(it->arena, "%s%s", facts->is_output ? "" : "const ",
                        c_type(it->arena, facts->type));
}

static const char *constant(const Interface *it, const char *kind, const char *word) {
    return arena_printf(it->arena, "%s_%s_%s", it->loud_name, kind, upper(it->arena, word));
}

static void print_constants(const Interface *it, int index, Text *text) {
    const WeftTensor *tensor = &it->bundle->tensors[index];
    const char *word = it->tensors.items[index];
    text_printf(text, "\n// %s %s, %s\n#define %s %d\n#define %s %zu\n#define %s %d\n",
                tensor->is_output   ? "Output"
                : tensor->is_source ? "Source"
                                    : "Input",
                quoted(it->arena, tensor->name), weft_type_name(tensor->type),
                constant(it, "TENSOR", word), index, constant(it, "COUNT", word),
                tensor->bytes / weft_type_bytes(tensor->type), constant(it, "RANK", word),
                tensor->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        text_printf(text, "%s%" PRId64 "%s",
                    axis ? ", "
                         : arena_printf(it->arena, "#define %s {", constant(it, "SHAPE", word)),
                    tensor->dims[axis], axis + 1 < tensor->rank ? "" : "}\n");
}

// A model's function takes its own tensors, and the inputs of all the models that it needs.
static bool is_parameter(const Interface *it, int model, int index) {
    const WeftTensor *tensor = &it->bundle->tensors[index];
    return tensor->is_output ? tensor->model == model
                             : tensor->models & weft_bundle_model(it->bundle, model)->needs;
}

static void print_role(const Interface *it, int model, Text *text) {
    const WeftModel *facts = weft_bundle_model(it->bundle, model);
    const char *word = it->models.items[model];
    if (facts->max_batch || facts->every > 1 || facts->source >= 0)
        text_printf(text, "#define %s %d\n", constant(it, "INDEX", word), model);
    if (facts->max_batch)
        text_printf(text, "#define %s %d\n", constant(it, "MAX_BATCH", word), facts->max_batch);
    if (facts->every > 1)
        text_printf(text, "#define %s %d\n", constant(it, "EVERY", word), facts->every);
    if (facts->source >= 0)
        text_printf(
            text,
            "\n// From a point of its picture to the frame\n"
            "#define %s(x) ((x) * %#.9gf + %#.9gf)\n#define %s(y) ((y) * %#.9gf + %#.9gf)\n",
            constant(it, "FRAME_X", word), facts->scale_x, facts->offset_x,
            constant(it, "FRAME_Y", word), facts->scale_y, facts->offset_y);
}

static void print_signature(const Interface *it, int model, Text *text) {
    text_printf(text, "\nbool %s_run_%s(\n    WeftInstance *instance,\n", it->name,
                it->models.items[model]);
    for (int i = 0; i < it->tensors.count; i++) {
        if (!is_parameter(it, model, i))
            continue;
        text_printf(text, "    %s %s[%s],\n", pointee(it, i), variable(it, i),
                    it->bundle->tensors[i].bytes && !it->bundle->tensors[i].has_batch
                        ? constant(it, "COUNT", it->tensors.items[i])
                        : "");
    }
    text_printf(text, "    WeftError *error)");
}

static void print_header(const Interface *it, Text *text) {
    text_printf(
        text,
        "// Generated by Weft " WEFT_VERSION
        ". Link with lib%s.a or lib%s.so; weft.h has the rest of the interface.\n"
        "//\n"
        "// The functions that run take host memory, and return when the outputs are there. A "
        "tensor that\n"
        "// is passed loses any earlier binding, and one that is NULL keeps it.\n"
        "#ifndef WEFT_BUNDLE_%s_H\n#define WEFT_BUNDLE_%s_H\n\n#include \"weft.h\"\n\n"
        "#ifdef __cplusplus\nextern \"C\" {\n#endif\n#pragma GCC visibility push(default)\n\n"
        "// `device` is a CUDA ordinal or WEFT_DEVICE_DEFAULT. End with weft_instance_destroy().\n"
        "bool %s_create(int device, WeftInstance **instance, WeftError *error);\n",
        it->name, it->name, it->name, it->name, it->name);
    for (int i = 0; i < it->tensors.count; i++)
        if (it->bundle->tensors[i].is_source)
            print_constants(it, i, text);
    for (int model = 0; model < it->models.count; model++) {
        text_printf(text, "\n// ---- Model %s\n\n#define %s WEFT_MODEL(%d)\n",
                    quoted(it->arena, weft_bundle_model_name(it->bundle, model)),
                    constant(it, "MODEL", it->models.items[model]), model);
        print_role(it, model, text);
        for (int i = 0; i < it->tensors.count; i++)
            if (it->bundle->tensors[i].model == model && !it->bundle->tensors[i].is_source)
                print_constants(it, i, text);
        print_signature(it, model, text);
        text_printf(text, ";\n");
    }
    text_printf(text, "\n// ---- All models, in one launch\n\ntypedef struct {\n");
    for (int i = 0; i < it->tensors.count; i++)
        text_printf(text, "    %s *%s;\n", pointee(it, i), variable(it, i));
    text_printf(text,
                "} %s_tensors;\n\nbool %s_run(WeftInstance *instance, const %s_tensors *tensors, "
                "WeftError *error);\n\n"
                "#pragma GCC visibility pop\n#ifdef __cplusplus\n}\n#endif\n#endif\n",
                it->name, it->name, it->name);
}

static void print_call(const Interface *it, int model, Text *text) {
    text_printf(text, " {\n    const void *data[%d] = {NULL};\n", it->tensors.count);
    for (int i = 0; i < it->tensors.count; i++)
        if (model < 0 || is_parameter(it, model, i))
            text_printf(text, "    data[%d] = %s%s;\n", i, model < 0 ? "tensors->" : "",
                        variable(it, i));
    text_printf(text, "    return run(instance, %s, data, error);\n}\n",
                model < 0 ? "WEFT_ALL_MODELS" : constant(it, "MODEL", it->models.items[model]));
}

// The checksum makes this file change whenever the bundle does, which build systems can see.
static void print_source(const Interface *it, Text *text) {
    const char *name = it->name;
    text_printf(text,
                "// Generated by Weft " WEFT_VERSION
                ". Compile it in this folder, or define WEFT_BUNDLE_FILE as the bundle's path.\n"
                "#include \"%s.h\"\n\n#ifndef WEFT_BUNDLE_FILE\n#define WEFT_BUNDLE_FILE "
                "\"bundle.weft\"\n#endif\n\n"
                "__asm__(\".pushsection .rodata.weft, \\\"a\\\"\\n.balign 256\\n\"\n"
                "        \".globl %s_bytes\\n.hidden %s_bytes\\n%s_bytes:\\n\"\n"
                "        \".incbin \\\"\" WEFT_BUNDLE_FILE \"\\\"\\n.popsection\");\n"
                "extern const char %s_bytes[] __attribute__((visibility(\"hidden\")));\n\n"
                "bool %s_create(int device, WeftInstance **instance, WeftError *error) {\n"
                "    WeftBundle *bundle = NULL;\n    *instance = NULL;\n"
                "    bool is_made = weft_bundle_open_memory(%s_bytes, %zu, &bundle, error) &&\n"
                "                   weft_instance_create(bundle, device, instance, error);\n"
                "    weft_bundle_close(bundle);\n    return is_made;\n}\n\n"
                "static bool run(WeftInstance *instance, uint64_t models, const void **data, "
                "WeftError *error) {\n"
                "    return weft_run_with(instance, models, UINT64_C(%#" PRIx64
                "), data, error);\n}\n",
                name, name, name, name, name, name, name, it->bundle->file_bytes,
                weft_bundle_checksum(it->bundle));
    for (int model = 0; model < it->models.count; model++) {
        print_signature(it, model, text);
        print_call(it, model, text);
    }
    text_printf(
        text, "\nbool %s_run(WeftInstance *instance, const %s_tensors *tensors, WeftError *error)",
        name, name);
    print_call(it, -1, text);
}

void interface_write(const WeftBundle *bundle, const char *name, Text *header, Text *source) {
    Arena *arena = header->arena;
    Interface it = {
        arena, bundle, name, upper(arena, name),
        .models = {NEW(arena, const char *, WEFT_MAX_MODELS), .capacity = WEFT_MAX_MODELS}};
    for (int model = 0; model < weft_bundle_model_count(bundle); model++)
        add_identifier(arena, &it.models, weft_bundle_model_name(bundle, model));
    for (int i = 0; i < weft_bundle_tensor_count(bundle); i++) {
        const WeftTensor *tensor = &bundle->tensors[i];
        add_identifier(
            arena, &it.tensors,
            tensor->is_source
                ? tensor->name
                : arena_printf(arena, "%s_%s", it.models.items[tensor->model], tensor->name));
    }
    print_header(&it, header);
    print_source(&it, source);
}
