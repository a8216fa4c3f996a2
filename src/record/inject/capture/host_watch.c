/* Vector clocks say which ops a wait covers. Each stream that has launched a watched op is a
 * source, and a clock holds, for each source, the end of the captured ops that it follows. Where
 * the order is in doubt, protection ends early: that can miss a race, but harms nothing. */
#include "record/inject/capture/host_watch.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/number.h"
#include "base/time.h"
#include "record/inject/host/libc.h"
#include "record/inject/host/protection.h"
#include "record/inject/local.h"
#include "record/inject/stacks.h"

#define HELPER_DELAY_NS (2 * NS_PER_MS)

enum {
    DEPTH_LIMIT = 64,
    HELPER_DELAY_LIMIT = 500, /* in a capture */
};

/* Clocks beside those of the handles. No handle has one of these values. */
enum {
    CLOCK_ENDED = 3, /* what the host has waited for */
    CLOCK_BLOCKING,  /* all streams that synchronise with the legacy one */
};

static const char *standing_obstacle;
static uint64_t driver_start, driver_end; /* of its code */

static _Atomic uint32_t unwinding, helper_delays;

static _Atomic bool is_on;
static struct {
    struct capture_builder *builder;
    enum host_watch_mode mode;
    ARRAY(uint64_t) sources;
    struct map clocks; /* by handle and source */
    bool out_of_memory;
} watch;

void host_watch_attach(void)
{
    void *program = dlopen(NULL, RTLD_LAZY);

    if (!program || !dlsym(program, "InitializeInjection") || !getenv(ENV_WATCH_HOST))
        standing_obstacle = "the program was started without weir's LD_PRELOAD";
    else if (!libc_is_redirected())
        standing_obstacle = "the C library's symbol table cannot be changed";
    else if (dlsym(program, "crosscall2"))
        standing_obstacle = "Go makes its own system calls";
    dlerror();
}

/* Asynchronous I/O takes its buffers from a ring that the kernel reads, with no call to see. */
static const char *mappings_read(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    const char *obstacle = maps ? NULL : "/proc/self/maps cannot be read";
    char *line = NULL, *rest;
    size_t room;

    while (maps && getline(&line, &room, maps) > 0) {
        if (strstr(line, "/[aio]") || strstr(line, "[io_uring]"))
            obstacle = "the program uses asynchronous I/O";
        if (strstr(line, " r-x") && strstr(line, "/libcuda.so")) {
            driver_start = strtoull(line, &rest, 16);
            driver_end = strtoull(rest + 1, NULL, 16);
        }
    }
    free(line);
    if (maps)
        fclose(maps);
    return obstacle;
}

static const char *obstacle_find(enum host_watch_mode mode)
{
    int shares_tables = 0;
    CUdevice device;

    if (mode == HOST_WATCH_OFF)
        return "--watch-host was off";
    if (!cu.cuCtxGetDevice(&device))
        cu.cuDeviceGetAttribute(&shares_tables,
                                CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
                                device);
    if (shares_tables)
        return "this GPU uses the host's page tables";
    return standing_obstacle ?: mappings_read();
}

/* That includes the host functions that it calls, which streams put in order. */
static bool is_in_driver(void)
{
    void *returns[DEPTH_LIMIT];

    for (int i = backtrace(returns, DEPTH_LIMIT); i--;)
        if ((uint64_t)returns[i] - driver_start < driver_end - driver_start)
            return true;
    return false;
}

/* A helper of a Python thread, as in an OpenMP team that fills a tensor, has no line to show. It is
 * held for a moment, so that the thread that has one gets to the memory first. That one's first
 * unwinding can take long, as it reads tables from disk. */
static void helper_hold(void)
{
    while (helper_delays++ < HELPER_DELAY_LIMIT) {
        time_sleep(HELPER_DELAY_NS);
        if (!unwinding)
            break;
    }
}

static uint32_t access_locate(uint64_t instruction, bool in_range)
{
    struct local *local = local_get();

    if (!local || local->busy)
        return NONE;
    local->busy = true;
    unwinding++;

    int64_t start_ns = time_wall_ns();
    uint32_t stack = is_in_driver() ? NONE : stack_at_fault(NATIVE_WITHOUT_PYTHON, instruction);

    unwinding--;
    if (!stack && in_range) {
        helper_hold();
        stack = stack_at_fault(NATIVE_ALWAYS, instruction);
    }
    local_charge(local, time_wall_ns() - start_ns);
    local->busy = false;
    return stack;
}

