#include "tiles/sources.h"

#include "support/numbers.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const EmbeddedFile *find_file(const EmbeddedFile *table, const char *path) {
    for (; table && table->name; table++)
        if (!strcmp(table->name, path))
            return table;
    return NULL;
}

void add_source(const char *path, const EmbeddedFile *more, Arena *arena, DeviceFiles *files) {
    static const char include[] = "\n#include \"";
    const EmbeddedFile *file = find_file(more, path);
    file = file ? file : find_file(tile_sources, path);
    if (!file)
        abort(); // tiles/CMakeLists.txt says which files device code may include
    for (int i = 0; i < files->count; i++)
        if (files->items[i] == file)
            return;
    for (const char *at = file->text; (at = strstr(at, include));) {
        at += strlen(include);
        add_source(arena_printf(arena, "%.*s", (int)strcspn(at, "\""), at), more, arena, files);
    }
    PUSH(arena, files, file);
}

void add_method_source(const TileMethod *method, bool uses_wgmma, Arena *arena,
                       DeviceFiles *files) {
    add_source("tiles/parts/device/task.cuh", NULL, arena, files);
    add_source(
        arena_printf(arena, "tiles/%s/%s.cuh", method->name, uses_wgmma ? "wgmma" : "kernel"), NULL,
        arena, files);
}

static size_t comment_length(const char *at) {
    if (!strncmp(at, "//", 2))
        return strcspn(at, "\n");
    const char *end = strncmp(at, "/*", 2) ? NULL : strstr(at + 2, "*/");
    return end ? (size_t)(end + 2 - at) : 0;
}

static size_t token_length(const char *at) {
    size_t length = 1;
    if (*at == '"') {
        while (at[length] && at[length] != '"')
            length += at[length] == '\\' && at[length + 1] ? 2 : 1;
        return length + (at[length] != '\0');
    }
    while ((isalnum((unsigned char)*at) || *at == '_') &&
           (isalnum((unsigned char)at[length]) || at[length] == '_'))
        length++;
    return length;
}

uint64_t hash_code(uint64_t hash, const char *code) {
    while (*code) {
        size_t skipped = isspace((unsigned char)*code) || *code == '\\' ? 1 : comment_length(code);
        size_t length = skipped ? skipped : token_length(code);
        if (!skipped)
            hash = hash_bytes(hash_bytes(hash, code, length), " ", 1);
        code += length;
    }
    return hash;
}

const char *method_code_version(const TileMethod *method, Arena *arena) {
    DeviceFiles files = {0};
    add_method_source(method, method->parts & HAS_WGMMA, arena, &files);
    uint64_t hash = HASH_START;
    for (int i = 0; i < files.count; i++)
        hash = hash_code(hash, files.items[i]->text);
    return arena_printf(arena, "%s %016" PRIx64, method->name, hash);
}
