// What an instance is made of.
#pragma once

#include "runtime/bundle.h"
#include "runtime/error.h"
#include "runtime/instance/instance.h"

// What is on a device once, however many clones use it: the kernel, its tables and the weights.
typedef struct {
    atomic_int references;
    WeftBundle *bundle;
    const BundleTarget *target;
    const BundleRegion *regions;
    Driver driver;
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    unsigned blocks;
    BundleKernels kernels;              // these two in place of those two, for separate kernels
    CUfunction *functions;              // by launch
    CUdeviceptr constants[MAX_REGIONS]; // 0 for a region that each instance has to itself
} Resident;

typedef struct {
    void *host;         // what each run copies from or to, or NULL
    CUdeviceptr device; // what the kernel uses, or 0 for the instance's own memory
} Binding;

typedef struct {
    Binding binding;
    void *page_locked;
    bool is_written; // the instance's own memory, for an input
    bool is_spoilt;  // by a failed launch, for an output
} TensorState;

// Host memory that the GPU writes to.
typedef struct {
    Signals signals;
    uint8_t replayed[WEFT_MAX_MODELS];
} Mapped;

// A stream, and whether it runs its work or records it in a graph.
typedef struct {
    CUstream stream;
    bool is_captured;
    uint64_t capture; // the driver's number for it
} Queue;

typedef struct {
    CUevent done;            // the end of the last launch that was enqueued or replayed
    CUevent done_in_capture; // the end of the last launch in `capture`
    uint64_t capture;
    bool is_needed, has_captured;
} Order;

typedef struct {
    uint64_t unsettled; // the models of the launches whose end has not been looked at
    bool has_failed;    // the last launch
    bool is_unreported; // no call has returned `failure` yet
    WeftError failure;  // the latest
} Outcome;

typedef struct {
    CUgraph graph; // kept, since an update names its nodes
    CUgraphExec executable;
    CUgraphNode *nodes; // by launch
    uint64_t models;
    int phase;      // or ALL_PHASES
    uint64_t stale; // those of them with a tensor that has moved since the last launch
} KernelGraph;

// One model's separate kernels.
typedef struct {
    KernelGraph graph;
    KernelGraph *phases; // of a model that is spread over runs
    CUstream stream;
    CUevent done;
} Lane;

// All models together run as one graph. A subset, a run with watched models and a phase of a slow
// model take the lanes.
typedef struct {
    KernelGraph whole; // none for a single model
    Lane lanes[WEFT_MAX_MODELS];
    CUevent fork;
    const CUevent *laps; // NULL, or by model: timed events that a probe wants at the lanes' ends
    bool has_moved[MAX_REGIONS]; // ever
    CUgraphNode nodes[];         // see graphs.c
} Graphs;

// Where a model stands in a pipeline.
typedef struct {
    int batch, sent_batch; // the second is what the device has, or -1
    int64_t runs;          // since the last reset
    int phase;             // of the last launch, or ALL_PHASES
    int64_t taken, shown;  // the frames of its inputs, and of its outputs
} Pace;

struct WeftInstance {
    Resident *resident;
    CUstream stream;
    CUstream early_stream; // copies out a finished model while the kernel is still in `stream`
    Mapped *mapped;
    Order order;
    Outcome outcome;
    Graphs *graphs; // NULL for the fused kernel
    Launch launch;
    bool starts_early;
    bool is_running;    // between weft_start() and the wait that ends the run
    bool needs_reset;   // the counters may not be zero
    uint64_t delivered; // the models of this run whose outputs the caller has
    int64_t frames;     // launched since weft_reset()
    Pace paces[WEFT_MAX_MODELS];
    CUdeviceptr own[MAX_REGIONS];
    TensorState tensors[];
};

// Evaluates to false, with `out_error` filled in, where the driver call fails.
#define CALL(resident, doing, call)                                                                \
    weft_driver_check(&(resident)->driver, (resident)->driver.call, doing, out_error)

// Evaluates `work` in the resident's context, and gives the thread its own context back.
#define IN_CONTEXT(resident, work)                                                                 \
    (CALL(resident, "entering the CUDA context", cuCtxPushCurrent_v2((resident)->context)) &&      \
     weft_context_leave(resident, work))

bool weft_context_leave(const Resident *resident, bool succeeded); // passes `succeeded` on

bool weft_resident_create(const WeftBundle *bundle, int device, Resident **out_resident,
                          WeftError *out_error);
void weft_resident_release(Resident *resident);

// The rest need the context to be current.
bool weft_region_allocate(const Resident *resident, size_t region, CUdeviceptr *out_memory,
                          WeftError *out_error);
bool weft_stream_create(const Resident *resident, CUstream *out_stream, WeftError *out_error);
bool weft_event_create(const Resident *resident, unsigned flags, CUevent *out_event,
                       WeftError *out_error);
