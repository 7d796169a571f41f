// Writes the file that runtime/format.h describes.
#include "codegen/codegen.h"
#include "codegen/launches.h"
#include "codegen/pipeline_records.h"
#include "codegen/source/step_kernels.h"
#include "codegen/tables/tables.h"
#include "runtime/format.h"
#include "support/numbers.h"

typedef struct {
    uint64_t offset;
    Bytes bytes;
} Piece;

// Pieces are placed first and copied once, when the file's size is known.
typedef struct {
    Arena *arena;
    ARRAY(Piece) pieces;
    uint64_t end;
    Text strings;
    const BundleRegion *first_regions;
} Writer;

static BundleSection reserve(Writer *writer, uint64_t bytes) {
    BundleSection section = {writer->end, bytes};
    writer->end += (uint64_t)round_up((int64_t)bytes, BUNDLE_ALIGNMENT);
    return section;
}

static BundleSection add_section(Writer *writer, const void *data, size_t bytes) {
    if (bytes)
        PUSH(writer->arena, &writer->pieces, (Piece){writer->end, {data, bytes}});
    return reserve(writer, bytes);
}

static uint32_t add_name(Writer *writer, const char *name) {
    uint32_t offset = (uint32_t)writer->strings.length;
    text_append(&writer->strings, name, strlen(name) + 1);
    return offset;
}

static BundleRegion add_table(Writer *writer, Bytes table) {
    return (BundleRegion){table.size, add_section(writer, table.data, table.size)};
}

// Weights do not depend on the schedule, so the first target's serve the others.
static void add_weights(Writer *writer, const Layout *layout, BundleRegion *regions) {
    for (int i = 0; i < layout->program->buffers.count; i++) {
        const Buffer *buffer = &layout->program->buffers.items[i];
        if (buffer->kind != BUFFER_CONSTANT)
            continue;
        int region = layout->locations[i].region;
        BundleRegion *weights = &regions[region];
        if (writer->first_regions) {
            *weights = writer->first_regions[region];
            continue;
        }
        if (!weights->contents.bytes)
            weights->contents = reserve(writer, weights->bytes);
        PUSH(writer->arena, &writer->pieces,
             (Piece){weights->contents.offset + (uint64_t)layout->locations[i].offset_bytes,
                     {buffer->data, (size_t)buffer_bytes(buffer)}});
    }
    writer->first_regions = writer->first_regions ? writer->first_regions : regions;
}

static void add_tables(Writer *writer, const Layout *layout, BundleRegion *regions) {
    Tables tables = tables_of(layout, writer->arena);
    regions[REGION_TASKS] = add_table(writer, tables.tasks);
    regions[REGION_STEPS] = add_table(writer, tables.steps);
    regions[REGION_WAITS] = add_table(writer, tables.waits);
}

#define ADD_ARRAY(writer, array)                                                                   \
    add_section(writer, (array).items, (size_t)(array).count * sizeof *(array).items)

static const char **kernel_names(const Program *program, const Target *target, Arena *arena) {
    if (target->kernel_names)
        return target->kernel_names;
    const char **names = NEW(arena, const char *, program->steps.count);
    step_kernels_source(program, schedule_step_choices(program, &target->schedule, arena),
                        program->steps.count, false, arena, names);
    return names;
}

static void add_launches(Writer *writer, const Layout *layout, const Target *target,
                         BundleTarget *record) {
    Launches all = launches_of(layout, writer->arena);
    const char **names = kernel_names(layout->program, target, writer->arena);
    for (int i = 0; i < all.steps.count; i++)
        all.launches.items[i].kernel_name = add_name(writer, names[all.steps.items[i]]);
    record->flags = TARGET_IS_SEPARATE |
                    (target->schedule.plan == PLAN_SEQUENTIAL ? TARGET_HAS_ONE_STREAM : 0) |
                    (target->schedule.plan == PLAN_BRANCHES ? TARGET_HAS_NO_STREAMS : 0) |
                    (target->schedule.starts_early ? TARGET_STARTS_EARLY : 0);
    record->launches = ADD_ARRAY(writer, all.launches);
    record->arguments = ADD_ARRAY(writer, all.arguments);
    record->patches = ADD_ARRAY(writer, all.patches);
    record->barriers = ADD_ARRAY(writer, all.barriers);
}

static void add_regions(Writer *writer, const Layout *layout, const Target *target,
                        BundleTarget *record) {
    BundleRegion *regions = NEW(writer->arena, BundleRegion, layout->region_bytes.count);
    for (int i = 0; i < layout->region_bytes.count; i++)
        regions[i].bytes = (uint64_t)layout->region_bytes.items[i];
    if (is_separate(layout->schedule))
        add_launches(writer, layout, target, record);
    else
        add_tables(writer, layout, regions);
    if (target->kernel.records_timeline)
        regions[REGION_CONTROL].bytes += (size_t)layout->schedule->order.count * sizeof(TaskTimes);
    add_weights(writer, layout, regions);
    record->regions =
        add_section(writer, regions, (size_t)layout->region_bytes.count * sizeof *regions);
}

