// The executable that comes with a bundle: runs its models from files to files, and times them.
// The linker points weft_program_create at the bundle's own NAME_create().
#include "runtime/program/npy.h"
#include "runtime/weft.h"
#include "support/core/printable.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

bool weft_program_create(int device, WeftInstance **out_instance, WeftError *out_error);

enum { DONE, FAILED, MISUSED };
enum { MOST_RUNS = 10000000, MOST_READ_HEADER_BYTES = 1 << 16, MESSAGE_BYTES = 8192 };

// Names and paths may hold anything.
static void print_escaped(const char *text, FILE *stream) {
    for (char spelling[SPELLING_BYTES]; *text;) {
        bool is_line_break = *text == '\n';
        text += spell_character(text, spelling);
        fputs(is_line_break ? "\n" : spelling, stream);
    }
}

__attribute__((format(printf, 1, 2))) static void complain(const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fputs("error: ", stderr);
    print_escaped(message, stderr);
    fputc('\n', stderr);
}

#define COMPLAIN(status, ...) (complain(__VA_ARGS__), status)

static const char USAGE[] =
    "Usage: %s [--input MODEL:TENSOR=FILE]... [--output MODEL:TENSOR=FILE]... [--runs N]\n\n"
    "Runs the models that are compiled into this program, in one launch. A FILE is a .npy of the\n"
    "tensor's type and shape, or else its raw bytes. Inputs that are not given are zero. :TENSOR\n"
    "may be left out where there is only one. WEFT_DEVICE picks the GPU: a number, or virtual.\n";

static bool is_npy(const char *path) {
    size_t length = strlen(path);
    return length >= 4 && !strcmp(path + length - 4, ".npy");
}

// A type that NumPy lacks is stored as its bits.
static NpyHeader header_of(const WeftTensor *tensor) {
    const char *name = weft_type_name(tensor->type);
    size_t bytes = weft_type_bytes(tensor->type);
    NpyHeader header = {.rank = tensor->rank};
    memcpy(header.dims, tensor->dims, (size_t)tensor->rank * sizeof *tensor->dims);
    npy_set_type(&header,
                 tensor->type == WEFT_BOOL   ? 'b'
                 : *name == 'i'              ? 'i'
                 : *name == 'f' && bytes > 1 ? 'f'
                                             : 'u',
                 bytes);
    return header;
}

static bool take_input(const uint8_t *file, size_t size, bool has_header, const WeftTensor *tensor,
                       void *out_data) {
    NpyHeader wanted = header_of(tensor), header = wanted;
    if ((has_header && npy_read_header(file, size, &header)) ||
        size - header.data_at != tensor->bytes || strcmp(header.type, wanted.type) != 0 ||
        header.rank != wanted.rank || memcmp(header.dims, wanted.dims, sizeof header.dims) != 0)
        return false;
    size_t element_bytes = weft_type_bytes(tensor->type);
    npy_copy_data(&header, file, tensor->bytes / element_bytes, element_bytes, out_data);
    return true;
}

static int read_input(const char *path, const WeftTensor *tensor, void *out_data) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return COMPLAIN(FAILED, "%s: cannot open it: %s", path, strerror(errno));
    size_t room = tensor->bytes + MOST_READ_HEADER_BYTES;
    uint8_t *bytes = malloc(room);
    bool fits =
        bytes && take_input(bytes, fread(bytes, 1, room, file), is_npy(path), tensor, out_data);
    free(bytes);
    fclose(file);
    if (fits)
        return DONE;
    char form[NPY_MOST_HEADER_BYTES];
    NpyHeader header = header_of(tensor);
    npy_write_header(&header, form);
    const char *dict = form + NPY_LENGTH_AT + 2;
    return COMPLAIN(FAILED,
                    "%s: does not fit input %s, which takes %zu raw bytes or a .npy of %.*s", path,
                    tensor->name, tensor->bytes, (int)strcspn(dict, "}") + 1, dict);
}

static bool write_and_close(FILE *file, bool has_header, const WeftTensor *tensor,
                            const void *data) {
    char start[NPY_MOST_HEADER_BYTES];
    NpyHeader header = header_of(tensor);
    if (has_header)
        fwrite(start, 1, npy_write_header(&header, start), file);
    bool is_written = fwrite(data, 1, tensor->bytes, file) == tensor->bytes && !ferror(file);
    return !fclose(file) && is_written;
}

// A file that is there already is replaced only by a whole new one.
static int write_output(const char *path, const WeftTensor *tensor, const void *data) {
    struct stat old;
    char draft[PATH_MAX];
    bool replaces = lstat(path, &old) == 0 && S_ISREG(old.st_mode) &&
                    snprintf(draft, sizeof draft, "%s.XXXXXX", path) < (int)sizeof draft;
    int descriptor = replaces ? mkstemp(draft) : -1;
    replaces = descriptor >= 0;
    FILE *file = replaces ? fdopen(descriptor, "wb") : fopen(path, "wb");
    if (file && write_and_close(file, is_npy(path), tensor, data) &&
        (!replaces || (!chmod(draft, old.st_mode & 0777) && !rename(draft, path))))
        return DONE;
    complain("%s: cannot write it: %s", path, strerror(errno));
    if (replaces)
        remove(draft);
    return FAILED;
}

