#include "search/simulator/simulator.h"

#include "search/simulator/chip.h"
#include "search/simulator/code_cache.h"
#include "search/simulator/heap.h"
#include "support/numbers.h"

#include <math.h>
#include <string.h>

enum { NONE = -1, SM_ROOM = 12 }; // divides by every number of blocks that an SM may hold

// How much missing code one trip to L2 brings, and the share of a task's that precedes its wait.
static const double CODE_BYTES_PER_TRIP = 900, EARLY_CODE_SHARE = 0.4;

static const TaskCost ABSENT_TASK = {.setup_us = 0.2, .body_us = 0.05};

typedef struct {
    double ready_us;          // final once no source is unfinished
    double expected_ready_us; // guessed when tasks are taken, to choose the order
    double signal_us;         // when the last task so far lets a dependent launch in
    int untaken_sources, unfinished_sources, source_count;
    int taken, started, finished; // tasks
    int first_follower, follower_count;
    int first_waiter;
    bool has_cold_code; // as a kernel of its own
} Progress;

typedef enum { VACANT, SETTING_UP, WAITING, RUNNING, QUEUED } Phase;

typedef struct {
    Phase phase;
    int unit, span, next_waiter;
    const TaskCost *cost;
    double delivered_us;       // when DRAM has served it
    float code_us;             // for which its task waits for instructions
    float run_luck, poll_luck; // from 0 to 1, and lower is sooner
} Block;

typedef struct {
    const Plan *plan;
    const Machine *machine;
    const Schedule *schedule; // where the order is given
    Arena *arena;
    Trace *trace;
    Chip chip;
    Block *blocks;
    Progress *progress; // by unit
    int *followers;
    Heap soon, ready; // units that may be taken: by when, and then by urgency
    int next_ticket;
    Ints launched;              // kernels with blocks still to place
    unsigned char *room_used;   // by SM
    int sms_using[SM_ROOM + 1]; // by the room used
    double dram_free_us, *weights_ready_us;
    CodeCaches code; // of a fused kernel; a launch fetches a small kernel ahead
    LaunchedKernels kernels;
    Timing timing;
} Simulation;

static const Candidate *candidate_of_unit(const Simulation *simulation, int unit) {
    return simulation->plan->choices[simulation->plan->units.items[unit].step];
}

static void link_units(Simulation *simulation) {
    const Plan *plan = simulation->plan;
    Progress *progress = simulation->progress = NEW(simulation->arena, Progress, plan->units.count);
    FOR_EACH (Edge, edge, plan->edges) {
        progress[edge->before].follower_count++;
        progress[edge->after].source_count++;
    }
    for (int unit = 0, next = 0; unit < plan->units.count; unit++) {
        Progress *own = &progress[unit];
        own->first_follower = next;
        next += own->follower_count;
        own->follower_count = 0;
        own->first_waiter = NONE;
        own->untaken_sources = own->unfinished_sources = own->source_count;
        if (!own->source_count)
            heap_push(simulation->arena, &simulation->soon, (HeapEntry){0, unit});
    }
    simulation->followers = NEW(simulation->arena, int, plan->edges.count);
    FOR_EACH (Edge, edge, plan->edges) {
        Progress *before = &progress[edge->before];
        simulation->followers[before->first_follower + before->follower_count++] = edge->after;
    }
}

// Returns when DRAM has delivered.
static double queue_at_dram(Simulation *simulation, double amount_us) {
    simulation->dram_free_us = fmax(simulation->dram_free_us, simulation->chip.now_us) + amount_us;
    return simulation->dram_free_us + simulation->machine->weights_latency_us;
}

// The first tasks to read a step's weights bring them from DRAM; the others find them in L2.
static double stream_weights(Simulation *simulation, Task task) {
    const Candidate *candidate = simulation->plan->choices[task.step];
    double *ready_us = &simulation->weights_ready_us[task.step];
    bool is_first =
        task.index / candidate->grid.tasks_per_strip % candidate->grid.strips_per_batch == 0;
    if (is_first && candidate->cost.weights_us > 0)
        *ready_us = queue_at_dram(simulation, candidate->cost.weights_us);
    return *ready_us;
}

static double l2_load(const Simulation *simulation) {
    return fmin(simulation->chip.l2_share, 1);
}

