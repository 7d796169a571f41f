#include "bench/studies/program/studies.h"

#include "compiler/cli/manifest/manifest.h"
#include "compiler/cli/session/session.h"
#include "compiler/pipeline.h"

#include <stdlib.h>

static void ignore(__attribute__((unused)) const char *message) {}

Status subject_load_as(Precision precision, const char *gpu, Words words, int first_model,
                       Arena *arena, Subject *out_subject) {
    TRY(gpu_load(gpu, arena, &out_subject->gpu));
    setenv("WEFT_VIRTUAL_TIMING", "1", true);
    choose_device(WEFT_DEVICE_VIRTUAL, gpu, arena);
    ModelSources models = {0};
    for (int i = first_model; i < words.count; i++)
        PUSH(arena, &models,
             (ModelSource){.name = words.items[i], .path = words.items[i], .precision = precision});
    ModelSummary *summaries;
    return compile_program(
        &(CompileOptions){models.items, models.count, .progress = ignore, .notice = ignore}, arena,
        &out_subject->program, &summaries);
}
