// Where each input's values come from: a file that the user names, a folder, or a seed.
#pragma once

#include "compiler/cli/session/session.h"
#include "compiler/frontend/tensors/sample_folder.h"

// clang-format off
#define INPUT_OPTIONS                                                                              \
    {.name = "--input", .value = "MODEL:TENSOR=FILE", .repeats = true,                             \
     .help = "an input from a .npy, a .pb or a picture"},                                          \
    {.name = "--pixels", .value = "MODEL:TENSOR=SCALING", .repeats = true,                         \
     .help = "imagenet, bgr or [bgr:]MEAN/STD; default 0/255"},                                    \
    {.name = "--seed", .value = "N", .help = "for inputs that are not given; default 0"}
#define ONLY_OPTION                                                                                \
    {.name = "--only", .value = "MODEL", .repeats = true, .help = "run just the models so named"}
// clang-format on

// Applies INPUT_OPTIONS, to the models that session_select() has left.
MUST_CHECK Status inputs_from_options(Session *session, Arguments *arguments, Inputs *out_inputs);

// Of the running models. `inputs` may be NULL, and else says which are sources.
InputPorts session_input_ports(const Session *session, const Inputs *given);

// Every tensor by number, with the data of the running models' inputs.
MUST_CHECK Status inputs_load(const Session *session, const Inputs *inputs, Arena *arena,
                              Tensor **out_values);