static void take(Simulation *simulation, int block, int unit, Task task, double lead_us) {
    const Candidate *candidate = simulation->plan->choices[task.step];
    const TaskCost *cost = task.index < candidate->present_tasks ? &candidate->cost : &ABSENT_TASK;
    Block *own = &simulation->blocks[block];
    // A step ends with its slowest task, so the spread matters as much as the mean.
    uint64_t luck = random_bits(&(Random){(uint64_t)task.step << 32 | (uint64_t)task.index});
    *own = (Block){SETTING_UP,
                   unit,
                   .cost = cost,
                   .delivered_us = stream_weights(simulation, task),
                   .run_luck = (float)(luck & 0xffff) / 0x10000,
                   .poll_luck = (float)(luck >> 48) / 0x10000};
    double lead_code_us = 0;
    if (simulation->plan->setting == IN_FUSED_KERNEL)
        own->code_us = code_caches_run(&simulation->code, block / MOST_BLOCKS_PER_SM, task.step,
                                       (float)cost->code_bytes) *
                       (float)(simulation->machine->code_trip_us / CODE_BYTES_PER_TRIP);
    else if (simulation->progress[unit].taken < candidate->resident_blocks) // the first wave
        lead_code_us = simulation->machine->trip_us +
                       simulation->progress[unit].has_cold_code * simulation->machine->cold_code_us;
    simulation->progress[unit].taken++;
    if (simulation->trace) {
        own->span = simulation->trace->spans.count;
        PUSH(simulation->trace->arena, &simulation->trace->order, task);
        PUSH(simulation->trace->arena, &simulation->trace->spans,
             (TaskSpan){task.step, block / MOST_BLOCKS_PER_SM,
                        .taken_us = (float)(simulation->chip.now_us + lead_us)});
    }
    double duration_us = (lead_us + cost->setup_us) * (1 + 0.3 * l2_load(simulation)) +
                         EARLY_CODE_SHARE * own->code_us + lead_code_us;
    chip_start(&simulation->chip, block,
               (Activity){duration_us, cost->early_sm_us / duration_us,
                          cost->early_l2_us / duration_us, false});
}

static Task next_task(const Simulation *simulation, int unit) {
    const Unit *tasks = &simulation->plan->units.items[unit];
    return (Task){tasks->step, tasks->first_task + simulation->progress[unit].taken};
}

static bool is_all_taken(const Simulation *simulation, int unit) {
    return simulation->progress[unit].taken == simulation->plan->units.items[unit].task_count;
}

// Tickets are in a topological order, so a unit may be taken once all that it waits for has been.
static void offer_followers(Simulation *simulation, int unit, double lead_us) {
    const TaskCost *cost = &candidate_of_unit(simulation, unit)->cost;
    Progress *own = &simulation->progress[unit];
    double start_us = fmax(simulation->chip.now_us + lead_us + cost->setup_us,
                           fmax(own->expected_ready_us, own->ready_us));
    double ready_us = start_us + task_latency_us(cost) + simulation->machine->signal_us;
    for (int i = 0; i < own->follower_count; i++) {
        int index = simulation->followers[own->first_follower + i];
        Progress *follower = &simulation->progress[index];
        follower->expected_ready_us = fmax(follower->expected_ready_us, ready_us);
        if (!--follower->untaken_sources)
            heap_push(simulation->arena, &simulation->soon,
                      (HeapEntry){follower->expected_ready_us -
                                      simulation->plan->units.items[index].lookahead_us,
                                  index});
    }
}

static void take_ticket(Simulation *simulation, int block, double lead_us) {
    if (simulation->schedule) {
        if (simulation->next_ticket < simulation->schedule->order.count) {
            Task task = simulation->schedule->order.items[simulation->next_ticket++];
            take(simulation, block, task_band(simulation->schedule, task), task, lead_us);
        }
        return;
    }
    while (simulation->soon.count &&
           (simulation->soon.items[0].key <= simulation->chip.now_us + lead_us ||
            !simulation->ready.count)) {
        int unit = heap_pop(&simulation->soon).value;
        double key = machine_lacks(simulation->machine, TECHNIQUE_ORDER)
                         ? simulation->progress[unit].expected_ready_us
                         : -simulation->plan->units.items[unit].urgency;
        heap_push(simulation->arena, &simulation->ready, (HeapEntry){key, unit});
    }
    if (!simulation->ready.count)
        return;
    int unit = simulation->ready.items[0].value;
    take(simulation, block, unit, next_task(simulation, unit), lead_us);
    if (is_all_taken(simulation, unit)) {
        heap_pop(&simulation->ready);
        offer_followers(simulation, unit, lead_us);
    }
}

