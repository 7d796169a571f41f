// Convolution or pooling, then a pointwise chain: a thread for each output, and no thought of
// speed.

// Axes of size 1 broadcast.
__device__ int place_of(const JobTensor &tensor, int n, int c, int y, int x) {
    return n % tensor.dims[0] * tensor.strides[0] + c % tensor.dims[1] * tensor.strides[1] +
           y % tensor.dims[2] * tensor.strides[2] + x % tensor.dims[3] * tensor.strides[3];
}

__device__ float load(const JobTensor &tensor, int place) {
    if (tensor.element_bytes == 1)
        return static_cast<const signed char *>(tensor.address)[place];
    if (tensor.element_bytes == 4)
        return static_cast<const float *>(tensor.address)[place];
    float value;
    asm("cvt.f32.f16 %0, %1;"
        : "=f"(value)
        : "h"(static_cast<const unsigned short *>(tensor.address)[place]));
    return value;
}

__device__ void store(const JobTensor &tensor, int place, float value) {
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    if (tensor.element_bytes == 1)
        ((signed char *)tensor.address)[place] = __float2int_rn(fminf(fmaxf(value, -128), 127));
    else if (tensor.element_bytes == 4)
        ((float *)tensor.address)[place] = value;
    else
        ((unsigned short *)tensor.address)[place] = half;
}

__device__ float window_at(const Job &job, int n, int k, int row, int column) {
    const JobTensor &input = job.input, &filter = job.filter;
    float sum = 0, largest = -1e30f;
    int inside = 0;
    for (int r = 0; r < filter.dims[2]; r++)
        for (int s = 0; s < filter.dims[3]; s++) {
            int y = row * job.strides[0] - job.pads[0] + r * job.dilations[0];
            int x = column * job.strides[1] - job.pads[1] + s * job.dilations[1];
            if (y < 0 || y >= input.dims[2] || x < 0 || x >= input.dims[3])
                continue;
            inside++;
            if (job.window != JOB_CONVOLVE) {
                float value = load(input, place_of(input, n, k, y, x));
                sum += value;
                largest = fmaxf(largest, value);
                continue;
            }
            int group = k / (filter.dims[0] / (input.dims[1] / filter.dims[1]));
            int pixel = place_of(input, n, group * filter.dims[1], y, x);
            int tap = place_of(filter, k, 0, r, s);
            for (int c = 0; c < filter.dims[1]; c++)
                sum += load(input, pixel + c * input.strides[1]) *
                       load(filter, tap + c * filter.strides[1]);
        }
    int counted = job.window == JOB_MEAN ? inside : filter.dims[2] * filter.dims[3];
    return job.window == JOB_CONVOLVE ? sum : job.window == JOB_MAX ? largest : sum / counted;
}

extern "C" __global__ void run_job(const __grid_constant__ Job job) {
    const int *dims = job.output.dims;
    int index = blockIdx.x * blockDim.x + threadIdx.x, pixel = index / dims[1];
    int k = index % dims[1], x = pixel % dims[3], y = pixel / dims[3] % dims[2];
    int n = pixel / dims[3] / dims[2];
    if (n >= dims[0])
        return;
    float values[1 + MOST_JOB_TERMS] = {window_at(job, n, k, y, x)};
    for (int i = 0; i < job.term_count; i++) {
        const JobTerm &term = job.terms[i];
        float a = term.first_tensor.address
                      ? load(term.first_tensor, place_of(term.first_tensor, n, k, y, x))
                      : values[term.first];
        float sigmoid = 1 / (1 + __expf(-a));
        float b = term.tensor.address ? load(term.tensor, place_of(term.tensor, n, k, y, x))
                                      : values[term.second];
        values[i + 1] = term.function == JOB_ADD        ? a + b
                        : term.function == JOB_MULTIPLY ? a * b
                        : term.function == JOB_RELU     ? fminf(fmaxf(a, 0), term.ceiling)
                        : term.function == JOB_SIGMOID  ? sigmoid
                                                        : a * sigmoid;
    }
    store(job.output, place_of(job.output, n, k, y, x), values[job.term_count]);
}
