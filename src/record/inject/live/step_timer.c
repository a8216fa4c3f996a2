/* The host's clock will not do: a program that seldom waits gets a thousand launches ahead of its
 * GPU, and until then shows nothing of a change there. Nor may we wait for the GPU, which could
 * deadlock. So an event is recorded just before each step's first kernel, on that kernel's stream,
 * where it adds no order. Events are read later, once they have passed. */
#include "record/inject/live/step_timer.h"

#include <stdlib.h>

#include "kernels/driver.h"
#include "record/inject/live/cost.h"
#include "record/inject/streams.h"

enum {
    PENDING_LIMIT = 4096, /* steps that the host may be ahead; more than a stream can queue */
    UNEVEN_STEPS = 8,     /* after which a loop that is not evenly paced is timed all the same */
};

/* The beginning of a step. The counts are running totals. */
struct step_stamp {
    CUevent event;
    int64_t host_ns, spent_ns, nodes;
    uint64_t launches, calls, switches, loads;
    uint32_t loop, number;
    bool ends_steady; /* the step before it */
};

struct step_timer {
    uint32_t loop, steps; /* the steps since it was last decided what a step is */
    uint32_t number;      /* of the latest step */
    bool settled;
    uint32_t due;     /* steps that have begun since the latest stamp */
    bool ends_steady; /* for the stamp that is due */
    uint64_t launches;

    CUcontext context; /* of the events */
    uint32_t context_epoch;
    /* Counts of stamps: all, those whose step has been read, and those whose event serves again. */
    uint64_t made, read, reused;
    struct step_stamp stamps[PENDING_LIMIT];
};

struct live_cost live_cost;

static _Atomic uint32_t loops, context_epoch;
static _Atomic uint64_t loads;
static _Thread_local struct step_timer *own;

void step_timer_code_loaded(void)
{
    loads++;
}

void step_timer_context_destroying(void)
{
    context_epoch++;
}

void step_timer_begin(struct step_timer **timer, const struct step_tracker *tracker, bool revised)
{
    struct step_state state = step_tracker_state(tracker);

    own = *timer = *timer ?: calloc(1, sizeof **timer);
    if (!own) {
        spool_fail("out of memory");
        return;
    }
    if (revised || !own->loop) {
        own->loop = ++loops;
        own->steps = 0;
        own->settled = false;
    }
    own->settled |= state.steady || ++own->steps > UNEVEN_STEPS;
    own->ends_steady = own->settled && state.previous_typical;
    own->number = state.steps;
    own->due++;
}

/* A step that loads GPU code is still compiling. */
static void step_write(const struct step_stamp *from, const struct step_stamp *until, float step_ms)
{
    struct spool_step step = {
        .record.type = SPOOL_STEP,
        .loop = from->loop,
        .number = from->number,
        .start_ns = from->host_ns,
        .end_ns = until->host_ns,
        .duration_ns = (int64_t)((double)step_ms * NS_PER_MS),
        .spent_ns = until->spent_ns - from->spent_ns,
        .nodes = until->nodes - from->nodes,
        .launches = (uint32_t)(until->launches - from->launches),
        .calls = (uint32_t)(until->calls - from->calls),
        .switches = (uint32_t)(until->switches - from->switches),
    };

    if (!until->ends_steady || until->loop != from->loop || until->loads != from->loads)
        return;
    writer_put(definitions_lock(), SPOOL_ALWAYS, &step, sizeof step, NULL);
    definitions_unlock();
}

/* In its default mode, asking after an event would ruin any capture that is under way. */
void step_timer_collect(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    float step_ms;

    if (!own || own->read + 1 >= own->made || own->context_epoch != context_epoch ||
        cu.cuThreadExchangeStreamCaptureMode(&mode))
        return;
    for (; own->read + 1 < own->made; own->read++) {
        const struct step_stamp *from = &own->stamps[own->read % PENDING_LIMIT];
        const struct step_stamp *until = &own->stamps[(own->read + 1) % PENDING_LIMIT];

        if (cu.cuEventElapsedTime(&step_ms, from->event, until->event))
            break;
        step_write(from, until, step_ms);
    }
    cu.cuThreadExchangeStreamCaptureMode(&mode);
}

/* The events may have gone with their context, so they are neither read nor destroyed. */
static void events_abandon(struct step_timer *timer, CUcontext context)
{
    timer->reused = timer->read = timer->made;
    timer->context = context;
    timer->context_epoch = context_epoch;
}

/* An event that has been read serves again, so there are only as many as the host gets ahead. */
static int stamp_make(struct step_timer *timer, CUstream stream, struct error *err)
{
    CUevent event = NULL;

    if (timer->reused < timer->read)
        event = timer->stamps[timer->reused++ % PENDING_LIMIT].event;
    if ((!event && CU(err, cuEventCreate, &event, CU_EVENT_DEFAULT)) ||
        CU(err, cuEventRecord, event, stream))
        return -1;
    timer->stamps[timer->made++ % PENDING_LIMIT] = (struct step_stamp){
        .event = event,
        .host_ns = time_wall_ns(),
        .spent_ns = live_cost.spent_ns,
        .nodes = live_cost.nodes,
        .launches = timer->launches,
        .calls = live_cost.calls,
        .switches = live_cost.switches,
        .loads = loads,
        .loop = timer->loop,
        .number = timer->number,
        .ends_steady = timer->ends_steady && timer->due == 1,
    };
    timer->due = 0;
    return 0;
}

void step_timer_launch(struct local *local, const CUpti_CallbackData *call, CUstream stream)
{
    struct error err = {0};

    if (!own || stream_is_capturing(stream))
        return;
    if (own->due && (!own->context || own->context_epoch != context_epoch)) {
        events_abandon(own, call->context);
        stream_place(local, call, stream); /* which names the GPU in the spool */
    }
    if (own->due && call->context == own->context) {
        step_timer_collect();
        if (own->made - own->read < PENDING_LIMIT && stamp_make(own, stream, &err))
            spool_fail("a step could not be timed: %s", err.text);
    }
    own->launches++;
}