static int room_of(const Simulation *simulation, int unit) {
    return SM_ROOM / candidate_of_unit(simulation, unit)->shape.blocks_per_sm;
}

static void use_room(Simulation *simulation, int sm, int room) {
    simulation->sms_using[simulation->room_used[sm]]--;
    simulation->room_used[sm] += (unsigned char)room;
    simulation->sms_using[simulation->room_used[sm]]++;
}

// The hardware's own scheduler: kernels in the order that they started, each block on the emptiest
// SM that has room.
static bool place_block(Simulation *simulation, int unit) {
    int least = 0;
    while (!simulation->sms_using[least])
        least++;
    if (least + room_of(simulation, unit) > SM_ROOM)
        return false;
    const unsigned char *found =
        memchr(simulation->room_used, least, (size_t)simulation->machine->sm_count);
    int sm = (int)(found - simulation->room_used);
    use_room(simulation, sm, room_of(simulation, unit));
    int block = sm * MOST_BLOCKS_PER_SM;
    while (simulation->blocks[block].phase != VACANT)
        block++;
    take(simulation, block, unit, next_task(simulation, unit), simulation->machine->block_start_us);
    return true;
}

static void place_blocks(Simulation *simulation) {
    int kept = 0;
    FOR_EACH (int, unit, simulation->launched) {
        while (!is_all_taken(simulation, *unit) && place_block(simulation, *unit))
            continue;
        if (!is_all_taken(simulation, *unit))
            simulation->launched.items[kept++] = *unit;
    }
    simulation->launched.count = kept;
}

// Only a kernel that directly follows one other may start early.
static bool starts_early(const Simulation *simulation, int unit) {
    return simulation->plan->starts_early && simulation->progress[unit].source_count == 1;
}

// A task's time over the mean of its step's. Profiles show twice the spread with a third block on
// each SM, and its stragglers hold up every task after them.
static double straggling(const Simulation *simulation, const Block *own) {
    int blocks = candidate_of_unit(simulation, own->unit)->shape.blocks_per_sm;
    double spread =
        0.3 * (simulation->plan->setting == IN_FUSED_KERNEL && blocks > 2 ? blocks - 1 : 1);
    return 1 + spread * (own->run_luck * own->run_luck - 1.0 / 3);
}

// A step's true time over the cost model's. Profiles of bundles show about this spread.
static double step_error(const Simulation *simulation, const Block *own) {
    const Plan *plan = simulation->plan;
    Random random = {(uint64_t)plan->error_seed << 32 |
                     (uint64_t)plan->units.items[own->unit].step};
    return plan->error_seed ? 0.6 + 0.8 * random_unit(&random) : 1;
}

// A task's loads take longer beside other traffic, even before L2 or DRAM is the bound. A fused
// kernel pays for L2's load in seen_ready_us().
static double load_delay(const Simulation *simulation) {
    bool is_dram_busy = simulation->dram_free_us > simulation->chip.now_us;
    return 1 + 0.1 * is_dram_busy +
           (simulation->plan->setting == AS_OWN_KERNEL ? 0.25 * l2_load(simulation) : 0);
}

static void run(Simulation *simulation, int block) {
    Block *own = &simulation->blocks[block];
    const TaskCost *cost = own->cost;
    double stretch =
        straggling(simulation, own) * step_error(simulation, own) * load_delay(simulation);
    double duration_us = task_latency_us(cost) * stretch + (1 - EARLY_CODE_SHARE) * own->code_us,
           now_us = simulation->chip.now_us;
    own->phase = RUNNING;
    if (cost->dram_us > 0)
        own->delivered_us = queue_at_dram(simulation, cost->dram_us);
    chip_start(&simulation->chip, block,
               (Activity){duration_us, fmin(cost->sm_us / duration_us, 1),
                          cost->l2_us / duration_us, true});
    if (simulation->trace)
        simulation->trace->spans.items[own->span].ready_us = (float)now_us;

    Progress *unit = &simulation->progress[own->unit];
    const Unit *tasks = &simulation->plan->units.items[own->unit];
    unit->signal_us = tasks->signals_late
                          ? fmax(unit->signal_us, simulation->chip.ends_us[block] - cost->tail_us)
                          : now_us;
    if (++unit->started < tasks->task_count)
        return;
    for (int i = 0; simulation->plan->starts_early && i < unit->follower_count; i++) {
        int follower = simulation->followers[unit->first_follower + i];
        if (starts_early(simulation, follower))
            heap_push(simulation->arena, &simulation->soon,
                      (HeapEntry){fmax(unit->signal_us, now_us) + simulation->machine->launch_us,
                                  follower});
    }
}

