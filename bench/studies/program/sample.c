// The starting model's data: schedules that favour whatever has not run yet, on the virtual GPU.
#include "bench/studies/program/studies.h"

#include "compiler/cli/tuning/profile.h"
#include "search/learning/starting_model.h"
#include "support/terminal/console.h"

#include <string.h>

typedef struct {
    Subject subject;
    RecordFile file;
} Sampler;

static Status measure(void *context, const Schedule *schedule, Arena *arena,
                      Timeline *out_timeline) {
    const Sampler *sampler = context;
    return profile_schedule(&sampler->subject.program, schedule, &sampler->subject.gpu,
                            WEFT_DEVICE_VIRTUAL, arena, out_timeline);
}

static Status keep(void *context, __attribute__((unused)) int trial, Records records,
                   double total_us, __attribute__((unused)) double best_us) {
    const Sampler *sampler = context;
    say_progress("%s: %.1f us (simulated)", sampler->file.gpu, total_us);
    return records_add(sampler->file, records);
}

Status sample_schedules(Words words, Arena *arena) {
    Sampler sampler;
    int64_t runs;
    if (!parse_number(words.items[2], &runs) || runs < 1 || runs > 1000)
        return FAIL("give 1 to 1000 runs");
    TRY(subject_load(words.items[1], words, 3, arena, &sampler.subject));
    sampler.file = (RecordFile){words.items[0], sampler.subject.gpu.name};
    SearchOptions options = {.exploration = 2, .haste = 50};
    TRY(records_load(sampler.file, arena, &options.records));
    // The runs alternate between the fused kernel and separate ones. Every other pair has no
    // groups, which would otherwise hide the steps that they replace.
    for (int64_t run = 0; run < runs; run++) {
        Schedule best;
        options.seed = (uint64_t)options.records.count + (uint64_t)sampler.subject.gpu.sm_count;
        options.without = run % 4 < 2 ? 0 : BIT(TECHNIQUE_GROUPS);
        TRY(search_with_trials(&sampler.subject.program, &sampler.subject.gpu, &options,
                               (Trials){1, measure, keep, &sampler, .are_separate = run % 2}, arena,
                               &best));
    }
    return OK;
}

Status fit_starting_model(Words words, Arena *arena) {
    RecordCounts counts;
    Records records = {0};
    TRY(records_count(words.items[0], arena, &counts));
    FOR_EACH (RecordCount, count, counts)
        if (count == counts.items || strcmp(count->gpu, count[-1].gpu) != 0)
            TRY(records_load((RecordFile){words.items[0], count->gpu}, arena, &records));
    Bytes json;
    TRY(starting_model_fit(records, arena, &json));
    say_progress("fitted to %d records", records.count);
    return file_write(words.items[1], json.data, json.size);
}
