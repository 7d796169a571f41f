#include "emulator/execute/hopper/mbarrier.h"

#include "emulator/execute/handlers.h"
#include "emulator/machine/checks.h"

#include <stdlib.h>

enum { MOST_COUNT = (1 << 20) - 1 };

static bool refuse(const Place *place, const char *reason) {
    fault(place->warp, place->at, place->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
          "the mbarrier at 0x%x %s", (unsigned)place->address, reason);
    return false;
}

bool mbarrier_locate(Warp *warp, const Instruction *at, uint64_t lane, uint64_t address,
                     Place *out_place) {
    Request request = {.space = at->space, .bytes = sizeof(Mbarrier), .alignment = 8, true};
    if (!locate_address(warp, at, lane, address, request, out_place))
        return false;
    if (out_place->space != SPACE_SHARED)
        return refuse(out_place, "is not in shared memory");
    return at->op == OP_MBARRIER_INIT || !mbarrier_at(out_place)->is_uninitialised ||
           refuse(out_place, "has not been initialised");
}

bool mbarrier_update(const Place *place, int64_t arrivals, int64_t bytes) {
    Mbarrier *barrier = mbarrier_at(place);
    if (arrivals > (int64_t)barrier->pending)
        return refuse(place, "gets more arrivals than its phase expects");
    if (llabs(barrier->bytes + bytes) > MOST_COUNT)
        return refuse(place, "counts more bytes than it can hold");
    barrier->pending -= (uint64_t)arrivals;
    barrier->bytes += bytes;
    if (!barrier->pending && !barrier->bytes) {
        barrier->pending = barrier->expected;
        barrier->parity ^= 1;
        block_wake(place->warp->block, PATH_AWAITING);
    }
    return true;
}

HANDLER(run_mbarrier_init) {
    FOR_LANES (lane, mask) {
        Place place;
        uint64_t count = read_lane(warp, sources_of(at)[1], lane);
        Mbarrier fresh = {.expected = count, .pending = count};
        if (!mbarrier_locate(warp, at, lane, mbarrier_address(warp, at, lane), &place) ||
            !((count && count <= MOST_COUNT) || refuse(&place, "has a count out of range")) ||
            (warp->is_checked && !check_write(&place, &fresh)))
            return &path_ends;
        *mbarrier_at(&place) = fresh;
    }
    return at + 1;
}

// With no result it only expects bytes. Other paths of this warp may have been woken, so the
// running one goes back among them.
HANDLER(run_mbarrier_arrive) {
    bool expects = at->flags & FLAG_EXPECTS_BYTES;
    FOR_LANES (lane, mask) {
        Place place;
        int64_t number =
            source_count(at) > 1 ? (int64_t)read_lane(warp, sources_of(at)[1], lane) : 1;
        if (!mbarrier_locate(warp, at, lane, mbarrier_address(warp, at, lane), &place) ||
            (warp->is_checked && !check_update(&place)))
            return &path_ends;
        if (at->result_count)
            write_lane(warp, at->operands[0], lane, mbarrier_at(&place)->parity);
        if (!mbarrier_update(&place, expects ? at->result_count : number, expects ? number : 0))
            return &path_ends;
    }
    return warp_suspend(warp, at, mask, at + 1, PATH_READY);
}

// Hardware waits for a while and then fails. Here the first try fails at once, and one that is
// repeated waits for as long as it takes.
HANDLER(run_mbarrier_wait) {
    LaneMask passed = 0;
    for (LaneMask left = mask; left;) {
        uint64_t first = (uint64_t)first_lane(left), address = mbarrier_address(warp, at, first);
        bool parity = awaited_parity(warp, at, first);
        LaneMask alike = 0;
        FOR_LANES (lane, left)
            if (mbarrier_address(warp, at, lane) == address &&
                awaited_parity(warp, at, lane) == parity)
                alike |= lane_bits[lane];
        left &= ~alike;
        Place place;
        if (!mbarrier_locate(warp, at, first, address, &place) ||
            (warp->is_checked && !check_read(&place)))
            return &path_ends;
        if (mbarrier_at(&place)->parity == parity)
            continue;
        passed |= alike;
        if (warp->is_checked)
            checks_phase_awaited(&place, alike, parity);
    }
    if (!passed && warp->failed_wait == at)
        return warp_suspend(warp, at, warp->active, at, PATH_AWAITING);
    warp->failed_wait = passed ? NULL : at;
    write_predicate(warp, at->operands[0], mask, passed);
    return at + 1;
}

HANDLER(run_proxy_fence) {
    if (warp->is_checked)
        checks_proxy_fence(warp, mask);
    return at + 1;
}

HANDLER(run_map_address) {
    FOR_LANES (lane, mask) {
        uint64_t rank = read_lane(warp, sources_of(at)[1], lane);
        if (rank)
            return fault(warp, at, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                         "it names block %u of a cluster of one", (unsigned)rank);
        write_lane(warp, at->operands[0], lane, read_lane(warp, sources_of(at)[0], lane));
    }
    return at + 1;
}
