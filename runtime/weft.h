// The Weft runtime: loads a compiled bundle and runs its models in one launch, of one kernel or of
// a graph of them. It needs libc and the NVIDIA driver, allocates nothing per run, and never prints
// or exits.
//
//     WeftBundle *bundle;
//     WeftInstance *instance;
//     WeftError error;
//     if (!weft_bundle_open("out/bundle.weft", &bundle, &error) ||
//         !weft_instance_create(bundle, WEFT_DEVICE_DEFAULT, &instance, &error) ||
//         !weft_write(instance, weft_bundle_find(bundle, "detector", "images"), pixels, &error) ||
//         !weft_run(instance, WEFT_ALL_MODELS, &error) ||
//         !weft_read(instance, weft_bundle_find(bundle, "detector", "boxes"), boxes, &error))
//         fprintf(stderr, "%s\n", error.message);
//
// Threads: any number may use a bundle, and create or clone instances, at once. An instance serves
// one thread at a time, which need not be the one that made it. Different instances need no lock.
#ifndef WEFT_H
#define WEFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

const char *weft_version(void);

// ---- Errors

typedef enum {
    WEFT_ERROR_ARGUMENT = 1, // the call itself is wrong
    WEFT_ERROR_FILE,         // it cannot be read, or is no bundle
    WEFT_ERROR_TRUNCATED,
    WEFT_ERROR_DAMAGED,
    WEFT_ERROR_NEWER_FORMAT,
    WEFT_ERROR_NO_DEVICE, // no driver, or no such GPU
    WEFT_ERROR_WRONG_GPU,
    WEFT_ERROR_OLD_DRIVER,
    WEFT_ERROR_OUT_OF_MEMORY, // on the GPU or the host
    WEFT_ERROR_GAVE_UP,       // a launch made no progress; the instance is still usable
    WEFT_ERROR_DRIVER,        // any other failure of a driver call
    WEFT_ERROR_OVERFLOW,      // a value left the range that the model was compiled for
    WEFT_ERROR_INDEX,         // an index that the run computed, or was given, is out of range
} WeftErrorCode;

// A call that returns false has filled this in, unless it was given NULL.
typedef struct {
    char message[1024];
    WeftErrorCode code;
} WeftError;

// ---- Bundles

enum { WEFT_MAX_RANK = 8, WEFT_MAX_MODELS = 64 };

// The values are those of ONNX's TensorProto.DataType.
typedef enum {
    WEFT_FLOAT32 = 1,
    WEFT_UINT8 = 2,
    WEFT_INT8 = 3,
    WEFT_UINT16 = 4,
    WEFT_INT16 = 5,
    WEFT_INT32 = 6,
    WEFT_INT64 = 7,
    WEFT_BOOL = 9,
    WEFT_FLOAT16 = 10,
    WEFT_FLOAT64 = 11,
    WEFT_UINT32 = 12,
    WEFT_UINT64 = 13,
    WEFT_BFLOAT16 = 16,
    // These take a byte for each element, however narrow.
    WEFT_FLOAT8_E4M3FN = 17,
    WEFT_FLOAT8_E4M3FNUZ = 18,
    WEFT_FLOAT8_E5M2 = 19,
    WEFT_FLOAT8_E5M2FNUZ = 20,
    WEFT_UINT4 = 21,
    WEFT_INT4 = 22,
    WEFT_FLOAT4_E2M1 = 23,
    WEFT_FLOAT8_E8M0 = 24,
    WEFT_UINT2 = 25,
    WEFT_INT2 = 26,
} WeftType;

size_t weft_type_bytes(WeftType type);     // 0 for what is no type
const char *weft_type_name(WeftType type); // NumPy's, as in "float32"

// An input or an output: dense and row-major, with the type and shape that it has in ONNX.
typedef struct {
    const char *name;
    int model;
    bool is_output;
    WeftType type;
    int rank;
    int64_t dims[WEFT_MAX_RANK];
    size_t bytes;
    uint64_t models; // a bit for each that reads or writes it
    bool is_source;  // a frame that those share; `model` is the first of them
    bool has_batch;  // its first axis, and its bytes, are the most that weft_set_batch() allows
} WeftTensor;

