// How exactly a node is computed.
#pragma once

#include <stdbool.h>

typedef enum {
    PRECISION_FP16, // fp16 storage, and fp32 sums
    PRECISION_TF32, // fp32 storage; products round their factors to 11 bits
    PRECISION_FP32, // fp32 throughout
    PRECISION_AUTO, // a setting, and no node's: fp16 wherever that gives the model's answer
    PRECISION_INT8, // a setting too: `auto`, once the layers that can bear it are quantised
} Precision;

const char *precision_name(Precision precision);
bool precision_parse(const char *name, Precision *out_precision);

// The error that a model's output may have, relative to its reference in the 2-norm.
double precision_tolerance(Precision precision);
