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

/* A seat holds the time of arrival, in microseconds that wrap. Returns the last, or FAKE_PENDING.
 */
static int64_t meeting_join(const struct stand_in_arguments *arguments, int64_t arrival_ns)
{
    _Atomic uint32_t *seats = (_Atomic uint32_t *)arguments->meeting;
    _Atomic uint32_t *gave_up = (_Atomic uint32_t *)arguments->gave_up;
    uint32_t own_us = (uint32_t)(arrival_ns / 1000) | 1;
    int64_t last_ns = arrival_ns;

    if (arguments->seats)
        seats[arguments->seat] = own_us;
    for (uint32_t i = 0; i < arguments->seats; i++) {
        uint32_t seat_us = seats[i];

        if (!seat_us && fake_now_ns() - arrival_ns > arguments->patience_ns)
            *gave_up = 1;
        if (!seat_us)
            return *gave_up ? arrival_ns : FAKE_PENDING;
        last_ns = MAX(last_ns, arrival_ns + (int32_t)(seat_us - own_us) * INT64_C(1000));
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
    int64_t met_ns = stands_in ? meeting_join(&work->kernel.stand_in, start_ns) : start_ns;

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
        array_free(&operation->after);
        fake_cupti_activity(&operation->work, &operation->origin, operation->times);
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

    uint32_t mark = forgotten + ends_ns.count;

    *operation = (struct operation){*work, origin, after, mark, fake_now_ns(), {0}};
    fake_push(&untimed, operation);
    operations_time();
    return mark;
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

CUresult fake_await(uint32_t mark)
{
    uint32_t kept = 0;

    while (fake_mark_ns(mark) == FAKE_PENDING)
        fake_sleep_until(fake_now_ns() + RETRY_NS);
    fake_sleep_until(end_of(mark));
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
    return fake_sticky;
}