static void idle(Simulation *simulation, int block, Phase phase, double until_us) {
    simulation->blocks[block].phase = phase;
    chip_start(&simulation->chip, block,
               (Activity){.duration_us = until_us - simulation->chip.now_us});
}

// A poll may only just miss the counter, and stores and fences take longer while L2 is busy.
static double seen_ready_us(const Simulation *simulation, int block) {
    const Block *own = &simulation->blocks[block];
    double trips = 1.5 * l2_load(simulation);
    if (simulation->plan->setting == IN_FUSED_KERNEL)
        trips += own->poll_luck * (1.4 + 3 * own->poll_luck * l2_load(simulation));
    return simulation->progress[own->unit].ready_us + trips * simulation->machine->trip_us;
}

static void await_inputs(Simulation *simulation, int block) {
    Progress *unit = &simulation->progress[simulation->blocks[block].unit];
    if (simulation->blocks[block].cost == &ABSENT_TASK &&
        simulation->plan->setting == AS_OWN_KERNEL) {
        run(simulation, block);
    } else if (unit->unfinished_sources) {
        simulation->blocks[block].next_waiter = unit->first_waiter;
        unit->first_waiter = block;
        idle(simulation, block, WAITING, INFINITY);
    } else if (seen_ready_us(simulation, block) > simulation->chip.now_us) {
        idle(simulation, block, WAITING, seen_ready_us(simulation, block));
    } else {
        run(simulation, block);
    }
}

static void finish_unit(Simulation *simulation, int unit) {
    const Machine *machine = simulation->machine;
    const Progress *own = &simulation->progress[unit];
    double now_us = simulation->chip.now_us;
    // Every plan pays once for the launch that starts it.
    int model = machine->program->steps.items[simulation->plan->units.items[unit].step].model;
    simulation->timing.total_us = simulation->timing.model_finishes_us[model] =
        now_us + machine->gpu->graph_step_us;

    for (int i = 0; i < own->follower_count; i++) {
        int index = simulation->followers[own->first_follower + i];
        Progress *follower = &simulation->progress[index];
        if (--follower->unfinished_sources)
            continue;
        if (simulation->plan->setting == IN_FUSED_KERNEL)
            follower->ready_us = now_us + machine->fetch_us + 0.6 * machine->trip_us;
        else if (starts_early(simulation, index))
            follower->ready_us = now_us + machine->gpu->dependent_launch_us;
        else
            heap_push(simulation->arena, &simulation->soon,
                      (HeapEntry){now_us + machine->trip_us + machine->launch_us, index});
        for (int block = follower->first_waiter; block != NONE;
             block = simulation->blocks[block].next_waiter)
            idle(simulation, block, WAITING, seen_ready_us(simulation, block));
    }
}

static void finish(Simulation *simulation, int block) {
    Block *own = &simulation->blocks[block];
    int unit = own->unit;
    if (simulation->trace)
        simulation->trace->spans.items[own->span].end_us = (float)simulation->chip.now_us;
    if (++simulation->progress[unit].finished == simulation->plan->units.items[unit].task_count)
        finish_unit(simulation, unit);
    own->phase = VACANT;
    if (simulation->plan->setting == IN_FUSED_KERNEL)
        take_ticket(simulation, block, simulation->machine->fetch_us);
    if (own->phase == VACANT)
        idle(simulation, block, VACANT, INFINITY);
    if (simulation->plan->setting == AS_OWN_KERNEL) {
        use_room(simulation, block / MOST_BLOCKS_PER_SM, -room_of(simulation, unit));
        place_blocks(simulation);
    }
}

