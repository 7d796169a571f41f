// The part of a session that needs a device: choosing one, and launching on it.
#include "compiler/cli/session/session.h"

#include "codegen/codegen.h"
#include "compiler/cli/folder/report.h"
#include "compiler/frontend/tensors/elements.h"
#include "support/core/text.h"
#include "support/terminal/console.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

Status option_device(Arguments *arguments, Arena *arena, int *out_device) {
    const char *text = option_value(arguments, "--device", "auto");
    int64_t ordinal;
    if (!strcmp(text, "auto"))
        *out_device = DEVICE_AUTO;
    else if (!strcmp(text, "virtual"))
        *out_device = WEFT_DEVICE_VIRTUAL;
    else if (parse_number(text, &ordinal) && ordinal <= INT_MAX)
        *out_device = (int)ordinal;
    else
        return MISUSE(arguments, "--device takes auto, virtual or a GPU's number, not %s",
                      quoted(arena, text));
    return OK;
}

const char *session_gpu(const Session *session) {
    const char *description = path_join(session->arena, session->folder, GPU_FILE);
    return path_is_file(description) ? description : weft_bundle_gpu(session->bundle);
}

// Points the runtime at the virtual GPU installed with this program, and makes that GPU the one
// the bundle was compiled for. The user's own settings win.
static void prepare_virtual_gpu(const char *description, Arena *arena) {
    const char *library = path_beside_program(arena, WEFT_BIN_TO_LIB "/libweft_virtual.so");
    if (path_is_file(library))
        setenv("WEFT_VIRTUAL_LIBRARY", library, false);
    setenv("WEFT_VIRTUAL_GPU", description, false);
    setenv("WEFT_VIRTUAL_LABELS", codegen_task_labels(arena), false);
}

static int resolve_auto(void) {
    const char *requested = getenv("WEFT_DEVICE");
    WeftDevice found;
    WeftError error;
    if ((requested && *requested) || weft_device_describe(WEFT_DEVICE_DEFAULT, &found, &error))
        return WEFT_DEVICE_DEFAULT;
    say_note("no real GPU was found, so the virtual one stands in (--device 0 shows why)");
    return WEFT_DEVICE_VIRTUAL;
}

int choose_device(int device, const char *description, Arena *arena) {
    prepare_virtual_gpu(description, arena);
    return device == DEVICE_AUTO ? resolve_auto() : device;
}

int session_choose_device(const Session *session, int device) {
    return choose_device(device, session_gpu(session), session->arena);
}

Status session_start(Session *session, int device) {
    device = session_choose_device(session, device);
    WeftError error;
    if (!weft_instance_create(session->bundle, device, &session->instance, &error))
        return FAIL("%s%s", error.message,
                    device == WEFT_DEVICE_VIRTUAL ? "" : "\n--device virtual runs it on the CPU.");
    const WeftDevice *taken = weft_instance_device(session->instance);
    say_progress(
        "running on %s (sm_%d, %d SMs), %s", taken->name, taken->architecture, taken->sm_count,
        taken->is_virtual ? "which interprets the kernel on the CPU, slowly" : "a real GPU");
    return OK;
}

static bool launch(const Session *session, uint8_t poison, Arena *arena, Arena *scratch,
                   Tensor *values, WeftError *out_error) {
    Ints inputs = session_tensors(session, RUNNING_MODELS, INPUT);
    FOR_EACH (int, input, inputs) {
        const WeftTensor *tensor = weft_bundle_tensor(session->bundle, *input);
        if ((tensor->has_batch && !weft_set_batch(session->instance, tensor->model,
                                                  (int)values[*input].shape.dims[0], out_error)) ||
            !weft_write(session->instance, *input, elements_pack(&values[*input], scratch).data,
                        out_error))
            return false;
    }

    Ints outputs = session_tensors(session, RUNNING_MODELS, OUTPUT);
    void **buffers = NEW(scratch, void *, outputs.count);
    for (int i = 0; i < outputs.count; i++) {
        size_t bytes = weft_bundle_tensor(session->bundle, outputs.items[i])->bytes;
        buffers[i] = memset(NEW(scratch, char, bytes), poison, bytes);
        if (!weft_write(session->instance, outputs.items[i], buffers[i], out_error))
            return false;
    }
    if (!weft_run(session->instance, session->models, out_error))
        return false;
    for (int i = 0; i < outputs.count; i++) {
        if (!weft_read(session->instance, outputs.items[i], buffers[i], out_error))
            return false;
        Tensor *value = &values[outputs.items[i]];
        value->data =
            elements_unpack(buffers[i], value->type, shape_elements(&value->shape), arena);
    }
    return true;
}

Status session_launch(const Session *session, uint8_t poison, Arena *arena, Tensor *values) {
    Arena scratch = {0};
    WeftError error;
    bool is_done = launch(session, poison, arena, &scratch, values, &error);
    arena_free(&scratch);
    return is_done ? OK : FAIL("%s", error.message);
}