// A model's part in a pipeline.
typedef struct {
    uint64_t needs;  // a bit for each model that runs with it, itself included
    int every;       // the runs that its work is spread over
    int max_batch;   // 0 where a run cannot choose
    int batch_owner; // the first of the models that share that choice
    int source;      // the tensor that its picture is fitted from, or -1, also for crops
    // A point of that picture lies at (x * scale_x + offset_x, y * scale_y + offset_y) in the
    // frame.
    float scale_x, scale_y, offset_x, offset_y;
} WeftModel;

typedef struct WeftBundle WeftBundle;

bool weft_bundle_open(const char *path, WeftBundle **out_bundle, WeftError *out_error);
// `data` must stay as it is until the bundle and its instances have gone.
bool weft_bundle_open_memory(const void *data, size_t bytes, WeftBundle **out_bundle,
                             WeftError *out_error);
void weft_bundle_close(WeftBundle *bundle); // its instances live on; NULL is allowed

// A bundle has a kernel for each GPU that it was compiled for, and one copy of the weights.
int weft_bundle_gpu_count(const WeftBundle *bundle);
const char *weft_bundle_gpu_name(const WeftBundle *bundle, int gpu);
const char *weft_bundle_gpu(const WeftBundle *bundle);  // the first
int weft_bundle_architecture(const WeftBundle *bundle); // of the first: 90 for sm_90

uint64_t weft_bundle_checksum(const WeftBundle *bundle); // tells one bundle from another

int weft_bundle_model_count(const WeftBundle *bundle);
const char *weft_bundle_model_name(const WeftBundle *bundle, int model);
int weft_bundle_find_model(const WeftBundle *bundle, const char *model); // or -1
const WeftModel *weft_bundle_model(const WeftBundle *bundle, int model);

// Tensors are numbered model by model, inputs then outputs, each in the ONNX graph's order. Sources
// come last, and an input that the pipeline feeds is not among them.
int weft_bundle_tensor_count(const WeftBundle *bundle);
const WeftTensor *weft_bundle_tensor(const WeftBundle *bundle, int tensor);
int weft_bundle_find(const WeftBundle *bundle, const char *model, const char *tensor); // or -1
int weft_bundle_find_source(const WeftBundle *bundle, const char *source);             // or -1

// ---- Devices and instances

// A device is a CUDA ordinal or one of these.
enum {
    // The GPU of the caller's context, else GPU 0. WEFT_DEVICE=virtual or =N overrides it.
    WEFT_DEVICE_DEFAULT = -1,
    // The virtual GPU: libweft_virtual.so from the library path, or the file WEFT_VIRTUAL_LIBRARY.
    WEFT_DEVICE_VIRTUAL = -2,
};

typedef struct {
    char name[256];
    bool is_virtual;
    int architecture;
    int sm_count;
} WeftDevice;

// Fails, with the reason, where there is no driver or no such GPU.
bool weft_device_describe(int device, WeftDevice *out_device, WeftError *out_error);

// A bundle on a device, with an arena, inputs, outputs and a stream of its own.
typedef struct WeftInstance WeftInstance;

bool weft_instance_create(const WeftBundle *bundle, int device, WeftInstance **out_instance,
                          WeftError *out_error);
// Another instance, which shares the kernel and the weights. They go with the last to be destroyed.
bool weft_instance_clone(const WeftInstance *instance, WeftInstance **out_instance,
                         WeftError *out_error);
void weft_instance_destroy(WeftInstance *instance); // NULL is allowed

const WeftBundle *weft_instance_bundle(const WeftInstance *instance);
const WeftDevice *weft_instance_device(const WeftInstance *instance);
int weft_instance_ordinal(const WeftInstance *instance);
const char *weft_instance_gpu(const WeftInstance *instance); // whose kernel it chose
void *weft_instance_stream(const WeftInstance *instance);    // a non-blocking CUstream

// A block that polls this often while no task finishes anywhere gives up, and the run fails. The
// default, 2^22, is about a second of the GPU's time.
void weft_instance_set_poll_limit(WeftInstance *instance, uint32_t polls);

// ---- Inputs and outputs

// A run refuses an input of its models that has no value: one that is not bound, and that this
// instance has never written, copied from the host or given the address of.

// Copy a tensor's `bytes` from and to host memory, after all enqueued launches, and wait for the
// copy. Reading an output of a launch that failed gives that failure. Writing to an output is
// allowed, to poison it.
bool weft_write(WeftInstance *instance, int tensor, const void *data, WeftError *out_error);
bool weft_read(WeftInstance *instance, int tensor, void *out_data, WeftError *out_error);

