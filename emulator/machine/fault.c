// Words a fault: what happened, to which thread, and where in the code.
#include "emulator/machine/machine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void split_index(uint64_t index, const uint32_t shape[3], uint32_t out_coordinates[3]) {
    for (int axis = 0; axis < 3; axis++) {
        out_coordinates[axis] = (uint32_t)(index % shape[axis]);
        index /= shape[axis];
    }
}

static PRINTF_LIKE(2) void append(Description *description, const char *format, ...) {
    size_t length = strlen(description->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description->text + length, sizeof description->text - length, format, arguments);
    va_end(arguments);
}

static void append_source(Description *description, const Program *program, const char *lead,
                          SourceLine source) {
    FOR_EACH (SourceFile, file, program->files) {
        if (file->number != source.file || source.line == 0)
            continue;
        Slice name = file->path;
        for (int i = 0; i < file->path.length; i++)
            if (file->path.start[i] == '/')
                name = (Slice){file->path.start + i + 1, file->path.length - i - 1};
        append(description, ", %s%.*s:%d", lead, SHOWN(name), source.line);
    }
}

Description describe_thread(const Launch *launch, uint64_t block, int thread,
                            const Instruction *at) {
    const Program *program = launch->plan.program;
    const Origin *origin = &program->origins.items[at - program->code.items];
    uint32_t b[3], t[3];
    split_index(block, launch->plan.grid, b);
    split_index((uint64_t)thread, launch->plan.block, t);
    Description description = {""};
    append(&description, "block (%u,%u,%u)", b[0], b[1], b[2]);
    if (thread >= 0)
        append(&description, " thread (%u,%u,%u)", t[0], t[1], t[2]);
    append(&description, ", `%.100s` at PTX line %d", origin->spelling, origin->position.ptx_line);
    append_source(&description, program, "", origin->position.source);
    append_source(&description, program, "inlined at ", origin->position.inlined_at);
    return description;
}

// WEFT_VIRTUAL_LABELS is NAME@OFFSET,...: integers in static shared memory that say what a block
// was doing. Those that the kernel does not have are left out.
static void append_labels(Description *description, const Warp *warp) {
    const char *at = getenv("WEFT_VIRTUAL_LABELS"), *lead = "; the block is at";
    for (const char *sign; at && (sign = strchr(at, '@')); at = strchr(sign, ',')) {
        at += *at == ',';
        size_t offset = strtoul(sign + 1, NULL, 10),
               bytes = warp->launch->plan.program->static_shared_bytes;
        int32_t value;
        if (offset > bytes || bytes - offset < sizeof value)
            continue;
        memcpy(&value, warp->block->shared + offset, sizeof value);
        append(description, "%s %.*s %d", lead, (int)(sign - at), at, value);
        lead = ",";
    }
}

const Instruction *fault(const Warp *warp, const Instruction *at, uint64_t lane, CUresult error,
                         const char *format, ...) {
    Launch *launch = warp->launch;
    warp->block->yielding = true;
    if (atomic_exchange(&launch->stopped, true))
        return &path_ends;
    char what[DIAGNOSTIC_BYTES - sizeof(Description) - 200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    Description where = describe_thread(launch, warp->block->index, thread_of(warp, lane), at);
    append_labels(&where, warp);
    launch->fault->error = error;
    snprintf(launch->fault->diagnostic, DIAGNOSTIC_BYTES, "%s; in kernel %.120s, %s", what,
             launch->plan.program->name, where.text);
    return &path_ends;
}