static BundleTarget add_target(Writer *writer, const Layout *layout, const Target *target) {
    const Schedule *schedule = &target->schedule;
    BundleTarget record = {
        .gpu_name = add_name(writer, target->gpu->name),
        .architecture = (uint32_t)target->gpu->architecture,
        .sm_count = (uint32_t)target->gpu->sm_count,
        .cuda_version = (uint32_t)target->kernel.cuda_version,
        .threads_per_block = (uint32_t)kernel_threads(schedule->shape),
        .blocks_per_sm = (uint32_t)schedule->shape.blocks_per_sm,
        .most_blocks = (uint32_t)(schedule->most_sms * schedule->shape.blocks_per_sm),
        .shared_bytes = (uint32_t)schedule_shared_bytes(layout->program, schedule),
        .task_count = (uint32_t)schedule->order.count};
    record.fatbin = add_section(writer, target->kernel.fatbin.data, target->kernel.fatbin.size);
    add_regions(writer, layout, target, &record);
    return record;
}

static BundleTensor tensor_record(Writer *writer, const Layout *layout, const Port *port) {
    const Buffer *buffer = &layout->program->buffers.items[port->buffer];
    BundleTensor tensor = {.name = add_name(writer, port->source ? port->source : buffer->name),
                           .model = (uint32_t)buffer->model,
                           .region = (uint32_t)layout->locations[port->buffer].region,
                           .is_output = buffer->kind == BUFFER_OUTPUT,
                           .type = port->type,
                           .rank = (uint32_t)port->shape.rank};
    memcpy(tensor.dims, port->shape.dims, (size_t)port->shape.rank * sizeof *tensor.dims);
    return tensor;
}

static void add_records(Writer *writer, const Layout *layout, BundleHeader *header) {
    ARRAY(BundleModel) models = {0};
    ARRAY(BundleTensor) tensors = {0};
    ARRAY(BundleStep) steps = {0};
    PipelineRecords pipeline = pipeline_records(layout, writer->arena);
    FOR_EACH (Model, model, layout->program->models)
        PUSH(writer->arena, &models, (BundleModel){add_name(writer, model->name)});
    for (int i = 0; i < pipeline.tensors.count; i++)
        PUSH(writer->arena, &tensors, tensor_record(writer, layout, pipeline.tensors.items[i]));
    FOR_EACH (Step, step, layout->program->steps)
        PUSH(writer->arena, &steps,
             (BundleStep){add_name(writer, step->name), (uint32_t)step->model});
    header->models = ADD_ARRAY(writer, models);
    header->tensors = ADD_ARRAY(writer, tensors);
    header->steps = ADD_ARRAY(writer, steps);
    header->roles = ADD_ARRAY(writer, pipeline.roles);
    header->uses = ADD_ARRAY(writer, pipeline.uses);
    header->delays = ADD_ARRAY(writer, pipeline.delays);
}

Bytes codegen_bundle_of(const Program *program, const Target *targets, int target_count,
                        Arena *arena) {
    Writer writer = {arena, .strings = text_new(arena)};
    BundleHeader header = {.seal.version = BUNDLE_VERSION};
    memcpy(header.seal.magic, BUNDLE_MAGIC, sizeof header.seal.magic);
    add_section(&writer, &header, sizeof header);
    BundleTarget *records = NEW(arena, BundleTarget, target_count);
    for (int i = 0; i < target_count; i++) {
        Layout layout = layout_of(program, &targets[i].schedule, arena);
        records[i] = add_target(&writer, &layout, &targets[i]);
        if (i == 0)
            add_records(&writer, &layout, &header);
    }
    header.targets = add_section(&writer, records, (size_t)target_count * sizeof *records);
    header.strings = add_section(&writer, writer.strings.data, writer.strings.length);
    header.seal.file_bytes = writer.end;

    uint8_t *file = NEW(arena, uint8_t, writer.end);
    FOR_EACH (Piece, piece, writer.pieces)
        memcpy(file + piece->offset, piece->bytes.data, piece->bytes.size);
    header.seal.checksum = bundle_checksum(file, writer.end);
    memcpy(file, &header, sizeof header);
    return (Bytes){file, writer.end};
}

Bytes codegen_bundle(const Program *program, const Schedule *schedule, const Gpu *gpu,
                     const Kernel *kernel, Arena *arena) {
    return codegen_bundle_of(program, &(Target){gpu, *schedule, .kernel = *kernel}, 1, arena);
}
