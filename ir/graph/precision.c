#include "ir/graph/precision.h"

#include <string.h>

const char *precision_name(Precision precision) {
    return (const char *[]){"fp16", "tf32", "fp32", "auto", "int8"}[precision];
}

bool precision_parse(const char *name, Precision *out_precision) {
    for (*out_precision = PRECISION_INT8; *out_precision; --*out_precision)
        if (!strcmp(name, precision_name(*out_precision)))
            return true;
    return !strcmp(name, precision_name(PRECISION_FP16));
}

double precision_tolerance(Precision precision) {
    return precision == PRECISION_FP32 ? 1e-4 : 1e-2;
}
