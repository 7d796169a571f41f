#include "gpus/gpu.h"

#include "support/core/array.h"
#include "support/core/text.h"
#include "support/embedded.h"
#include "support/files.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <yaml.h>

extern const EmbeddedFile gpu_descriptions[];

enum { FILE_LIMIT_BYTES = 64 << 10, TEXT_LIMIT_BYTES = 100 };

// Only Orins have this architecture, and they are sold with JetPack 6.
enum { ORIN_ARCHITECTURE = 87, JETPACK_6_DRIVER = 12060 };

enum { H100_FIRST_INSTRUCTION_KIB = 32, H100_INSTRUCTION_KIB = 128 };

typedef enum { FIELD_TEXT, FIELD_WHOLE, FIELD_REAL } FieldKind;

typedef struct {
    const char *key;
    size_t offset;
    FieldKind kind;
    double least, most;
    bool is_optional;
} Field;

#define FIELD(member, kind, least, most)                                                           \
    { #member, offsetof(Gpu, member), kind, least, most, false }
#define OPTIONAL_FIELD(member, kind, least, most)                                                  \
    { #member, offsetof(Gpu, member), kind, least, most, true }

// The ranges are wide: they catch a wrong unit, not an unusual GPU.
static const Field fields[] = {
    FIELD(name, FIELD_TEXT, 0, 0),
    FIELD(product, FIELD_TEXT, 0, 0),
    FIELD(architecture, FIELD_WHOLE, 75, 200),
    OPTIONAL_FIELD(driver_version, FIELD_WHOLE, 12000, 99990),
    FIELD(sm_count, FIELD_WHOLE, 1, 1024),
    FIELD(threads_per_sm, FIELD_WHOLE, 1024, 4096),
    FIELD(registers_per_sm, FIELD_WHOLE, 32768, 262144),
    FIELD(shared_bytes_per_sm, FIELD_WHOLE, 49152, 1048576),
    FIELD(shared_bytes_per_block, FIELD_WHOLE, 49152, 1048576),
    FIELD(shared_bytes_reserved, FIELD_WHOLE, 0, 16384),
    FIELD(l2_mib, FIELD_REAL, 0.25, 4096),
    FIELD(memory_gib, FIELD_REAL, 0.25, 1024),
    OPTIONAL_FIELD(first_instruction_cache_kib, FIELD_WHOLE, 2, 1024),
    OPTIONAL_FIELD(instruction_cache_kib, FIELD_WHOLE, 16, 16384),
    FIELD(clock_mhz, FIELD_REAL, 100, 10000),
    FIELD(mma_flop_per_sm_cycle, FIELD_REAL, 16, 65536),
    FIELD(l2_gb_per_s, FIELD_REAL, 20, 200000),
    FIELD(dram_gb_per_s, FIELD_REAL, 10, 100000),
    FIELD(l2_bytes_per_sm_cycle, FIELD_REAL, 1, 1024),
    FIELD(shared_latency_cycles, FIELD_REAL, 1, 1000),
    FIELD(mma_latency_cycles, FIELD_REAL, 1, 1000),
    FIELD(l2_latency_cycles, FIELD_REAL, 10, 10000),
    FIELD(l2_crossing_cycles, FIELD_REAL, 0, 10000),
    FIELD(dram_latency_cycles, FIELD_REAL, 10, 10000),
    FIELD(stream_step_us, FIELD_REAL, 0.01, 100),
    FIELD(graph_step_us, FIELD_REAL, 0.01, 100),
    FIELD(counter_step_us, FIELD_REAL, 0.01, 100),
    OPTIONAL_FIELD(wgmma_flop_per_sm_cycle, FIELD_REAL, 0, 1e6),
    OPTIONAL_FIELD(dependent_launch_us, FIELD_REAL, 0.01, 100),
};

typedef struct {
    yaml_parser_t parser;
    Arena *arena;
    int line_of_field[COUNT_OF(fields)]; // 0 until it is seen
} Reader;

typedef struct {
    yaml_event_type_t type;
    int line;
    const char *scalar;
} Event;

static Status next_event(Reader *reader, Event *out_event) {
    yaml_event_t event;
    if (!yaml_parser_parse(&reader->parser, &event))
        return FAIL("line %zu: not valid YAML: %s", reader->parser.problem_mark.line + 1,
                    reader->parser.problem ? reader->parser.problem : "out of memory");
    *out_event = (Event){event.type, (int)event.start_mark.line + 1, NULL};
    if (event.type == YAML_SCALAR_EVENT &&
        !memchr(event.data.scalar.value, 0, event.data.scalar.length))
        out_event->scalar = arena_printf(reader->arena, "%s", event.data.scalar.value);
    yaml_event_delete(&event);
    return OK;
}

static int find_field(const char *key) {
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (strcmp(fields[i].key, key) == 0)
            return i;
    return -1;
}

// How many characters two keys share at their start and their end.
static size_t likeness(const char *a, const char *b) {
    size_t a_length = strlen(a), b_length = strlen(b), start = 0, end = 0;
    size_t shorter = a_length < b_length ? a_length : b_length;
    while (start < shorter && strncasecmp(a + start, b + start, 1) == 0)
        start++;
    while (start + end < shorter && a[a_length - 1 - end] == b[b_length - 1 - end])
        end++;
    return start + end;
}

static Status unknown_key(const char *key, Arena *arena) {
    const char *nearest = fields[0].key;
    for (int i = 1; i < COUNT_OF(fields); i++)
        if (likeness(key, fields[i].key) > likeness(key, nearest))
            nearest = fields[i].key;
    if (2 * likeness(key, nearest) > strlen(key))
        return FAIL("unknown key %s; did you mean %s?", quoted(arena, key), nearest);
    return FAIL("unknown key %s; docs/gpus.md lists the keys", quoted(arena, key));
}

// The virtual GPU reads descriptions inside other people's programs, whose locale may write 1,5.
static bool parse_decimal(const char *text, double *out_value) {
    if (!text[0] || text[strspn(text, "0123456789+-.eE")])
        return false;
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0), before = uselocale(plain);
    char *end;
    *out_value = strtod(text, &end);
    uselocale(before);
    if (plain)
        freelocale(plain);
    return *end == '\0';
}

static Status store_text(const Field *field, const char *text, Arena *arena, void *out_member) {
    size_t length = strlen(text);
    if (length == 0 || length > TEXT_LIMIT_BYTES || strlen(quoted(arena, text)) != length + 2)
        return FAIL("%s must be one line of 1 to %d characters, without quotes or backslashes",
                    field->key, TEXT_LIMIT_BYTES);
    memcpy(out_member, &text, sizeof text);
    return OK;
}

static Status store_value(const Field *field, const char *text, Arena *arena, Gpu *gpu) {
    void *member = (char *)gpu + field->offset;
    if (field->kind == FIELD_TEXT)
        return store_text(field, text, arena, member);
    double value;
    bool whole = field->kind == FIELD_WHOLE;
    if (!parse_decimal(text, &value) || (whole && value != floor(value)) || value < field->least ||
        value > field->most)
        return FAIL("%s is %s; it must be a plain %snumber from %.10g to %.10g", field->key,
                    quoted(arena, text), whole ? "whole " : "", field->least, field->most);
    if (whole)
        *(int *)member = (int)value;
    else
        *(double *)member = value;
    return OK;
}

static Status store_entry(Reader *reader, Event key, Event value, Gpu *gpu) {
    int index = find_field(key.scalar);
    if (index < 0)
        return unknown_key(key.scalar, reader->arena);
    if (reader->line_of_field[index])
        return FAIL("%s was already given on line %d; keep one", key.scalar,
                    reader->line_of_field[index]);
    reader->line_of_field[index] = key.line;
    if (!value.scalar)
        return FAIL("%s must be a single value", key.scalar);
    return store_value(&fields[index], value.scalar, reader->arena, gpu);
}

static Status read_entries(Reader *reader, Gpu *gpu) {
    Event key = {0}, value = {0};
    do
        TRY(next_event(reader, &key));
    while (key.type == YAML_STREAM_START_EVENT || key.type == YAML_DOCUMENT_START_EVENT);
    if (key.type != YAML_MAPPING_START_EVENT)
        return FAIL("not a GPU description: expected lines like `sm_count: 132` (docs/gpus.md)");
    for (;;) {
        TRY(next_event(reader, &key));
        if (key.type == YAML_MAPPING_END_EVENT)
            break;
        if (!key.scalar)
            return FAIL("line %d: expected a key", key.line);
        TRY(next_event(reader, &value));
        TRY_AT(store_entry(reader, key, value, gpu), "line %d", key.line);
    }
    TRY(next_event(reader, &key)); // the end of the document
    TRY(next_event(reader, &key));
    if (key.type != YAML_STREAM_END_EVENT)
        return FAIL("line %d: a second document starts; describe one GPU per file", key.line);
    return OK;
}

static Status check_complete(const Reader *reader, const Gpu *gpu) {
    Text missing = text_new(reader->arena);
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (!reader->line_of_field[i] && !fields[i].is_optional)
            text_printf(&missing, "%s%s", missing.length ? ", " : "", fields[i].key);
    if (missing.length)
        return FAIL("missing %s; docs/gpus.md explains each key", missing.data);
    if (gpu->shared_bytes_per_block + gpu->shared_bytes_reserved > gpu->shared_bytes_per_sm)
        return FAIL("line %d: shared_bytes_per_block and shared_bytes_reserved add up to more than "
                    "shared_bytes_per_sm (%d)",
                    reader->line_of_field[find_field("shared_bytes_per_block")],
                    gpu->shared_bytes_per_sm);
    return OK;
}

static void fill_in_defaults(Gpu *gpu) {
    if (!gpu->driver_version && gpu->architecture == ORIN_ARCHITECTURE)
        gpu->driver_version = JETPACK_6_DRIVER;
    if (!gpu->first_instruction_cache_kib)
        gpu->first_instruction_cache_kib = H100_FIRST_INSTRUCTION_KIB;
    if (!gpu->instruction_cache_kib)
        gpu->instruction_cache_kib = H100_INSTRUCTION_KIB;
    if (gpu->wgmma_flop_per_sm_cycle < 0)
        gpu->wgmma_flop_per_sm_cycle = gpu->mma_flop_per_sm_cycle * 96 / 65; // as on the H100
    if (gpu->architecture != 90)
        gpu->wgmma_flop_per_sm_cycle = 0;
    if (gpu->dependent_launch_us == 0)
        gpu->dependent_launch_us = gpu->graph_step_us / 2; // as on the H100 and the B200
}

static Status parse_description(Bytes bytes, Arena *arena, Gpu *out_gpu) {
    Reader reader = {.arena = arena};
    if (!yaml_parser_initialize(&reader.parser))
        return FAIL("out of memory");
    yaml_parser_set_input_string(&reader.parser, bytes.data, bytes.size);
    *out_gpu = (Gpu){.wgmma_flop_per_sm_cycle = -1}; // 0 may be given
    Status status = read_entries(&reader, out_gpu);
    yaml_parser_delete(&reader.parser);
    fill_in_defaults(out_gpu);
    return failed(status) ? status : check_complete(&reader, out_gpu);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const Gpu *)a)->name, ((const Gpu *)b)->name);
}

