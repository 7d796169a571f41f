// The argument of the stand-in's one kernel. The kernel is compiled with this text before it.
#pragma once

typedef struct {
    const void *address;
    int element_bytes;       // of fp32, fp16 or int8
    int dims[4], strides[4]; // N, C, H, W
} JobTensor;

typedef enum { JOB_ADD, JOB_MULTIPLY, JOB_RELU, JOB_SIGMOID, JOB_SWISH } JobFunction;

// Value 0 is the window's result, and term i makes value i + 1.
typedef struct {
    JobFunction function;
    int first, second; // values; `second` only where there is no tensor
    JobTensor tensor;
    JobTensor first_tensor; // in place of `first`, if it has an address
    float ceiling;
} JobTerm;

typedef enum { JOB_CONVOLVE, JOB_MAX, JOB_MEAN, JOB_MEAN_WITH_PADDING } JobWindow;

enum { MOST_JOB_TERMS = 10 };

typedef struct {
    JobWindow window;
    JobTensor input, filter, output; // a pool's filter has only its height and width
    int pads[2], strides[2], dilations[2];
    int term_count;
    JobTerm terms[MOST_JOB_TERMS];
} Job;
