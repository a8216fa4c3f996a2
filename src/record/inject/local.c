#include "record/inject/local.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/text.h"

static _Thread_local struct local *own;
static pthread_key_t exit_key;
static bool has_exit_key;

static void local_free(void *state)
{
    struct local *local = state;

    own = NULL;
    writer_close(&local->writer);
    map_free(&local->stream_index);
    array_free(&local->streams);
    array_free(&local->ranges);
    array_free(&local->range_texts);
    array_free(&local->nccl_calls);
    free(local);
}

static void exit_key_create(void)
{
    has_exit_key = !pthread_key_create(&exit_key, local_free);
}

struct local *local_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (own)
        return own;
    pthread_once(&once, exit_key_create);
    own = calloc(1, sizeof *own);
    if (own && has_exit_key)
        pthread_setspecific(exit_key, own);
    return own;
}

bool thread_runs_backward(void)
{
    static _Thread_local char name[16];

    if (!*name)
        prctl(PR_GET_NAME, name);
    return text_starts(name, "pt_autograd");
}

void local_enter(struct local *local, uint32_t window)
{
    const struct open_range *ranges = local->ranges.items;
    uint32_t count = local->ranges.count;

    if (local->window != window) {
        local->window = window;
        local->writer.tid = gettid();
        local->own_ns = local->skipped = 0;
        local->written_range = 0;
        map_free(&local->stream_index);
        local->streams.count = 0;
    }
    for (uint32_t i = LEADING(count, ranges[at].id <= local->written_range); i < count; i++) {
        struct spool_range begin = {
            .record.type = SPOOL_RANGE_BEGIN, .id = ranges[i].id, .time_ns = ranges[i].start_ns};

        local_put(local, &begin, sizeof begin, local->range_texts.items + ranges[i].text);
        local->written_range = begin.id;
    }
}
