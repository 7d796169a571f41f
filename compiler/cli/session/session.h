// A bundle's folder, opened by a command: its tensors by name, and a device to run it on.
#pragma once

#include "ir/graph/graph.h"
#include "runtime/weft.h"
#include "support/terminal/arguments.h"

typedef struct {
    Arena *arena;
    const char *folder;
    WeftBundle *bundle;
    WeftInstance *instance; // NULL until session_start()
    uint64_t models;        // a bit for each model that runs
    int tensor_count;
} Session;

// Opens the bundle in `folder`, calls `body`, and closes it again.
typedef Status SessionBody(Session *session, Arguments *arguments);
MUST_CHECK Status session_run(const char *folder, SessionBody *body, Arguments *arguments,
                              Arena *arena);

// The same, for a command whose only operand is the folder.
MUST_CHECK Status session_run_operand(SessionBody *body, Arguments *arguments, Arena *arena);

// Makes only the named models run, with those that they need; all do where there is no name.
MUST_CHECK Status session_select(Session *session, Words model_names);

typedef enum { INPUT, OUTPUT } Direction;

// The numbers of one model's inputs or outputs, in its graph's order; or of every running model's,
// with the sources that those read.
enum { RUNNING_MODELS = -1 };
Ints session_tensors(const Session *session, int model, Direction direction);
// Splits `binding` again, after the longest name that the bundle has.
MUST_CHECK Status session_find(const Session *session, Binding *binding, Direction direction,
                               int *out_tensor);

// The tensor's name, type and shape, with no data.
Tensor session_tensor(const Session *session, int tensor);
const char *session_label(const Session *session, int tensor); // "model:tensor"

// Stands beside the runtime's device numbers: a real GPU if there is one, else the virtual one.
enum { DEVICE_AUTO = WEFT_DEVICE_DEFAULT };

#define DEVICE_OPTION                                                                              \
    {                                                                                              \
        .name = "--device", .value = "auto|virtual|N",                                             \
        .help = "auto takes a real GPU if there is one"                                            \
    }
MUST_CHECK Status option_device(Arguments *arguments, Arena *arena, int *out_device);

// The description that the bundle was compiled for, as gpu_load() takes it.
const char *session_gpu(const Session *session);

// Turns DEVICE_AUTO into a device of the runtime's, and gets the virtual GPU ready in any case.
int choose_device(int device, const char *description, Arena *arena);
int session_choose_device(const Session *session, int device);

// Puts the bundle on the device, and says which that is.
MUST_CHECK Status session_start(Session *session, int device);

// One launch. `values` holds every tensor by number: inputs are sent, and outputs get their data
// from `arena`. Every byte of the outputs is `poison` before the launch.
MUST_CHECK Status session_launch(const Session *session, uint8_t poison, Arena *arena,
                                 Tensor *values);
enum { POISON_NAN = 0xff }; // in both float32 and float16
