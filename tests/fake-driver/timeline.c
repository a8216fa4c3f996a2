/* When each operation runs, and when it takes effect. */
#include <string.h>

#include "fake.h"

enum {
    RETRY_NS = 300000, /* between looks at an operation that waits for another process */
    KEPT_MARKS = 65536,
};

struct operation {
    struct work work;
    struct origin origin;
    index_array after;
    uint32_t mark;
    int64_t issued_ns;
    struct stamp times;
};

static uint32_t forgotten;                /* marks up to this one count as having ended at time 0 */
static time_array ends_ns;                /* of the operation with each later mark */
static ARRAY(struct operation *) untimed; /* in order of issue */
static ARRAY(struct operation *) timed;   /* whose effect is still to come */

/* With a random order, this takes the place of `timed`. It has a slot for each of the latest marks,
 * which is NULL until its operation is timed, and again once that has taken effect. */
static ARRAY(struct operation *) slots;
static uint32_t first_slot_mark = 1;

/* NULL for a mark before the first slot, whose operation has taken effect. */
static struct operation *slot_at(uint32_t mark)
{
    return mark < first_slot_mark ? NULL : slots.items[mark - first_slot_mark];
}

static int64_t end_of(uint32_t mark)
{
    return mark > forgotten ? ends_ns.items[mark - forgotten - 1] : 0;
}

/* Keeps the fake's own memory flat, so that a long run shows the recorder's. */
static void marks_forget(void)
{
    int64_t now_ns = fake_now_ns();
    uint32_t over = 0;

    while (over + KEPT_MARKS < ends_ns.count && ends_ns.items[over] <= now_ns)
        over++;
    forgotten += over;
    ends_ns.count -= over;
    memmove(ends_ns.items, ends_ns.items + over, ends_ns.count * sizeof *ends_ns.items);
}

/* An arrival flag holds the time of arrival, in microseconds that wrap. Returns the last, or
 * FAKE_PENDING.
 */
static int64_t barrier_join(const struct stand_in_arguments *arguments, int64_t arrival_ns)
{
    _Atomic uint32_t *arrivals = (_Atomic uint32_t *)arguments->barrier;
    _Atomic uint32_t *gave_up = (_Atomic uint32_t *)arguments->gave_up;
    uint32_t own_us = (uint32_t)(arrival_ns / 1000) | 1;
    int64_t last_ns = arrival_ns;

    if (arguments->arrivals)
        arrivals[arguments->arrival] = own_us;
    for (uint32_t i = 0; i < arguments->arrivals; i++) {
        uint32_t arrival_us = arrivals[i];

        if (!arrival_us && fake_now_ns() - arrival_ns > arguments->patience_ns)
            *gave_up = 1;
        if (!arrival_us)
            return *gave_up ? arrival_ns : FAKE_PENDING;
        last_ns = MAX(last_ns, arrival_ns + (int32_t)(arrival_us - own_us) * INT64_C(1000));
    }
    return last_ns;
}

/* False if its times are not yet known. */
static bool operation_time(struct operation *operation)
{
    const struct work *work = &operation->work;
    int64_t ready_ns = 0;

    array_each (mark, &operation->after)
        ready_ns = MAX(ready_ns, end_of(*mark));
    if (ready_ns == FAKE_PENDING)
        return false;
    if (work->type != CU_GRAPH_NODE_TYPE_EMPTY)
        ready_ns += operation->origin.node ? FAKE_GRAPH_GAP_NS : FAKE_GAP_NS;

    int64_t start_ns = MAX(operation->issued_ns, ready_ns) + work->lead_ns;
    bool stands_in = work->type == CU_GRAPH_NODE_TYPE_KERNEL && work->kernel.function->registers;
    int64_t met_ns = stands_in ? barrier_join(&work->kernel.stand_in, start_ns) : start_ns;

    if (work->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP && !work->effect)
        met_ns = MAX(start_ns, fake_value_reached_ns(work));
    if (met_ns == FAKE_PENDING)
        return false;
    operation->times = (struct stamp){start_ns, met_ns + work->busy_ns};
    ends_ns.items[operation->mark - forgotten - 1] = operation->times.end_ns;
    return true;
}