Status gpu_load_built_in(Arena *arena, Gpu **out_gpus, int *out_count) {
    int count = 0;
    while (gpu_descriptions[count].name)
        count++;
    Gpu *gpus = NEW(arena, Gpu, count);
    for (int i = 0; i < count; i++) {
        const EmbeddedFile *file = &gpu_descriptions[i];
        Bytes bytes = {(const uint8_t *)file->text, strlen(file->text)};
        TRY_AT(parse_description(bytes, arena, &gpus[i]), "gpus/%s", file->name);
    }
    qsort(gpus, (size_t)count, sizeof *gpus, compare_names);
    *out_gpus = gpus;
    *out_count = count;
    return OK;
}

Status gpu_load(const char *name_or_path, Arena *arena, Gpu *out_gpu) {
    Gpu *gpus;
    int count;
    TRY(gpu_load_built_in(arena, &gpus, &count));
    Text known = text_new(arena);
    for (int i = 0; i < count; i++) {
        if (strcasecmp(gpus[i].name, name_or_path) == 0) {
            *out_gpu = gpus[i];
            return OK;
        }
        text_printf(&known, "%s%s", i ? ", " : "", gpus[i].name);
    }
    if (!strpbrk(name_or_path, "./") && access(name_or_path, F_OK) != 0)
        return FAIL("unknown GPU %s; choose one of %s, or give the path of a YAML description",
                    quoted(arena, name_or_path), known.data);
    Bytes bytes;
    TRY(file_read(name_or_path, FILE_LIMIT_BYTES, arena, &bytes));
    return status_at(parse_description(bytes, arena, out_gpu), "%s", name_or_path);
}