bool weft_counters_reset(WeftInstance *instance, WeftError *out_error);
bool weft_instance_restart(WeftInstance *instance, WeftError *out_error); // the states too
bool weft_read_back(WeftInstance *instance, void *out_data, CUdeviceptr from, size_t bytes,
                    WeftError *out_error);

// Between these two, what is put in the queue follows all the instance's earlier work, and comes
// before all its later work. Work that the host waits for needs only the first.
bool weft_order_begin(const WeftInstance *instance, Queue queue, WeftError *out_error);
bool weft_order_end(WeftInstance *instance, Queue queue, WeftError *out_error);
bool weft_order_create(WeftInstance *instance, WeftError *out_error);
void weft_order_destroy(const WeftInstance *instance);
bool weft_queue_describe(const WeftInstance *instance, CUstream stream, Queue *out_queue,
                         WeftError *out_error);

// A launch of these models is about to be made, or has been captured.
void weft_outcome_expect(WeftInstance *instance, uint64_t models);
bool weft_outcome_expect_replays(const WeftInstance *instance, uint64_t models, CUstream stream,
                                 WeftError *out_error);
void weft_outcome_abandon(WeftInstance *instance); // the driver has failed in mid-run

// Waits for the enqueued launches and notes how they ended. It fails only where the driver does.
bool weft_outcome_settle(WeftInstance *instance, WeftError *out_error);
bool weft_outcome_report(WeftInstance *instance, WeftError *out_error); // returns false
bool weft_outcome_check(WeftInstance *instance, WeftError *out_error);  // settles, then reports

// Neither of these waits, unless a launch has failed.
bool weft_failure_is_signalled(const WeftInstance *instance);
bool weft_outcome_allows_launch(WeftInstance *instance, Queue queue, WeftError *out_error);

// Zeroes the states on the instance's stream, and has the next run do every model whole.
bool weft_pipeline_restart(WeftInstance *instance, WeftError *out_error);
void weft_pipeline_create(WeftInstance *instance);
bool weft_pipeline_allows(const WeftInstance *instance, uint64_t models, Queue queue,
                          WeftError *out_error);

// Around a launch: the first sends the batches and chooses the phases, and the second keeps the
// outputs that the next run reads.
bool weft_pipeline_advance(WeftInstance *instance, Queue queue, WeftError *out_error);
bool weft_pipeline_remember(const WeftInstance *instance, CUstream stream, WeftError *out_error);

size_t weft_present_bytes(const WeftInstance *instance, size_t tensor); // with its present batch
void weft_binding_set(WeftInstance *instance, size_t tensor, Binding binding);

// Those models' inputs all have values, and their outputs overlap nothing that the launch uses.
bool weft_bindings_check(const WeftInstance *instance, uint64_t models, WeftError *out_error);

// Queues the copies of those models' inputs, or outputs, that are bound to host memory.
bool weft_copy_bound(WeftInstance *instance, uint64_t models, bool outputs, CUstream stream,
                     WeftError *out_error);

// Separate kernels. A launch is of the models in `instance->launch`, and only its watched ones can
// be awaited.
bool weft_graphs_create(WeftInstance *instance, WeftError *out_error);
void weft_graphs_destroy(WeftInstance *instance);
void weft_graphs_note_move(WeftInstance *instance, size_t tensor);
bool weft_graphs_launch(WeftInstance *instance, CUstream stream, WeftError *out_error);
bool weft_graphs_await(const WeftInstance *instance, uint64_t models, WeftError *out_error);

// Some models' kernels, to be added to a graph after its `roots`.
typedef struct {
    CUgraph graph;
    uint64_t models;
    int phase; // or ALL_PHASES
    const CUgraphNode *roots;
    size_t root_count;
    CUgraphNode *nodes;                 // filled in by launch
    CUgraphNode lasts[WEFT_MAX_MODELS]; // and by model; NULL for one with no kernel
} Growth;

bool weft_graph_begin(const Resident *resident, KernelGraph *graph, WeftError *out_error);
bool weft_graph_grow(const WeftInstance *instance, Growth *growth, WeftError *out_error);
bool weft_graph_finish(const Resident *resident, KernelGraph *graph, WeftError *out_error);
void weft_graph_destroy(const Resident *resident, const KernelGraph *graph);

static inline Queue own_queue(const WeftInstance *instance) {
    return (Queue){.stream = instance->stream};
}

static inline bool has_one_stream(const Resident *resident) {
    return resident->target->flags & TARGET_HAS_ONE_STREAM;
}

static inline bool check_idle(const WeftInstance *instance, WeftError *out_error) {
    return !instance->is_running ||
           weft_fail(out_error, "the instance is running; end the run with "
                                "weft_wait(instance, WEFT_ALL_MODELS) first, or use a clone");
}