// Returns -1 unless `binding`, up to `equals`, names exactly one tensor.
static int find_named(const WeftBundle *bundle, const char *binding, const char *equals,
                      bool is_output) {
    int found = -1, matches = 0;
    for (int i = 0; i < weft_bundle_tensor_count(bundle); i++) {
        const WeftTensor *tensor = weft_bundle_tensor(bundle, i);
        const char *model =
            tensor->is_source ? tensor->name : weft_bundle_model_name(bundle, tensor->model);
        if (tensor->is_output != is_output || strncmp(binding, model, strlen(model)))
            continue;
        const char *rest = binding + strlen(model);
        size_t length = strlen(tensor->name);
        if (rest == equals || (*rest == ':' && !strncmp(rest + 1, tensor->name, length) &&
                               rest + 1 + length == equals)) {
            found = i;
            matches++;
        }
    }
    return matches == 1 ? found : -1;
}

// `binding` is MODEL:TENSOR=FILE, where each part may hold a `=`. The longest name wins.
static int find_tensor(const WeftBundle *bundle, const char *binding, bool is_output,
                       const char **out_path) {
    int found = -1;
    for (const char *equals = binding; (equals = strchr(equals, '=')); equals++) {
        int tensor = find_named(bundle, binding, equals, is_output);
        if (tensor >= 0) {
            found = tensor;
            *out_path = equals + 1;
        }
    }
    return found;
}

static void list_tensors(const WeftBundle *bundle, FILE *stream) {
    for (int i = 0; i < weft_bundle_tensor_count(bundle); i++) {
        const WeftTensor *tensor = weft_bundle_tensor(bundle, i);
        fprintf(stream, "%-6s  ", tensor->is_output ? "output" : "input");
        if (!tensor->is_source) {
            print_escaped(weft_bundle_model_name(bundle, tensor->model), stream);
            fputc(':', stream);
        }
        print_escaped(tensor->name, stream);
        fprintf(stream, "  %s", weft_type_name(tensor->type));
        for (int axis = 0; axis < tensor->rank; axis++)
            fprintf(stream, "%c%" PRId64, axis ? 'x' : ' ', tensor->dims[axis]);
        fputc('\n', stream);
    }
}

// Before the run, reads the inputs and checks the outputs' names. After it, writes the outputs.
static int transfer_all(WeftInstance *instance, char **words, bool has_run) {
    const WeftBundle *bundle = weft_instance_bundle(instance);
    for (; *words; words += 2) {
        bool is_output = !strcmp(*words, "--output");
        if (!strcmp(*words, "--runs"))
            continue;
        const char *path = NULL;
        int tensor = find_tensor(bundle, words[1], is_output, &path);
        void *data;
        if (tensor < 0 || !weft_host_buffer(instance, tensor, &data, NULL)) {
            list_tensors(bundle, stderr);
            return COMPLAIN(FAILED, "%s takes MODEL:TENSOR=FILE with one of the above, not %s",
                            *words, words[1]);
        }
        const WeftTensor *about = weft_bundle_tensor(bundle, tensor);
        if (is_output == has_run &&
            (is_output ? write_output(path, about, data) : read_input(path, about, data)))
            return FAILED;
    }
    return DONE;
}

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static int run(WeftInstance *instance, char **words, long runs) {
    const WeftBundle *bundle = weft_instance_bundle(instance);
    WeftError error;
    for (int i = 0; i < weft_bundle_tensor_count(bundle); i++) {
        void *data;
        if (!weft_host_buffer(instance, i, &data, &error))
            return COMPLAIN(FAILED, "%s", error.message);
        memset(data, 0, weft_bundle_tensor(bundle, i)->bytes);
    }
    if (transfer_all(instance, words, false))
        return FAILED;
    double start_us = 0;
    for (long i = 0; i <= runs; i++) { // the first warms up
        if (!weft_run(instance, WEFT_ALL_MODELS, &error))
            return COMPLAIN(FAILED, "%s", error.message);
        start_us = i ? start_us : now_us();
    }
    double elapsed_us = now_us() - start_us;
    const WeftDevice *device = weft_instance_device(instance);
    list_tensors(bundle, stdout);
    const char *parts[] = {"Ran the kernel for ", weft_instance_gpu(instance), " on ", device->name,
                           ".\n"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        print_escaped(parts[i], stdout);
    if (runs)
        printf("%.1f us a run with its copies, the mean of %ld, measured by the host's clock%s\n",
               elapsed_us / (double)runs, runs,
               device->is_virtual ? "; that is the interpreter's time, not a GPU's" : "");
    return transfer_all(instance, words, true);
}

static int execute(int argc, char **argv) {
    long runs = 0;
    for (int i = 1; i < argc; i += 2) {
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h"))
            return printf(USAGE, argv[0]), DONE;
        char *end = "";
        bool is_runs = !strcmp(argv[i], "--runs");
        if (is_runs && argv[i + 1])
            runs = strtol(argv[i + 1], &end, 10);
        if (!argv[i + 1] || *end || (is_runs && (runs < 1 || runs > MOST_RUNS)) ||
            (!is_runs && strcmp(argv[i], "--input") && strcmp(argv[i], "--output")))
            return fprintf(stderr, USAGE, argv[0]), MISUSED;
    }
    WeftInstance *instance;
    WeftError error;
    if (!weft_program_create(WEFT_DEVICE_DEFAULT, &instance, &error))
        return COMPLAIN(FAILED, "%s", error.message);
    int status = run(instance, argv + 1, runs);
    weft_instance_destroy(instance);
    return status;
}

int main(int argc, char **argv) {
    int status = execute(argc, argv);
    bool has_failed = ferror(stdout);
    if ((fclose(stdout) != 0 || has_failed) && status == DONE)
        return COMPLAIN(FAILED, "cannot write the results to standard output");
    return status;
}
