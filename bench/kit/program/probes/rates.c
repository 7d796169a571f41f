// The rates and latencies of the tensor cores and the memories.
#include "bench/kit/program/probes/rig.h"

#include "support/numbers.h"

enum { WIDE_BLOCK = 512 };

// Runs long enough for an idle GPU to raise its clock, and for the launch not to count.
static Status clock_under_load(const Rig *rig, double *out_mhz) {
    Launch launch = {"mma_rate", rig->gpu->sm_count, 128, .repeats = repeats(rig, 1 << 18, 64)};
    Reading reading;
    TRY(read_median(rig, &launch, NULL, &reading));
    *out_mhz = reading.cycles / reading.time_us;
    return OK;
}

static Status mma_rate(const Rig *rig, double *out_flop_per_cycle) {
    double cycles = 0;
    TRY(cycles_per_repeat(
        rig, (Launch){"mma_rate", 1, WIDE_BLOCK, .repeats = repeats(rig, 4096, 32)}, &cycles));
    int depth = rig->gpu->architecture >= 80 ? 16 : 8;
    *out_flop_per_cycle = WIDE_BLOCK / 32.0 * MMA_CHAINS * 2 * 16 * 8 * depth / cycles;
    return OK;
}

static Status wgmma_rate(const Rig *rig, double *out_flop_per_cycle) {
    double cycles = 0;
    TRY(cycles_per_repeat(
        rig, (Launch){"wgmma_rate", 1, WIDE_BLOCK, .repeats = repeats(rig, 1024, 16)}, &cycles));
    *out_flop_per_cycle = WIDE_BLOCK / 32.0 * WGMMA_BATCH * 2 * 16 * WGMMA_COLUMNS * 16 / cycles;
    return OK;
}

// Every SM reads at full occupancy, until `bytes` have been read in all.
static Launch wide_read(const Rig *rig, unsigned set_bytes, double bytes) {
    int blocks = rig->gpu->sm_count * (rig->gpu->threads_per_sm / WIDE_BLOCK);
    return (Launch){"read_set", blocks, WIDE_BLOCK, set_bytes,
                    .repeats =
                        (int)max_i64(1, (int64_t)(bytes / blocks / WIDE_BLOCK / READ_BYTES))};
}

static Status bandwidth(const Rig *rig, Launch launch, double *out_gb_per_s) {
    Reading reading;
    TRY(read_median(rig, &launch, NULL, &reading));
    double bytes = (double)launch.blocks * launch.threads * launch.repeats * READ_BYTES;
    *out_gb_per_s = bytes / reading.time_us / 1e3;
    return OK;
}

static unsigned l2_set_bytes(const Rig *rig) {
    return power_of_two_below(rig->gpu->l2_mib * MIB / 4);
}

static Status l2_bandwidth(const Rig *rig, double *out_gb_per_s) {
    double bytes = (double)repeats(rig, 16384, 32) * MIB;
    return bandwidth(rig, wide_read(rig, l2_set_bytes(rig), bytes), out_gb_per_s);
}

static Status dram_bandwidth(const Rig *rig, double *out_gb_per_s) {
    return bandwidth(rig, wide_read(rig, rig->memory_bytes, rig->memory_bytes), out_gb_per_s);
}

static Status l2_port(const Rig *rig, double *out_bytes_per_cycle) {
    Launch launch = {"read_set", 1, 2 * WIDE_BLOCK, l2_set_bytes(rig),
                     .repeats = repeats(rig, 4096, 64)};
    double cycles = 0;
    TRY(cycles_per_repeat(rig, launch, &cycles));
    *out_bytes_per_cycle = launch.threads * READ_BYTES / cycles;
    return OK;
}

static Status shared_latency(const Rig *rig, double *out_cycles) {
    Launch launch = {"follow_shared_chain", 1, 1, .repeats = repeats(rig, 16384, 512)};
    return cycles_per_repeat(rig, launch, out_cycles);
}

static Status mma_latency(const Rig *rig, double *out_cycles) {
    Launch launch = {"mma_latency", 1, 32, .repeats = repeats(rig, 16384, 512)};
    return cycles_per_repeat(rig, launch, out_cycles);
}

static Status l2_latency(const Rig *rig, double *out_cycles) {
    unsigned set_bytes = MIB / 16;
    TRY(enqueue(rig, &(Launch){"link_chain", 1, WIDE_BLOCK, set_bytes, .repeats = 0}));
    return cycles_per_repeat(
        rig, (Launch){"follow_chain", 1, 1, set_bytes, .repeats = repeats(rig, 1 << 16, 512)},
        out_cycles);
}

// A line that was just written is in its home half, so a first walk crosses over for half of its
// links. The small chain of l2_latency() has been copied to the near half by then.
static Status l2_crossing(const Rig *rig, double *out_cycles) {
    Launch walk = {"follow_chain", 1, 1, MIB, .repeats = repeats(rig, MIB / LINK_BYTES, 512)};
    Reading reading;
    double near_cycles = 0;
    TRY(l2_latency(rig, &near_cycles));
    TRY(enqueue(rig,
                &(Launch){"link_chain", rig->gpu->sm_count, 32, walk.set_bytes, .repeats = 0}));
    TRY(read_once(rig, &walk, NULL, &reading));
    double extra_cycles = reading.cycles / walk.repeats - near_cycles;
    *out_cycles = extra_cycles > 0.1 * near_cycles ? 2 * extra_cycles : 0; // less is noise
    return OK;
}

// No link is visited twice, and reading all of the memory first pushes the chain out of L2.
static Status dram_latency(const Rig *rig, double *out_cycles) {
    unsigned set_bytes = rig->memory_bytes / 32;
    int links = (int)min_i64(repeats(rig, 16384, 512), set_bytes / LINK_BYTES);
    Launch flush = wide_read(rig, rig->memory_bytes, rig->memory_bytes);
    Reading reading;
    TRY(enqueue(rig,
                &(Launch){"link_chain", rig->gpu->sm_count, WIDE_BLOCK, set_bytes, .repeats = 0}));
    TRY(enqueue(rig, &flush));
    TRY(read_once(rig, &(Launch){"follow_chain", 1, 1, set_bytes, .repeats = links}, NULL,
                  &reading));
    *out_cycles = reading.cycles / links;
    return OK;
}

const Microbenchmark RATE_MICROBENCHMARKS[] = {
    {"clock_mhz", .measure = clock_under_load},
    {"mma_flop_per_sm_cycle", .measure = mma_rate},
    {"l2_gb_per_s", .measure = l2_bandwidth},
    {"dram_gb_per_s", .measure = dram_bandwidth},
    {"l2_bytes_per_sm_cycle", .measure = l2_port},
    {"shared_latency_cycles", .measure = shared_latency},
    {"mma_latency_cycles", .measure = mma_latency},
    {"l2_latency_cycles", .measure = l2_latency},
    {"l2_crossing_cycles", .measure = l2_crossing},
    {"dram_latency_cycles", .measure = dram_latency},
    {0},
};

const Microbenchmark HOPPER_MICROBENCHMARKS[] = {
    {"wgmma_flop_per_sm_cycle", .measure = wgmma_rate},
    {0},
};
