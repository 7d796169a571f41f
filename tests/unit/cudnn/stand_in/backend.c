// The stand-in's graph API: a descriptor is the attributes that were set on it, and executing a
// plan walks from it to the operations. There are three engines: wrong, unsupported, and right.
#include "tests/unit/check.h"
#include "tests/unit/cudnn/stand_in/stand_in.h"

#include <math.h>
#include <stdlib.h>

enum { WRONG_ENGINE, UNSUPPORTED_ENGINE, RIGHT_ENGINE, ENGINE_COUNT };

typedef struct {
    cudnnBackendAttributeName_t name;
    int64_t count;
    const void *values;
} Entry;

typedef struct Record {
    cudnnBackendDescriptorType_t type;
    ARRAY(Entry) entries;
    bool is_final, is_destroyed;
    int engine; // these two, in an engine's configuration
    const struct Record *graph;
} Record;

static const Entry *find(const Record *record, cudnnBackendAttributeName_t name) {
    assert_false(record->is_destroyed);
    FOR_EACH (Entry, entry, record->entries)
        if (entry->name == name)
            return entry;
    return NULL;
}

static const Entry *need(const Record *record, cudnnBackendAttributeName_t name) {
    const Entry *entry = find(record, name);
    if (!entry)
        abort();
    return entry;
}

#define VALUES(Type, record, name) ((Type const *)need(record, name)->values)
#define LINKED(record, name) (*VALUES(Record *, record, name))