void host_watch_begin(struct capture_builder *builder, enum host_watch_mode mode)
{
    const char *obstacle = obstacle_find(mode);
    void *unused;

    snprintf(spool->host_unwatched, sizeof spool->host_unwatched, "%s", obstacle ?: "");
    if (obstacle)
        return;
    backtrace(&unused, 1); /* the first call loads the unwinder */
    protection_begin(access_locate);
    watch.builder = builder;
    watch.mode = mode;
    helper_delays = 0;
    is_on = true;
}

bool host_watch_is_on(void)
{
    return is_on;
}

static uint32_t clock_get(uint64_t handle, uint32_t source)
{
    uint32_t end = map_get(&watch.clocks, handle, source);

    return end == NONE ? 0 : end;
}

static void clock_set(uint64_t handle, uint32_t source, uint32_t end)
{
    if (end != clock_get(handle, source) && map_try_put(&watch.clocks, handle, source, end))
        watch.out_of_memory = true;
}

static void clock_join(uint64_t into, uint64_t from)
{
    for (uint32_t source = 0; source < watch.sources.count; source++)
        clock_set(into, source, MAX(clock_get(into, source), clock_get(from, source)));
}

static uint64_t stream_handle(CUstream stream)
{
    static _Thread_local char own_stream;

    return stream == CU_STREAM_PER_THREAD ? (uint64_t)&own_stream : (uint64_t)stream;
}

static bool stream_is_blocking(CUstream stream)
{
    unsigned flags = 0;

    return stream == CU_STREAM_LEGACY || cu.cuStreamGetFlags(stream, &flags) ||
           !(flags & CU_STREAM_NON_BLOCKING);
}

static uint32_t source_of(uint64_t stream)
{
    array_each (source, &watch.sources)
        if (*source == stream)
            return array_index(&watch.sources, source);
    watch.out_of_memory |= array_try_push(&watch.sources, stream) != 0;
    return watch.sources.count - 1;
}

static struct captured_op *captured_op_at(uint32_t index)
{
    return &watch.builder->manifest.capture->captured_ops.items[index];
}

static bool range_end(const struct protected_range *range, int64_t time_ns)
{
    int64_t *watched_ns = &captured_op_at(range->captured_op)->watched_ns;

    *watched_ns = MIN(*watched_ns, range->opened_ns ?: time_ns);
    return true;
}

static bool range_is_covered(const struct protected_range *range, void *unused)
{
    (void)unused;
    return range->captured_op < clock_get(CLOCK_ENDED, range->source) &&
           (!range->outlasts_wait || range->opened_ns) && range_end(range, time_wall_ns());
}

static bool range_is_any(const struct protected_range *range, void *time_ns)
{
    return range_end(range, *(const int64_t *)time_ns);
}

static bool range_is_freed(const struct protected_range *range, void *context)
{
    const struct allocation *freed = context;

    return range->start - freed->address < (uint64_t)freed->size_bytes &&
           range_end(range, time_wall_ns());
}

static const struct allocation *pinned_at(uint64_t address)
{
    const struct allocation *allocation = memory_find(watch.builder->memory, address);

    return allocation && allocation->kind == REGION_PINNED ? allocation : NULL;
}

/* Watches SIZE_BYTES at ADDRESS for the op INDEX of STREAM, if they are pinned. Anything may lie
 * beside memory that the program has registered, so only its whole pages are protected. Another
 * process may share it, so nothing follows from its not being accessed after a wait. */
static void range_watch(uint32_t index, uint64_t stream, uint64_t address, int64_t size_bytes,
                        uint8_t access)
{
    const struct allocation *allocation = pinned_at(address);
    struct captured_op *captured_op = captured_op_at(index);

    if (!allocation)
        return;

    uint64_t unit = allocation->registered ? (uint64_t)getpagesize() : 1;
    uint64_t end = address + (uint64_t)size_bytes;
    struct protected_range range = {
        .start = MAX(address, DIVIDE_UP(allocation->address, unit) * unit),
        .end = MIN(end, (allocation->address + (uint64_t)allocation->size_bytes) / unit * unit),
        .captured_op = index,
        .source = source_of(stream),
        .access = access,
        .outlasts_wait = watch.mode == HOST_WATCH_ALL && !allocation->registered &&
                         captured_op->kind != CAPTURED_OP_KERNEL,
    };
    bool added = range.start < range.end && !allocation->unwritable && !watch.out_of_memory &&
                 protection_add(range);

    clock_set(stream, range.source, index + 1);
    if (!added || range.start != address || range.end != end)
        captured_op->watched_ns = time_wall_ns();
    else if (!captured_op->watched_ns)
        captured_op->watched_ns = INT64_MAX;
}

