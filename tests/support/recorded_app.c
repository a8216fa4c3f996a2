#include "support/recorded_app.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/number.h"
#include "base/time.h"
#include "support/sketch.h"

#define TICK_NS (10 * NS_PER_US)

struct app_call {
    uint32_t thread, name, blocks;
    char kind;
};

static void must(bool holds)
{
    if (!holds)
        abort();
}

/* Valid until the next. */
static char *line_read(gzFile file)
{
    static char line[1 << 16];

    must(gzgets(file, line, sizeof line));
    line[strcspn(line, "\n")] = 0;
    return line;
}

static uint32_t number_read(char **text)
{
    return (uint32_t)strtoul(*text, text, 10);
}

static void threads_read(struct sketch *sketch, gzFile file, uint32_t count)
{
    struct trace *trace = sketch->trace;

    for (uint32_t i = 0; i < count; i++) {
        char *line = line_read(file);
        uint32_t index = i ? sketch_thread(sketch, 0) : 0;
        struct thread *thread = &trace->threads.items[index];

        thread->tid = trace->processes.items[0].pid + (number_read(&line) ? 0 : i + 1);
        thread->name = names_add(&trace->names, line + 1);
    }
}

static void call_add(struct sketch *sketch, const struct app_call *call, const char *name)
{
    struct shape copy = {.bytes = 8,
                         .direction = call->kind == 'U'   ? DIRECTION_HTOD
                                      : call->kind == 'D' ? DIRECTION_DTOH
                                                          : DIRECTION_DTOD};

    sketch->thread = call->thread;
    sketch->stream_ready_ns.items[0] = 0;
    if (call->kind == 'W') {
        sketch_sync(sketch, 0);
    } else if (call->kind == 'K') {
        sketch_kernel(sketch, 0, name, call->blocks, 1);
    } else if (call->kind == 'G') {
        uint32_t first = sketch_op(sketch, 0, OP_GRAPH, name, &(struct shape){0}, 1);

        for (uint32_t i = 1; i < call->blocks; i++)
            array_push(&sketch->trace->ops, sketch->trace->ops.items[first]);
    } else {
        sketch_op(sketch, 0, OP_COPY, name, &copy, 1);
    }
}

static void calls_read(struct sketch *sketch, gzFile file, uint32_t count, const index_array *names,
                       const struct app_window *window)
{
    struct app_call *calls = zeroed_new(count, sizeof *calls);
    int64_t tick_ns = 0, start_ns = 0;

    must(calls && names->items);
    for (uint32_t i = 0; i < count; i++) {
        char *line = line_read(file);

        calls[i].thread = number_read(&line);
        calls[i].kind = line[1];
        line += 2;
        calls[i].name = names->items[number_read(&line)];
        calls[i].blocks = number_read(&line);
    }
    for (uint32_t i = 0; i < count; i++) {
        char *line = line_read(file);

        tick_ns += number_read(&line) * TICK_NS;
        start_ns = MAX(tick_ns, start_ns + 2);
        if (start_ns < window->from_ns || start_ns >= window->until_ns)
            continue;
        sketch->now_ns = start_ns + (start_ns >= window->pause_ns ? window->delay_ns : 0);
        call_add(sketch, &calls[i], trace_name(sketch->trace, calls[i].name));

        struct call *call = &sketch->trace->calls.items[sketch->trace->calls.count - 1];

        /* Short of the rounded time, so that it ends before the next call. */
        call->end_ns = call->start_ns + 1 + number_read(&line) * TICK_NS * 9 / 10;
    }
    free(calls);
}

struct trace *recorded_app_load(const char *name, const struct app_window *window,
                                time_array *own_ns)
{
    static const struct app_window whole = {.until_ns = INT64_MAX};
    struct sketch sketch = sketch_new();
    index_array names = {0};
    char path[4096];

    snprintf(path, sizeof path, "%s/tests/data/apps/%s.gz", SOURCE_ROOT, name);

    gzFile file = gzopen(path, "r");

    must(file);
    for (char *line = line_read(file); *line;)
        array_push(own_ns, (int64_t)(strtod(line, &line) * NS_PER_MS));

    char *counts = line_read(file);
    uint32_t threads = number_read(&counts), name_count = number_read(&counts);
    uint32_t calls = number_read(&counts);

    sketch_stream(&sketch, 0, 7, STREAM_NON_BLOCKING);
    threads_read(&sketch, file, threads);
    for (uint32_t i = 0; i < name_count; i++)
        array_push(&names, names_add(&sketch.trace->names, line_read(file)));
    calls_read(&sketch, file, calls, &names, window ? window : &whole);
    gzclose(file);
    array_free(&names);
    return sketch_finish(&sketch);
}
