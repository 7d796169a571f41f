// What the host and the microbenchmarks' kernels share. It is pasted before the kernels.
#ifndef WEFT_PROBE_H
#define WEFT_PROBE_H

enum {
    MMA_CHAINS = 8, // independent ones in each warp, to hide the latency
    WGMMA_COLUMNS = 64,
    WGMMA_BATCH = 16, // between waits, which other warpgroups fill
    LINK_BYTES = 128, // a cache line for each link of a chain
    READ_BYTES = 16,
    MAILBOXES = 32, // hops take them in turn, since each slice of L2 is at its own distance
    INSTRUCTION_BYTES = 16,
    LOOP_PART_BYTES = 16 << 10,
    LONGEST_LOOP_BYTES = 512 << 10,
};

typedef struct {
    unsigned long long flag_and_data;
    unsigned counter;
    char rest_of_line[LINK_BYTES - 12];
    unsigned data; // in a line that nobody polls
    char rest_of_second_line[LINK_BYTES - 4];
} Mailbox;

typedef struct {
    Mailbox mailboxes[MAILBOXES];
    unsigned long long busy_ns;
    unsigned sms[2];
    unsigned long long cycles; // of block 0
    unsigned sink;             // keeps the work from being optimised away
    unsigned counter;
} ProbeResult;

// The one argument of every kernel.
typedef struct {
    unsigned long long memory;
    unsigned long long result;
    unsigned set_bytes; // how much of `memory` is used: a power of two
    int repeats;
} Probe;

#endif