static cudnnStatus_t create(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t *out) {
    Record *record = NEW(stand_in.device->arena, Record, 1);
    record->type = type;
    *out = (cudnnBackendDescriptor_t)record;
    stand_in.live_objects++;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t destroy(cudnnBackendDescriptor_t descriptor) {
    Record *record = (Record *)descriptor;
    assert_false(record->is_destroyed);
    record->is_destroyed = true;
    stand_in.live_objects--;
    return CUDNN_STATUS_SUCCESS;
}

static size_t value_bytes(cudnnBackendAttributeType_t type) {
    switch (type) {
    case CUDNN_TYPE_BOOLEAN: return sizeof(bool);
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE: return 8;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR: return sizeof(void *);
    default: return 4;
    }
}

static cudnnStatus_t set(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    Arena *arena = stand_in.device->arena;
    PUSH(arena, &((Record *)descriptor)->entries,
         (Entry){name, count, arena_copy(arena, values, (size_t)count * value_bytes(type))});
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalize(cudnnBackendDescriptor_t descriptor) {
    Record *record = (Record *)descriptor;
    bool is_refused = false;
    if (record->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
        is_refused =
            !stand_in.works[CALL_GRAPH] ||
            (stand_in.refuses_epilogues && need(record, CUDNN_ATTR_OPERATIONGRAPH_OPS)->count > 1);
    if (record->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        is_refused =
            LINKED(record, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)->engine == UNSUPPORTED_ENGINE;
    record->is_final = !is_refused;
    return is_refused ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t get(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t wanted, int64_t *out_count,
                         void *out_values) {
    (void)type;
    *out_count = name == CUDNN_ATTR_ENGINEHEUR_RESULTS ? ENGINE_COUNT : 1;
    if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE && wanted)
        *(cudnnBackendBehaviorNote_t *)out_values = CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)
        *(int64_t *)out_values = 1024;
    for (int i = 0; name == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < wanted; i++) {
        Record *configuration = ((Record **)out_values)[i];
        configuration->engine = i;
        configuration->graph = LINKED((Record *)descriptor, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    }
    return CUDNN_STATUS_SUCCESS;
}

static void narrow(const Entry *entry, int *out_values) {
    for (int i = 0; i < entry->count; i++)
        out_values[i] = (int)((const int64_t *)entry->values)[i];
}

// A virtual tensor has no address.
static JobTensor read_tensor(const Record *record, const Record *pack) {
    JobTensor tensor = {.element_bytes = element_bytes_of(
                            *VALUES(cudnnDataType_t, record, CUDNN_ATTR_TENSOR_DATA_TYPE))};
    narrow(need(record, CUDNN_ATTR_TENSOR_DIMENSIONS), tensor.dims);
    narrow(need(record, CUDNN_ATTR_TENSOR_STRIDES), tensor.strides);
    for (int i = 0; i < need(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)->count; i++)
        if (VALUES(int64_t, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)[i] ==
            *VALUES(int64_t, record, CUDNN_ATTR_TENSOR_UNIQUE_ID))
            tensor.address = VALUES(void *, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[i];
    assert_int_equal(!tensor.address, *VALUES(bool, record, CUDNN_ATTR_TENSOR_IS_VIRTUAL));
    return tensor;
}

static int value_number(const Record *const *results, int count, const Record *tensor) {
    int number = 0;
    while (number < count && results[number] != tensor)
        number++;
    assert_true(number < count);
    return number;
}

static JobTerm read_term(const Record *operation, const Record *pack, const Record *const *results,
                         int count) {
    const Record *function = LINKED(operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const Entry *ceiling = find(function, CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP);
    const Record *first = LINKED(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
    JobTerm term = {.first_tensor = read_tensor(first, pack),
                    .ceiling = ceiling ? (float)*(const double *)ceiling->values : INFINITY};
    term.first = term.first_tensor.address ? 0 : value_number(results, count, first);
    switch (*VALUES(cudnnPointwiseMode_t, function, CUDNN_ATTR_POINTWISE_MODE)) {
    case CUDNN_POINTWISE_ADD: term.function = JOB_ADD; break;
    case CUDNN_POINTWISE_MUL: term.function = JOB_MULTIPLY; break;
    case CUDNN_POINTWISE_RELU_FWD: term.function = JOB_RELU; break;
    case CUDNN_POINTWISE_SIGMOID_FWD: term.function = JOB_SIGMOID; break;
    case CUDNN_POINTWISE_SWISH_FWD: term.function = JOB_SWISH; break;
    default: fail();
    }
    if (term.function == JOB_ADD || term.function == JOB_MULTIPLY) {
        const Record *second = LINKED(operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
        term.tensor = read_tensor(second, pack);
        term.second = term.tensor.address ? 0 : value_number(results, count, second);
    }
    return term;
}

static cudnnStatus_t execute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_descriptor,
                             cudnnBackendDescriptor_t pack_descriptor) {
    const Record *plan = (Record *)plan_descriptor, *pack = (Record *)pack_descriptor;
    assert_true(plan->is_final && pack->is_final);
    assert_ptr_equal(*VALUES(cudnnHandle_t, plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE), handle);
    const Record *configuration = LINKED(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    const Entry *list = need(configuration->graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    const Record *const *operations = list->values, *first = operations[0];
    const Record *geometry = LINKED(first, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
    Job job = {JOB_CONVOLVE,
               read_tensor(LINKED(first, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X), pack),
               read_tensor(LINKED(first, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W), pack),
               .term_count = (int)list->count - 1};
    narrow(need(geometry, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS), job.pads);
    narrow(need(geometry, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES), job.strides);
    narrow(need(geometry, CUDNN_ATTR_CONVOLUTION_DILATIONS), job.dilations);
    const Record *results[1 + MOST_JOB_TERMS] = {
        LINKED(first, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y)};
    int count = 1;
    for (; count < list->count; count++) {
        job.terms[count - 1] = read_term(operations[count], pack, results, count);
        results[count] = LINKED(operations[count], CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    }
    job.output = read_tensor(results[count - 1], pack);
    if (configuration->engine == RIGHT_ENGINE)
        stand_in_launch(&job, handle->stream,
                        *VALUES(void *, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
    return CUDNN_STATUS_SUCCESS;
}

void stand_in_for_backend(Libraries *libraries) {
    libraries->cudnnBackendCreateDescriptor = create;
    libraries->cudnnBackendDestroyDescriptor = destroy;
    libraries->cudnnBackendSetAttribute = set;
    libraries->cudnnBackendGetAttribute = get;
    libraries->cudnnBackendFinalize = finalize;
    libraries->cudnnBackendExecute = execute;
}