// Its last loads have waited behind everything else in L2's queue, and for DRAM.
static void end_work(Simulation *simulation, int block) {
    const double NEGLIGIBLE_US = 0.02;
    const Block *own = &simulation->blocks[block];
    double until_us = fmax(simulation->chip.now_us + simulation->chip.l2_queue_us,
                           own->delivered_us + own->cost->tail_us);
    if (until_us > simulation->chip.now_us + NEGLIGIBLE_US)
        idle(simulation, block, QUEUED, until_us);
    else
        finish(simulation, block);
}

static bool simulate_next_event(Simulation *simulation) {
    int block = chip_next_block(&simulation->chip);
    double end_us = simulation->chip.ends_us[block];
    if (simulation->plan->setting == AS_OWN_KERNEL && simulation->soon.count &&
        simulation->soon.items[0].key <= end_us) {
        chip_advance(&simulation->chip, simulation->soon.items[0].key);
        int unit = heap_pop(&simulation->soon).value;
        simulation->progress[unit].has_cold_code =
            simulation->machine->cold_code_us > 0 &&
            is_first_launch(&simulation->kernels, candidate_of_unit(simulation, unit),
                            simulation->arena);
        PUSH(simulation->arena, &simulation->launched, unit);
        place_blocks(simulation);
        return true;
    }
    if (isinf(end_us))
        return false;
    chip_advance(&simulation->chip, end_us);
    switch (simulation->blocks[block].phase) {
    case SETTING_UP: await_inputs(simulation, block); break;
    case WAITING: run(simulation, block); break;
    case RUNNING: end_work(simulation, block); break;
    default: finish(simulation, block);
    }
    return true;
}

static Timing simulate_all(const Plan *plan, const Schedule *schedule, Trace *trace) {
    Arena scratch = {0};
    const Machine *machine = plan->machine;
    Simulation simulation = {plan,
                             machine,
                             schedule,
                             &scratch,
                             trace,
                             chip_new(machine->sm_count, &scratch),
                             NEW(&scratch, Block, machine->sm_count * MOST_BLOCKS_PER_SM),
                             .room_used = NEW(&scratch, unsigned char, machine->sm_count),
                             .sms_using = {machine->sm_count},
                             .weights_ready_us =
                                 NEW(&scratch, double, machine->program->steps.count)};
    link_units(&simulation);
    if (plan->setting == IN_FUSED_KERNEL)
        simulation.code = code_caches_new(machine, plan->choices, &scratch);
    if (plan->setting == IN_FUSED_KERNEL && plan->units.count)
        for (int i = 0; i < candidate_of_unit(&simulation, 0)->resident_blocks; i++)
            take_ticket(&simulation,
                        i % machine->sm_count * MOST_BLOCKS_PER_SM + i / machine->sm_count,
                        machine->block_start_us + 3 * machine->trip_us);
    while (simulate_next_event(&simulation))
        continue;
    arena_free(&scratch);
    return simulation.timing;
}

Timing simulate(const Plan *plan, Trace *trace) {
    return simulate_all(plan, NULL, trace);
}

static Timing mean_timing(Plan plan, const Schedule *schedule) {
    enum { PLAYS = 8 };
    Timing mean = {0};
    for (plan.error_seed = 1; plan.error_seed <= PLAYS; plan.error_seed++) {
        Timing timing = simulate_all(&plan, schedule, NULL);
        mean.total_us += timing.total_us / PLAYS;
        for (int model = 0; model < plan.machine->program->models.count; model++)
            mean.model_finishes_us[model] += timing.model_finishes_us[model] / PLAYS;
    }
    return mean;
}

Timing predict_timing(const Plan *plan, Trace *trace) {
    simulate(plan, trace);
    return mean_timing(*plan, NULL);
}

Timing simulate_schedule(const Machine *machine, const Schedule *schedule,
                         const Candidate *const *choices, Trace *trace) {
    Arena scratch = {0};
    Plan plan = {machine, IN_FUSED_KERNEL, .choices = choices};
    for (int band = 0; band < schedule->bands.count; band++) {
        const Band *tasks = &schedule->bands.items[band];
        PUSH(&scratch, &plan.units, (Unit){tasks->step, .task_count = tasks->task_count});
        FOR_EACH (int, awaited, tasks->waits)
            PUSH(&scratch, &plan.edges, (Edge){*awaited, band});
    }
    simulate_all(&plan, schedule, trace);
    Timing timing = mean_timing(plan, schedule);
    arena_free(&scratch);
    return timing;
}