// From now on, each run of the tensor's model copies it from or to `data`. NULL ends that.
bool weft_bind_host(WeftInstance *instance, int tensor, void *data, WeftError *out_error);

// From now on the kernel reads or writes the tensor at `address`, with no copy. It is aligned to 16
// bytes. A run refuses an output that overlaps another of its tensors. NULL gives the tensor its
// own memory back. Either kind of binding replaces the other.
bool weft_bind_device(WeftInstance *instance, int tensor, void *address, WeftError *out_error);
void *weft_device_address(const WeftInstance *instance, int tensor); // NULL for no such tensor

// Page-locked memory of the tensor's size, which the instance owns. Copies of it overlap with
// compute, where those of ordinary memory hold the calling thread. It is allocated at the first
// call, and each call binds it.
bool weft_host_buffer(WeftInstance *instance, int tensor, void **out_data, WeftError *out_error);

// ---- Device memory of the caller's own, for weft_bind_device() in a program with no CUDA toolkit.
// Any thread may call these at any time. The memory is in the instance's context; free it before
// the instance is destroyed.

bool weft_device_allocate(const WeftInstance *instance, size_t bytes, void **out_address,
                          WeftError *out_error);
bool weft_device_free(const WeftInstance *instance, void *address, WeftError *out_error);
// A plain copy, which waits for no launch and knows nothing of how one ended.
bool weft_device_read(const WeftInstance *instance, const void *address, size_t bytes,
                      void *out_data, WeftError *out_error);
// Waits for every stream of the context, other libraries' too.
bool weft_device_synchronize(const WeftInstance *instance, WeftError *out_error);

// ---- Pipelines

// From now on the model computes only its first `items`, and only those are copied. It starts at
// its max_batch. Models that share a source, or feed each other item by item, share the number.
bool weft_set_batch(WeftInstance *instance, int model, int items, WeftError *out_error);

// Zeroes every state, starts counting frames again, and has the next run do slow models whole. A
// launch that fails does the same, but for the count.
bool weft_reset(WeftInstance *instance, WeftError *out_error);

// The frame that the model's outputs belong to, once the launches so far have ended. Each launch is
// a frame, from 0. It is -1 before there is any.
int64_t weft_output_frame(const WeftInstance *instance, int model);

// ---- Running. `models` has a bit for each model. They, and all that they need, run in one launch.

#define WEFT_ALL_MODELS UINT64_MAX
#define WEFT_MODEL(index) ((uint64_t)1 << (index))

// Returns when the outputs are ready.
bool weft_run(WeftInstance *instance, uint64_t models, WeftError *out_error);

// The same, with host memory for this run only: an entry of `data` for each tensor, or NULL to
// use its binding. All bindings are as before when it returns. It refuses an instance whose bundle
// has another checksum. Generated code calls this.
bool weft_run_with(WeftInstance *instance, uint64_t models, uint64_t checksum,
                   const void *const *data, WeftError *out_error);

// The two halves of weft_run(). Waiting for some of the `watched` models returns as soon as their
// outputs are ready, while the others still run; watching costs an atomic for each of their tasks.
// Waiting for any other model, or for WEFT_ALL_MODELS, ends the run. Until then the instance takes
// only weft_wait(), and weft_read() of the models that are done. A wait that fails ends the run,
// and later ones fail too.
bool weft_start(WeftInstance *instance, uint64_t models, uint64_t watched, WeftError *out_error);
bool weft_wait(WeftInstance *instance, uint64_t models, WeftError *out_error);

// Puts the copies and the launch on the caller's CUstream or cudaStream_t, and does not wait. The
// stream may be under capture; the graph keeps the bindings of that moment. An instance's launches
// run in the order that they were enqueued or replayed, whatever their streams.
//
// Outputs in bound memory are good only once weft_check() has returned true. It waits for those
// launches, and fails if the last one failed. A failure that no call has returned yet is returned
// by it or by the next call that would launch, which then launches nothing.
bool weft_enqueue(WeftInstance *instance, uint64_t models, void *stream, WeftError *out_error);
bool weft_check(WeftInstance *instance, WeftError *out_error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
