// What the timing model assumes of every GPU, in core cycles; the rest is in its description.
// docs/timing-model.md says what a change here needs.
//
//   [accel]  github.com/accel-sim/gpgpu-sim_distribution at 9f885723, SM80_A100/gpgpusim.config
//   [ernst]  Dominik Ernst, github.com/RRZE-HPC/gpu-benches at 1038c5d0, result files
//   [matmul] fitted to the calibration half of the measured matrix products
//   [steps]  fitted to Ernst's times for dependent steps
//   [sass]   github.com/cicuvc/nvidia-sass-document at 0e519401, h100_icache_loop_replay.md
//   [flash]  github.com/FlashGPU-Sim/FlashGPU-Sim at 3fe07e0d, docs/rtx5090-instruction-cache.md
//   [links]  Together AI, together.ai/blog/road-to-together-compiler, November 2026
//   [vla]    github.com/revollllt/flash-vla at b035cbaa, hardware-unit-test/sm90/constants.yaml
#pragma once

// Structure.
enum {
    SCHEDULERS = 4,            // [accel]
    SHARED_BANKS = 32,         // [accel]
    SECTOR_BYTES = 32,         // [accel]
    LINE_BYTES = 128,          // [accel]
    L1_LEAST_BYTES = 28 << 10, // [accel] 192 KiB, less 164 of shared memory
    LINES_IN_FLIGHT = 1024,    // [matmul] for one SM; [accel] has 512, which was too slow
    REORDERING = 64,           // estimate: how many instructions ptxas moves one past
};

// Instruction caches.
enum {
    INSTRUCTION_BYTES = 16,
    CODE_WAYS = 16,           // [sass]
    CODE_LOOKAHEAD_LINES = 4, // fitted to the loops of [sass]; [flash] assumes the same
    FAR_JUMP_CYCLES = 29,     // [sass] more for a target that the first level lacks
    CODE_PRELOAD_LINES = 512, // [flash] what a launch fetches ahead: 64 KiB
};

// Rates and delays.
enum {
    ARITHMETIC_LATENCY = 4,     // [accel]
    HALF_RATE_INTERVAL = 2,     // [accel]
    SPECIAL_LATENCY = 23,       // [accel]
    SPECIAL_INTERVAL = 8,       // [accel]
    L1_LATENCY = 33,            // [ernst]
    TAKEN_BRANCH_CYCLES = 12,   // estimate
    BARRIER_CYCLES = 24,        // estimate
    MEMORY_QUEUE_CYCLES = 32,   // estimate: the backlog at which a memory instruction stops issuing
    COPY_LANDING_CYCLES = 30,   // estimate: from the data's arrival to the end of cp.async.wait
    BULK_START_CYCLES = 40,     // [vla] what a bulk copy from L2 takes beyond a load
    DRAM_SPREAD_CYCLES = 360,   // [matmul] the range of latencies around the published mean
    FILL_DIRTY_PERCENT = 40,    // [matmul] of the lines that a fill leaves in L2
    LEAST_REQUEST_SECTORS = 2,  // [matmul] a slice serves less no faster
    DRAM_EXTRA_CYCLES = 100,    // [matmul] beyond the published mean, which is for an idle GPU
    BLOCK_START_CYCLES = 300,   // estimate: from a free place on an SM to the first instruction
    BLOCKS_PER_KILOCYCLE = 800, // [ernst] that a whole H200 starts
    STRONG_PER_KILOCYCLE = 620, // [steps] atomics and polls that one slice of L2 serves
    FENCE_CYCLES = 120,         // [steps] besides its trip to L2
    FENCE_INTERVAL = 16,        // [steps] between the fences of one SM

    STREAM_DEPENDENT_PERCENT = 120, // [links] a dependent launch in a stream, of one in a graph
};
