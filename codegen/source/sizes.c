#include "codegen/source/sizes.h"

#include "support/core/array.h"

#include <string.h>

typedef struct {
    const char *name;
    size_t offset_bytes, bytes;
} Field;

#define FIELD(name)                                                                                \
    { #name, offsetof(StepLaunch, name), sizeof((StepLaunch *)0)->name }
#define ACCESS(name) FIELD(step.name.strides), FIELD(step.name.row_pitch)

// clang-format off
static const Field FIELDS[] = {
    ACCESS(input), ACCESS(weights), ACCESS(output), ACCESS(operands[0]), FIELD(step.operand_count),
    FIELD(step.extent), FIELD(step.by_extent), FIELD(step.stored_columns), FIELD(step.depth),
    FIELD(step.window), FIELD(step.by_taps_x), FIELD(step.channels), FIELD(step.by_channels),
    FIELD(step.tile_rows), FIELD(step.tile_vectors), FIELD(step.by_tile_vectors), FIELD(grid),
    FIELD(step.splits), FIELD(step.split_depth), FIELD(step.partials.row_pitch),
    FIELD(step.staged_planes), FIELD(step.staged_pitch), FIELD(step.stages),
    FIELD(step.patch_chunks), FIELD(step.by_patch_chunks), FIELD(step.pixels),
};
// clang-format on

void emit_sizes(Text *text, const StepLaunch *launch) {
    for (const Field *field = FIELDS; field < FIELDS + COUNT_OF(FIELDS); field++) {
        text_printf(text, "        set_words(%s", field->name);
        for (size_t at = 0; at < field->bytes; at += sizeof(int)) {
            int word;
            memcpy(&word, (const char *)launch + field->offset_bytes + at, sizeof word);
            text_printf(text, ", %d", word);
        }
        text_printf(text, ");\n");
    }
}
