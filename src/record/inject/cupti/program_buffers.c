#include "record/inject/cupti/program_buffers.h"

#include <pthread.h>
#include <string.h>

#include "base/time.h"
#include "record/inject/cupti/clients.h"
#include "record/inject/profiler.h"

enum {
    CLOCK_READINGS = 3
};

/* One moment on both clocks. */
struct clock_pair {
    int64_t wall_ns;
    uint64_t ticks;
};

/* The program's callbacks run under this, and may call CUPTI from there. */
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct {
    CUpti_BuffersCallbackRequestFunc request;
    CUpti_BuffersCallbackCompleteFunc complete;
    CUpti_TimestampCallbackFunc clock; /* NULL for CUPTI's own */
    struct clock_pair origin;
    bool expected[KIND_LIMIT], expects_any;
    uint8_t *buffer;
    size_t size, used;
} program;

/* Where a record of each kind has its times; 0 for none. A kind that is not listed keeps CUPTI's.
 */
#define INTERVAL(type)                                                                             \
    {                                                                                              \
        offsetof(type, start), offsetof(type, end)                                                 \
    }
static const uint16_t time_offsets[KIND_LIMIT][2] = {
    [CUPTI_ACTIVITY_KIND_KERNEL] = INTERVAL(CUpti_ActivityKernel9),
    [CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] = INTERVAL(CUpti_ActivityKernel9),
    [CUPTI_ACTIVITY_KIND_MEMCPY] = INTERVAL(CUpti_ActivityMemcpy5),
    [CUPTI_ACTIVITY_KIND_MEMCPY2] = INTERVAL(CUpti_ActivityMemcpyPtoP4),
    [CUPTI_ACTIVITY_KIND_MEMSET] = INTERVAL(CUpti_ActivityMemset4),
    [CUPTI_ACTIVITY_KIND_DRIVER] = INTERVAL(CUpti_ActivityAPI),
    [CUPTI_ACTIVITY_KIND_RUNTIME] = INTERVAL(CUpti_ActivityAPI),
    [CUPTI_ACTIVITY_KIND_SYNCHRONIZATION] = INTERVAL(CUpti_ActivitySynchronization),
    [CUPTI_ACTIVITY_KIND_OVERHEAD] = INTERVAL(CUpti_ActivityOverhead3),
    [CUPTI_ACTIVITY_KIND_GRAPH_TRACE] = INTERVAL(CUpti_ActivityGraphTrace2),
    [CUPTI_ACTIVITY_KIND_MARKER] = {offsetof(CUpti_ActivityMarker2, timestamp)},
};

/* The quickest of a few readings, as the thread may be preempted in one. */
static struct clock_pair clocks_read(void)
{
    struct clock_pair best = {0};
    int64_t least_ns = INT64_MAX;

    for (int i = 0; i < CLOCK_READINGS; i++) {
        int64_t before_ns = time_wall_ns();
        uint64_t ticks = program.clock();
        int64_t taken_ns = time_wall_ns() - before_ns;

        if (taken_ns < least_ns) {
            least_ns = taken_ns;
            best = (struct clock_pair){before_ns + taken_ns / 2, ticks};
        }
    }
    return best;
}

/* Interpolates between the origin and NOW. A time of 0 means that it is unknown. */
static void times_convert(CUpti_Activity *record, struct clock_pair now)
{
    double ticks_per_ns =
        (double)(now.ticks - program.origin.ticks) / (double)(now.wall_ns - program.origin.wall_ns);

    for (int i = 0; i < 2 && time_offsets[record->kind][i]; i++) {
        uint64_t *time = (uint64_t *)((char *)record + time_offsets[record->kind][i]);

        if (*time)
            *time = now.ticks + (int64_t)((double)((int64_t)*time - now.wall_ns) * ticks_per_ns);
    }
}

static void buffer_complete(void)
{
    uint8_t *buffer = program.buffer;

    program.buffer = NULL;
    if (buffer)
        program.complete(NULL, 0, buffer, program.size, program.used);
}

static void buffer_request(void)
{
    size_t most_records;

    if (program.buffer || !program.request)
        return;
    program.size = program.used = 0;
    program.request(&program.buffer, &program.size, &most_records);
}

static void record_copy(const CUpti_Activity *record, size_t size, struct clock_pair now)
{
    if ((unsigned)record->kind >= KIND_LIMIT || !program.expected[record->kind])
        return;
    if (program.used + size > program.size)
        buffer_complete();
    buffer_request();
    if (!program.buffer || program.used + size > program.size)
        return;

    CUpti_Activity *copy = memcpy(program.buffer + program.used, record, size);

    program.used += size;
    if (program.clock)
        times_convert(copy, now);
}

/* CUPTI does not tell a record's size: it reaches up to the next. */
static void records_copy(uint8_t *buffer, size_t valid_size)
{
    struct clock_pair now = program.clock ? clocks_read() : (struct clock_pair){0};
    CUpti_Activity *next = NULL;
    CUptiResult result = cupti.cuptiActivityGetNextRecord(buffer, valid_size, &next);

    while (!result) {
        const CUpti_Activity *record = next;

        result = cupti.cuptiActivityGetNextRecord(buffer, valid_size, &next);
        record_copy(record, (result ? buffer + valid_size : (uint8_t *)next) - (uint8_t *)record,
                    now);
    }
    /* An incomplete record went along with the last, and a reader will stop at it. */
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) {
        buffer_complete();
        buffer_request();
    }
}

void program_buffers_copy(uint8_t *buffer, size_t valid_size)
{
    pthread_mutex_lock(&mutex);
    if (program.expects_any)
        records_copy(buffer, valid_size);
    pthread_mutex_unlock(&mutex);
}

void program_buffers_register(CUpti_BuffersCallbackRequestFunc request,
                              CUpti_BuffersCallbackCompleteFunc complete)
{
    pthread_mutex_lock(&mutex);
    buffer_complete();
    program.request = request;
    program.complete = complete;
    if (program.expects_any)
        buffer_request();
    pthread_mutex_unlock(&mutex);
}

void program_buffers_set_clock(CUpti_TimestampCallbackFunc clock)
{
    pthread_mutex_lock(&mutex);
    if (program.clock != clock) {
        program.clock = clock;
        program.origin = clock ? clocks_read() : (struct clock_pair){0};
    }
    pthread_mutex_unlock(&mutex);
}

uint64_t program_buffers_now(void)
{
    pthread_mutex_lock(&mutex);

    uint64_t now = program.clock ? program.clock() : (uint64_t)time_wall_ns();

    pthread_mutex_unlock(&mutex);
    return now;
}

/* torch.profiler flushes only if it has lent a buffer, so one is held for as long as records may
 * come. */
void program_buffers_expect(CUpti_ActivityKind kind)
{
    pthread_mutex_lock(&mutex);
    program.expected[kind] = program.expects_any = true;
    buffer_request();
    pthread_mutex_unlock(&mutex);
}

void program_buffers_flush(void)
{
    pthread_mutex_lock(&mutex);
    buffer_complete();
    program.expects_any = false;
    for (int kind = 0; kind < KIND_LIMIT; kind++)
        program.expects_any |= program.expected[kind] = client_has_kind(CLIENT_PROGRAM, kind);
    if (program.expects_any)
        buffer_request();
    pthread_mutex_unlock(&mutex);
}
