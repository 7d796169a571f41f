// What the host and the device must agree on.
#pragma once

enum {
    ATTENTION_KEYS = 32,    // that a warp takes at a time
    WGMMA_KEYS = 64,        // that a warpgroup does
    ATTENTION_COLUMNS = 64, // the widest tile of its values
};