/* Where a kernel reads and writes is not known yet, so all that it points into is watched. */
static void op_watch(uint32_t index, uint64_t stream)
{
    const struct captured_op *op = captured_op_at(index);
    const uint8_t *arguments = captured_op_arguments(watch.builder->manifest.capture, op);
    const struct allocation *previous = NULL;

    if (op->kind == CAPTURED_OP_COPY)
        range_watch(index, stream, op->from.address, captured_op_extent_bytes(op, &op->from),
                    ACCESS_WRITE);
    if (op->kind == CAPTURED_OP_COPY || op->kind == CAPTURED_OP_SET)
        range_watch(index, stream, op->to.address, captured_op_extent_bytes(op, &op->to),
                    ACCESS_READ | ACCESS_WRITE);
    for (uint64_t word, at = 0;
         op->kind == CAPTURED_OP_KERNEL && at + sizeof word <= op->argument_bytes;
         at += sizeof word) {
        const struct allocation *allocation =
            pinned_at(*(uint64_t *)memcpy(&word, arguments + at, sizeof word));

        if (allocation && allocation != previous)
            range_watch(index, stream, allocation->address, allocation->size_bytes,
                        ACCESS_READ | ACCESS_WRITE);
        previous = allocation ?: previous;
    }
}

/* Whether the host has waited for the op INDEX by the time that its CALL returns. */
static bool op_blocks(const struct host_call *call, uint32_t index)
{
    const struct captured_op *op = captured_op_at(index);

    if (call->role != CALL_LAUNCH || op->kind == CAPTURED_OP_KERNEL)
        return false;

    bool to_pinned = pinned_at(op->to.address);
    bool from_host =
        op->kind == CAPTURED_OP_COPY && (!op->from.address || pinned_at(op->from.address));

    return !op->to.address || (to_pinned && from_host) ||
           (call->synchronous && (to_pinned || from_host));
}

/* Returns whether the host has waited for the stream. */
static bool stream_call_follow(const struct host_call *call)
{
    uint64_t stream = stream_handle(call->stream), event = (uint64_t)call->event;
    bool blocking = watch.sources.count && stream_is_blocking(call->stream);
    bool waits = call->role == CALL_STREAM_SYNC || call->role == CALL_STREAM_QUERY;

    if (blocking)
        clock_join(stream,
                   call->stream == CU_STREAM_LEGACY ? CLOCK_BLOCKING : (uint64_t)CU_STREAM_LEGACY);
    if (call->role == CALL_STREAM_WAIT)
        clock_join(stream, event);
    for (uint32_t source = 0; call->role == CALL_RECORD && source < watch.sources.count; source++)
        clock_set(event, source, clock_get(stream, source));
    for (uint32_t i = call->first_op; i < call->ops_end; i++) {
        waits |= op_blocks(call, i);
        if (!waits)
            op_watch(i, stream);
    }
    if (blocking || (watch.sources.count && stream_is_blocking(call->stream)))
        clock_join(CLOCK_BLOCKING, stream);
    return waits;
}

int host_watch_follow(const struct host_call *call)
{
    if (!is_on)
        return 0;
    if (call->role >= SPOOL_CALL_UNMODELLED) {
        protection_remove(range_is_any, &(int64_t){time_wall_ns()});
        return 0;
    }
    if (call->role == CALL_DEVICE_SYNC || call->role == SPOOL_CALL_FREE)
        array_each (source, &watch.sources)
            clock_join(CLOCK_ENDED, *source);
    else if (call->role == CALL_EVENT_SYNC || call->role == CALL_EVENT_QUERY)
        clock_join(CLOCK_ENDED, (uint64_t)call->event);
    else if (call->stream && stream_call_follow(call))
        clock_join(CLOCK_ENDED, stream_handle(call->stream));
    else
        return watch.out_of_memory ? -1 : 0;
    protection_remove(range_is_covered, NULL);
    return watch.out_of_memory ? -1 : 0;
}

void host_watch_forget(const struct allocation *allocation)
{
    if (is_on && allocation->kind == REGION_PINNED)
        protection_remove(range_is_freed, (void *)allocation);
}

int host_watch_end(void)
{
    if (!is_on)
        return 0;
    is_on = false;
    protection_remove(range_is_any, &(int64_t){INT64_MAX});
    array_free(&watch.sources);
    map_free(&watch.clocks);
    watch.out_of_memory = false;
    return protection_end(&watch.builder->manifest.capture->host_accesses);
}
