#include "bench/studies/program/studies.h"

#include "compiler/manifest/manifest.h"
#include "compiler/pipeline.h"
#include "compiler/session/session.h"
#include "search/technique.h"

#include <stdlib.h>
#include <string.h>

static void ignore(__attribute__((unused)) const char *message) {}

unsigned technique_bit(const char *name) {
    for (Technique technique = 0; technique < TECHNIQUE_COUNT; technique++)
        if (!strcmp(name, technique_name(technique)))
            return 1u << technique;
    return 0;
}

Status subject_load(const char *gpu, Words words, int first_model, Arena *arena,
                    Subject *out_subject) {
    TRY(gpu_load(gpu, arena, &out_subject->gpu));
    setenv("WEFT_VIRTUAL_TIMING", "1", true);
    choose_device(WEFT_DEVICE_VIRTUAL, gpu, arena);
    ModelSources models = {0};
    for (int i = first_model; i < words.count; i++)
        PUSH(arena, &models, (ModelSource){.name = words.items[i], .path = words.items[i]});
    ModelSummary *summaries;
    return compile_program(
        &(CompileOptions){models.items, models.count, .progress = ignore, .notice = ignore}, arena,
        &out_subject->program, &summaries);
}
