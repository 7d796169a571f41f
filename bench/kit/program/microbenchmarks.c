#include "bench/kit/program/microbenchmarks.h"

#include "bench/kit/program/probes/rig.h"
#include "support/terminal/console.h"

static Measurement take(const Rig *rig, const Microbenchmark *each, int point) {
    Measurement measurement = {each->key, .point = point};
    Status status = point ? each->measure_at(rig, point, &measurement.value)
                          : each->measure(rig, &measurement.value);
    if (failed(status))
        measurement.failure = arena_printf(rig->device->arena, "%s", status.message);
    status_free(status);
    return measurement;
}

Status run_microbenchmarks(Device *device, const Gpu *facts, Measurements *out_measurements) {
    // A fault spoils the context, so the newest instructions come last.
    const Microbenchmark *lists[] = {RATE_MICROBENCHMARKS, LINK_MICROBENCHMARKS,
                                     CODE_SIZE_MICROBENCHMARKS, HOPPER_MICROBENCHMARKS};
    bool can_start_early = facts->architecture >= 90 && device->driver.cuGraphAddDependencies_v2;
    Rig rig;
    TRY(rig_open(device, facts, &rig));
    *out_measurements = (Measurements){0};
    for (int i = 0; i < COUNT_OF(lists) - (facts->architecture != 90); i++)
        for (const Microbenchmark *each = lists[i]; each->key; each++) {
            if (each->starts_early && !can_start_early)
                continue;
            say_progress("measuring %s", each->key);
            if (!each->points)
                PUSH(device->arena, out_measurements, take(&rig, each, 0));
            for (const int *point = each->points; point && *point; point++)
                PUSH(device->arena, out_measurements, take(&rig, each, *point));
        }
    return OK;
}
