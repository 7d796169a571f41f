// What the host and the device must agree on.
#pragma once

enum { MOST_BULK_STAGES = 12, LOADER_THREADS = 128, LOADER_REGISTERS = 32 };

// As template arguments, which are never 0.
enum { ONE_ROUND = 1, SEVERAL_ROUNDS };

// The groups of products that stay in flight while a warp loads the next one's inputs. Each holds
// its own in registers, and with too few the tensor cores wait for the load.
#define PENDING_PRODUCTS(fragments) ((fragments) < 3 ? 4 - (fragments) : 1)

// All threads start with as many registers, and the loading warps hand most of theirs over.
#define STARTING_REGISTERS(threads, blocks) (65536 / ((blocks) * ((threads) + LOADER_THREADS)) & -8)
#define MULTIPLYING_REGISTERS(threads, blocks)                                                     \
    ((STARTING_REGISTERS(threads, blocks) * ((threads) + LOADER_THREADS) -                         \
      LOADER_REGISTERS * LOADER_THREADS) /                                                         \
         (threads) &                                                                               \
     -8)