static void operations_time(void)
{
    uint32_t kept = 0;

    array_each (one, &untimed) {
        struct operation *operation = *one;

        if (!operation_time(operation)) {
            untimed.items[kept++] = operation;
            continue;
        }
        fake_cupti_activity(&operation->work, &operation->origin, operation->times);
        if (fake_random_order) {
            slots.items[operation->mark - first_slot_mark] = operation;
            continue;
        }
        array_free(&operation->after);
        if (operation->work.effect)
            fake_push(&timed, operation);
        else
            free(operation);
    }
    untimed.count = kept;
}

uint32_t fake_schedule(const struct work *work, index_array after, struct origin origin)
{
    struct operation *operation = malloc(sizeof *operation);

    must(operation);
    if (ends_ns.count && ends_ns.count % (2 * KEPT_MARKS) == 0)
        marks_forget();
    fake_push(&ends_ns, FAKE_PENDING);
    if (fake_random_order)
        fake_push(&slots, NULL);

    uint32_t mark = forgotten + ends_ns.count;

    *operation = (struct operation){*work, origin, after, mark, fake_now_ns(), {0}};
    fake_push(&untimed, operation);
    operations_time();
    return mark;
}

int64_t fake_known_end_ns(uint32_t mark)
{
    return end_of(mark);
}

int64_t fake_mark_ns(uint32_t mark)
{
    operations_time();
    return end_of(mark);
}

static int by_end(const void *left, const void *right)
{
    const struct operation *a = *(void *const *)left, *b = *(void *const *)right;

    return a->times.end_ns != b->times.end_ns ? COMPARE(a->times.end_ns, b->times.end_ns)
                                              : COMPARE(a->mark, b->mark);
}

static void effects_run_by_end(uint32_t mark)
{
    uint32_t kept = 0;

    array_sort(&timed, by_end);
    array_each (one, &timed) {
        struct operation *operation = *one;

        if (operation->times.end_ns > end_of(mark)) {
            timed.items[kept++] = operation;
            continue;
        }
        operation->work.effect(&operation->work, operation->times);
        free(operation);
    }
    timed.count = kept;
}

static uint32_t random_below(uint32_t count)
{
    static unsigned seed;

    return rand_r(&seed) % count;
}

/* Lets LAST take effect after all that it waits for, which it visits depth first and at random. */
static void effects_run_up_to(struct operation *last)
{
    ARRAY(struct operation *) path = {0};

    fake_push(&path, last);
    while (path.count) {
        struct operation *operation = path.items[path.count - 1];
        index_array *after = &operation->after;

        if (after->count) {
            uint32_t *chosen = &after->items[random_below(after->count)];
            struct operation *earlier = slot_at(*chosen);

            *chosen = after->items[--after->count];
            if (earlier)
                fake_push(&path, earlier);
            continue;
        }
        if (operation->work.effect)
            operation->work.effect(&operation->work, operation->times);
        slots.items[operation->mark - first_slot_mark] = NULL;
        array_free(after);
        free(operation);
        path.count--;
    }
    array_free(&path);
}

/* An operation that MARK does not wait for may take effect too, or stay for a later wait. */
static void effects_run_at_random(uint32_t mark)
{
    uint32_t over = 0;

    while (slot_at(mark)) {
        struct operation *chosen = slots.items[random_below(slots.count)];

        if (chosen)
            effects_run_up_to(chosen);
    }
    while (!untimed.count && over < slots.count && !slots.items[over])
        over++;
    first_slot_mark += over;
    slots.count -= over;
    if (over)
        memmove(slots.items, slots.items + over, slots.count * sizeof(struct operation *));
}

CUresult fake_await(uint32_t mark)
{
    while (fake_mark_ns(mark) == FAKE_PENDING)
        fake_sleep_until(fake_now_ns() + RETRY_NS);
    fake_sleep_until(end_of(mark));
    if (fake_random_order)
        effects_run_at_random(mark);
    else
        effects_run_by_end(mark);
    return fake_sticky;
}
