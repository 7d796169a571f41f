#include "emulator/machine/place.h"

#include <inttypes.h>
#include <stdio.h>

static void resolve_space(Place *place) {
    uint64_t window = place->address & ~(uint64_t)UINT32_MAX;
    if (place->space == SPACE_CONST)
        place->space = SPACE_GLOBAL;
    if (place->space == SPACE_PARAM && window == 0) // a device function's, in its frame
        place->space = SPACE_LOCAL;
    if (place->space == SPACE_GENERIC) {
        place->space = window == SHARED_WINDOW  ? SPACE_SHARED
                       : window == LOCAL_WINDOW ? SPACE_LOCAL
                       : window == PARAM_WINDOW ? SPACE_PARAM
                                                : SPACE_GLOBAL;
        place->address -= window_of(place->space);
    }
    if (place->space == SPACE_SHARED)
        place->address &= UINT32_MAX;
}

// The memory that the place should lie in, seen as an allocation.
static Allocation find_region(Place *place) {
    const Warp *warp = place->warp;
    const LaunchPlan *plan = &warp->launch->plan;
    switch (place->space) {
    case SPACE_SHARED:
        return (Allocation){.address = SHARED_START,
                            .bytes = warp->launch->shared_bytes,
                            .data = warp->block->shared};
    case SPACE_LOCAL:
        return (Allocation){.bytes = plan->program->local_bytes,
                            .data = (uint8_t *)(warp->local + place->lane)};
    case SPACE_PARAM:
        return (Allocation){.address = PARAM_WINDOW,
                            .bytes = plan->program->parameter_bytes,
                            .data = plan->parameters};
    default:
        place->allocation = memory_nearest(plan->memory, place->address);
        return place->allocation ? *place->allocation : (Allocation){0};
    }
}

static bool refuse(const Place *place, Request request, const Allocation *region) {
    bool misaligned = place->address % (uint64_t)request.alignment != 0;
    char reason[160] = "parameters are read-only";
    if (misaligned)
        snprintf(reason, sizeof reason, "it must be a multiple of %d", request.alignment);
    else if (!allocation_holds(region, place->address, (size_t)place->bytes))
        snprintf(reason, sizeof reason, "offset %" PRId64 " in %s of %zu bytes",
                 (int64_t)(place->address - region->address),
                 place->space == SPACE_GLOBAL ? "the nearest allocation," : "a space",
                 region->bytes);
    fault(place->warp, place->at, place->lane,
          misaligned ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_ERROR_ILLEGAL_ADDRESS,
          "%s %s %s of %d bytes at 0x%" PRIx64 " (%s)", misaligned ? "misaligned" : "out-of-bounds",
          space_names[place->space], request.writes ? "write" : "read", place->bytes,
          place->address, reason);
    return false;
}

bool locate(Warp *warp, const Instruction *at, uint64_t lane, Request request, Place *out_place) {
    uint64_t address = read_lane(warp, sources_of(at)[request.position], lane) +
                       at->displacements[request.position];
    return locate_address(warp, at, lane, address, request, out_place);
}

bool locate_address(Warp *warp, const Instruction *at, uint64_t lane, uint64_t address,
                    Request request, Place *out_place) {
    *out_place = (Place){at, warp, lane, request.space, address, request.bytes, NULL, NULL};
    resolve_space(out_place);
    Allocation region = find_region(out_place);
    if (out_place->address & (uint64_t)(request.alignment - 1) ||
        !allocation_holds(&region, out_place->address, (size_t)request.bytes) ||
        (request.writes && out_place->space == SPACE_PARAM))
        return refuse(out_place, request, &region);
    size_t offset = out_place->address - region.address;
    out_place->host =
        region.data +
        (out_place->space == SPACE_LOCAL ? offset / 4 * 4 * LANES + offset % 4 : offset);
    return true;
}

void place_read(const Place *place, void *out_bytes) {
    if (place->space != SPACE_LOCAL || place->bytes <= 4)
        memcpy(out_bytes, place->host, (size_t)place->bytes);
    else
        for (int done = 0; done < place->bytes; done += 4)
            memcpy((char *)out_bytes + done, place->host + done * LANES, 4);
}

void place_write(const Place *place, const void *bytes) {
    place->warp->block->writes += place->space == SPACE_GLOBAL;
    if (place->space != SPACE_LOCAL || place->bytes <= 4)
        memcpy(place->host, bytes, (size_t)place->bytes);
    else
        for (int done = 0; done < place->bytes; done += 4)
            memcpy(place->host + done * LANES, (const char *)bytes + done, 4);
}

void poll_start(Poll *poll, const Instruction *at) {
    poll->at = at;
    poll->lanes = 0;
    poll->repeats = 0;
}

void poll_add(Poll *poll, const Place *place) {
    if (place->space != SPACE_GLOBAL && place->space != SPACE_SHARED)
        return;
    if (!poll->lanes)
        poll->first_address = place->address;
    poll->lanes |= 1u << place->lane;
    poll->bytes = (int)min_i64(place->bytes, sizeof poll->seen[0]);
    poll->watched[place->lane] = place->host;
    memcpy(poll->seen[place->lane], place->host, (size_t)poll->bytes);
}

const Instruction *poll_finish(Warp *warp, const Poll *poll, LaneMask mask) {
    if (poll->lanes != mask || !poll_is_spin(warp, poll))
        return poll->at + 1;
    // The lanes that the guard left out stay with the spinners, or they would spin on alone.
    return warp_suspend(warp, poll->at, warp->active, poll->at + 1, PATH_PARKED);
}
