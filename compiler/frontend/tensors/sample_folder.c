#include "compiler/frontend/tensors/sample_folder.h"

#include "compiler/frontend/tensors/tensor_file.h"

#include <string.h>

typedef struct {
    const InputPorts *wanted;
    const Inputs *given;
    Arena *arena;
    FolderSamples *samples;
} Finder;

static Inputs copy_of_given(const Finder *finder) {
    Inputs copy = *finder->given;
    copy.sources = arena_copy(finder->arena, copy.sources,
                              (size_t)finder->wanted->tensor_count * sizeof *copy.sources);
    return copy;
}

// The tensor file or picture in `folder` whose name, less its extension, is `stem`; or NULL.
static const char *find_by_stem(const char *folder, const char *stem, Arena *arena) {
    Paths names = {0};
    status_free(folder_list(folder, arena, &names)); // a model need not have a folder
    size_t length = strlen(stem);
    FOR_EACH (const char *, name, names)
        if (!strncmp(*name, stem, length) && *name + length == strrchr(*name, '.') &&
            (path_is_tensor(*name) || path_is_picture(*name)))
            return path_join(arena, folder, *name);
    return NULL;
}

static const char *find_in_folder(const Finder *finder, const char *folder, const InputPort *port) {
    Arena *arena = finder->arena;
    const char *numbered = arena_printf(arena, "input_%d", port->place);
    const char *places[] = {path_join(arena, folder, port->model), folder};
    for (int i = 0; i < (finder->wanted->model_count == 1 ? 2 : 1); i++) {
        const char *path = find_by_stem(places[i], numbered, arena);
        if (path || (path = find_by_stem(places[i], port->tensor.name, arena)))
            return path;
    }
    const char *frame = port->frame ? find_by_stem(folder, port->frame->name, arena) : NULL;
    if (frame)
        return frame;
    return port->sibling_count == 1 ? find_by_stem(folder, port->model, arena) : NULL;
}

static bool is_open(const Finder *finder, const InputPort *port) {
    return !finder->given->sources[port->number].path;
}

// It feeds every input that can take a picture.
static void add_picture(const Finder *finder, const char *path) {
    Sample sample = {path, copy_of_given(finder)};
    bool fits = false;
    FOR_EACH (const InputPort, port, finder->wanted->ports)
        if (is_open(finder, port) && !port->is_fed &&
            (port->frame || shape_takes_image(&port->tensor.shape))) {
            sample.inputs.sources[port->number].path = path;
            fits = true;
        }
    if (fits)
        PUSH(finder->arena, finder->samples, sample);
}

// Files named after the inputs are one sample, and pictures with other names one each.
static Status add_folder(const Finder *finder, const char *folder, const char *name) {
    Paths names;
    TRY(folder_list(folder, finder->arena, &names));
    Sample sample = {name, copy_of_given(finder)};
    bool has_named_files = false;
    FOR_EACH (const InputPort, port, finder->wanted->ports) {
        const char *path = find_in_folder(finder, folder, port);
        has_named_files |= path != NULL;
        if (is_open(finder, port))
            sample.inputs.sources[port->number].path = path;
    }
    int before = finder->samples->count;
    if (has_named_files)
        PUSH(finder->arena, finder->samples, sample);
    FOR_EACH (const char *, file, names)
        if (!has_named_files && path_is_picture(*file) && **file != '.')
            add_picture(finder, path_join(finder->arena, folder, *file));
    if (finder->samples->count == before)
        return FAIL("%s: has no inputs for this bundle; name them MODEL.npy, MODEL/TENSOR.npy or "
                    "MODEL/input_0.pb, or fill it with pictures",
                    folder);
    return OK;
}

// It feeds every input of its type and shape.
static Status add_tensor_file(const Finder *finder, const char *path) {
    Arena scratch = {0};
    Tensor stored;
    Status status = tensor_file_load(path, &scratch, &stored);
    arena_free(&scratch);
    TRY(status);
    Sample sample = {path, copy_of_given(finder)};
    bool fits = false;
    FOR_EACH (const InputPort, port, finder->wanted->ports)
        if (is_open(finder, port) && port->tensor.type == stored.type &&
            shape_equal(&port->tensor.shape, &stored.shape)) {
            sample.inputs.sources[port->number].path = path;
            fits = true;
        }
    if (!fits)
        return FAIL("%s: is %s %s, which fits no input", path, type_name(stored.type),
                    shape_text(finder->arena, &stored.shape));
    PUSH(finder->arena, finder->samples, sample);
    return OK;
}

static Status add_entries(const Finder *finder, const char *folder) {
    Paths names;
    TRY(folder_list(folder, finder->arena, &names));
    FOR_EACH (const char *, name, names) {
        const char *path = path_join(finder->arena, folder, *name);
        if (**name != '.' && path_is_folder(path))
            TRY(add_folder(finder, path, path));
        else if (**name != '.' && path_is_tensor(path))
            TRY(add_tensor_file(finder, path));
    }
    return OK;
}

Status samples_in_folder(const InputPorts *ports, const char *folder, const Inputs *given,
                         Arena *arena, FolderSamples *out_samples) {
    *out_samples = (FolderSamples){0};
    if (!folder) {
        PUSH(arena, out_samples, (Sample){NULL, *given});
        return OK;
    }
    Finder finder = {ports, given, arena, out_samples};
    Status as_one = add_folder(&finder, folder, NULL);
    if (!failed(as_one))
        return OK;
    Status as_many = add_entries(&finder, folder);
    bool has_none = !failed(as_many) && !out_samples->count;
    status_free(has_none ? as_many : as_one);
    return has_none ? as_one : as_many;
}
