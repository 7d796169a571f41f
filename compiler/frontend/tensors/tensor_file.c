#include "compiler/frontend/tensors/tensor_file.h"

#include "compiler/frontend/import/import.h"
#include "compiler/frontend/tensors/npy.h"
#include "support/paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_FILE_BYTES ((size_t)MAX_TENSOR_ELEMENTS * sizeof(double) + (1 << 16))

bool path_ends_in(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && !strcasecmp(dot, extension);
}

bool path_is_tensor(const char *path) {
    return path_ends_in(path, ".npy") || path_ends_in(path, ".pb");
}

bool path_is_picture(const char *path) {
    static const char *const extensions[] = {".png", ".jpg", ".jpeg", ".bmp", ".gif",
                                             ".ppm", ".pgm", ".pbm",  ".pnm"};
    for (int i = 0; i < COUNT_OF(extensions); i++)
        if (path_ends_in(path, extensions[i]))
            return true;
    return false;
}

static Status check_fit(const Tensor *stored, const Tensor *wanted, Arena *arena) {
    if (!shape_equal(&stored->shape, &wanted->shape))
        return FAIL("has the shape %s, but the bundle takes %s; reshape it, or compile for its "
                    "shape with --shape",
                    shape_text(arena, &stored->shape), shape_text(arena, &wanted->shape));
    if (stored->type != wanted->type)
        return FAIL("has the type %s, but the bundle takes %s; convert it with .astype(\"%s\")",
                    type_name(stored->type), type_name(wanted->type), type_name(wanted->type));
    return OK;
}

Status tensor_file_load(const char *path, Arena *arena, Tensor *out_tensor) {
    if (!path_is_tensor(path))
        return FAIL("%s: a tensor's file ends in .npy or .pb", path);
    if (path_ends_in(path, ".pb"))
        return import_tensor_file(path, arena, out_tensor);
    Bytes file;
    TRY(file_read(path, LARGEST_FILE_BYTES, arena, &file));
    return status_at(npy_parse(file, arena, out_tensor), "%s", path);
}

Status tensor_file_read(const char *path, const PixelScaling *scaling, Arena *arena, Tensor *tensor,
                        const char **out_treatment) {
    *out_treatment = NULL;
    if (!path_is_tensor(path)) {
        Bytes file;
        TRY(file_read(path, LARGEST_FILE_BYTES, arena, &file));
        return status_at(image_to_tensor(file, scaling, arena, tensor, out_treatment), "%s", path);
    }
    return tensor_file_read_batch(path, 0, arena, tensor);
}

Status tensor_file_read_batch(const char *path, int most_items, Arena *arena, Tensor *tensor) {
    Tensor stored;
    TRY(tensor_file_load(path, arena, &stored));
    if (most_items && stored.shape.rank == tensor->shape.rank) {
        if (stored.shape.dims[0] > most_items)
            return FAIL(
                "%s: has a batch of %ld, and max_batch is %d; run it in parts, or raise that", path,
                (long)stored.shape.dims[0], most_items);
        tensor->shape.dims[0] = stored.shape.dims[0];
    }
    TRY_AT(check_fit(&stored, tensor, arena), "%s", path);
    tensor->data = stored.data;
    return OK;
}

// Returns 0 or an errno. Only a real file tells: access() says yes to root almost everywhere.
static int probe_folder(const char *folder, Arena *arena) {
    char *probe = path_join(arena, folder, ".weft-XXXXXX");
    int file = mkstemp(probe);
    if (file < 0)
        return errno;
    close(file);
    unlink(probe);
    return 0;
}

Status tensor_file_check_writable(const char *path, Arena *arena, const char **out_resolved) {
    if (path_is_folder(path))
        return FAIL("%s: cannot write it: it is a folder; name a .npy or .pb file", path);
    if (!path_is_tensor(path))
        return FAIL("%s: cannot write it: an output's name ends in .npy or .pb", path);
    TRY(path_resolve_new(path, arena, out_resolved));

    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    int error = exists && access(path, W_OK) != 0 ? errno : 0;
    if (!error && (!exists || S_ISREG(facts.st_mode)))
        error = probe_folder(path_parent(arena, *out_resolved), arena);
    return error ? FAIL("%s: cannot write it: %s", path, strerror(error)) : OK;
}

Status tensor_file_write(const char *path, const Tensor *tensor) {
    return path_ends_in(path, ".pb") ? export_tensor_file(path, tensor) : npy_write(path, tensor);
}
