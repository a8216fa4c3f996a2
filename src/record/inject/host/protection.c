#include "record/inject/host/protection.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/number.h"
#include "base/time.h"

enum {
    SPAN_LIMIT = 1024,
    ACCESS_LIMIT = 16384,
    IO_SLOTS = 256,
    /* A span that was opened this often stays open. That bounds the cost, and no thread can starve
     * because another renews its page before each retry. */
    OPENING_LIMIT = 64,
};

enum level {
    LEVEL_OPEN,
    LEVEL_READ_ONLY,
    LEVEL_CLOSED
};

/* The part of a range in its first page, in its last, or between them. An access to a neighbour in
 * a shared page therefore opens only that page. */
struct span {
    struct protected_range range;
    uint64_t page_start, page_end;
    uint8_t wanted, level; /* enum level; a page has the highest of its spans' */
    uint8_t openings;
    bool changed, over;
};

/* Its holder takes no signal, so a handler may wait for it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sigset_t holder_mask;

static struct span spans[SPAN_LIMIT];
static _Atomic uint32_t span_count;
static _Atomic bool any_open; /* and to be renewed */
static uint64_t page_changes;

static struct host_access seen[ACCESS_LIMIT];
static uint32_t seen_count;
static access_locator *locator;

static struct sigaction program_action;
static pid_t handling_pid; /* while the handler is ours */

/* The memory of system calls in progress. A call fills its slot before it reads `span_count`, and a
 * span is counted before the slots are read, so one of them sees the other. */
static struct io_slot {
    _Atomic uint64_t start, end;
    _Atomic bool taken;
} io_slots[IO_SLOTS];
static _Atomic uint32_t slotless_calls;

/* The C library's sigaction(), past the one in libc.c. */
extern int libc_sigaction(int, const struct sigaction *, struct sigaction *) __asm__("__sigaction");

static void lock(void)
{
    sigset_t all, old;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pthread_mutex_lock(&mutex);
    holder_mask = old;
}

static void unlock(void)
{
    sigset_t old = holder_mask;

    pthread_mutex_unlock(&mutex);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static bool pages_meet(const struct span *span, uint64_t start, uint64_t end)
{
    return span->page_start < end && start < span->page_end;
}

static void span_set(struct span *span, enum level level)
{
    span->changed |= span->level != level;
    span->level = level;
}

static void span_miss(struct span *span)
{
    if (!span->range.opened_ns)
        span->range.opened_ns = time_wall_ns();
}

/* Higher levels come later, and mend the pages that they share with lower ones. */
static void pages_update(void)
{
    static const int flags[] = {PROT_READ | PROT_WRITE, PROT_READ, PROT_NONE};

    for (enum level level = LEVEL_OPEN; level <= LEVEL_CLOSED; level++) {
        for (struct span *span = spans; span < spans + span_count; span++) {
            if (!span->changed || span->level != level)
                continue;
            if (mprotect((void *)span->page_start, span->page_end - span->page_start, flags[level]))
                span_miss(span); /* as in a huge page */
            span->changed = false;
            page_changes++;
            for (struct span *other = spans; other < spans + span_count; other++)
                other->changed |=
                    other->level > level && pages_meet(other, span->page_start, span->page_end);
        }
    }
}

/* The highest level of the pages from START to END. */
static enum level level_of(uint64_t start, uint64_t end)
{
    enum level level = LEVEL_OPEN;

    for (struct span *span = spans; span < spans + span_count; span++)
        if (span->level > level && pages_meet(span, start, end))
            level = span->level;
    return level;
}

/* Lowers those pages to LEVEL, for the program unless STACK is NONE. */
static void pages_open(uint64_t start, uint64_t end, enum level level, uint32_t stack)
{
    for (struct span *span = spans; span < spans + span_count; span++) {
        if (span->level <= level || !pages_meet(span, start, end))
            continue;
        span_set(span, level);
        if (stack != NONE)
            span_miss(span);
        if (++span->openings == OPENING_LIMIT) {
            span->wanted = LEVEL_OPEN;
            span_set(span, LEVEL_OPEN);
            span_miss(span);
        }
        any_open = true;
    }
    pages_update();
}

/* Notes an ACCESS for each range that it meets, and lets it through. */
static void access_admit(uint64_t start, uint64_t end, uint8_t access, uint32_t stack)
{
    int64_t now_ns = time_wall_ns();

    for (struct span *span = spans; span < spans + span_count; span++) {
        uint64_t first = MAX(start, span->range.start), last = MIN(end, span->range.end);

        if (first < last && access & span->range.access && stack != NONE &&
            seen_count < ACCESS_LIMIT)
            seen[seen_count++] = (struct host_access){.time_ns = now_ns,
                                                      .address = first,
                                                      .size_bytes = (int64_t)(last - first),
                                                      .captured_op = span->range.captured_op,
                                                      .stack = stack,
                                                      .access = access};
    }
    pages_open(start, end, access == ACCESS_READ ? LEVEL_READ_ONLY : LEVEL_OPEN, stack);
}

/* Call it without the lock. */
static uint32_t access_locate(uint64_t start, uint64_t end, uint64_t instruction)
{
    lock();

    bool is_protected = level_of(start, end) != LEVEL_OPEN, in_range = false;

    for (struct span *span = spans; span < spans + span_count; span++)
        in_range |= span->range.start < end && start < span->range.end;
    unlock();
    return is_protected ? locator(instruction, in_range) : NONE;
}

/* A child of vfork() shares the pages, but has its own action. */
static void handler_restore(void)
{
    if (!handling_pid)
        return;
    pages_open(0, UINT64_MAX, LEVEL_OPEN, 0);
    libc_sigaction(SIGSEGV, &program_action, NULL);
    if (handling_pid == getpid())
        handling_pid = 0;
}

static uint64_t instruction_of(const ucontext_t *context)
{
#ifdef __x86_64__
    return (uint64_t)context->uc_mcontext.gregs[REG_RIP];
#else
    return context->uc_mcontext.pc;
#endif
}

/* Another thread may have changed the page since the fault, so the instruction is first retried,
 * and only a fault that comes again with no change between is judged. Not every kernel says whether
 * it was a write: it is taken for a read, until it also faults on the read-only page. */
static void fault_judge(uint64_t address, uint64_t instruction, uint32_t stack)
{
    static _Thread_local struct {
        uint64_t address, instruction, page_changes;
        uint32_t first_read, reads_end; /* what it added to `seen` */
    } last;

    if (last.address != address || last.instruction != instruction)
        last.first_read = last.reads_end = 0;

    bool repeated = last.address == address && last.page_changes == page_changes;
    enum level level = level_of(address, address + 1);

    last.address = address;
    last.instruction = instruction;
    last.page_changes = page_changes;
    if (repeated && level == LEVEL_CLOSED) {
        last.first_read = seen_count;
        access_admit(address, address + 1, ACCESS_READ, stack);
        last.reads_end = seen_count;
    } else if (repeated && level == LEVEL_READ_ONLY) {
        while (last.first_read < last.reads_end)
            seen[last.first_read++].access = 0;
        access_admit(address, address + 1, ACCESS_WRITE, stack);
    } else if (repeated) {
        handler_restore(); /* the fault is the program's own, and its action gets the next */
    }
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    uint64_t address = (uint64_t)info->si_addr, instruction = instruction_of(context);
    bool sent = info->si_code <= 0;
    uint32_t stack = sent ? NONE : access_locate(address, address + 1, instruction);

    lock();
    if (sent)
        handler_restore();
    else
        fault_judge(address, instruction, stack);
    unlock();
    if (sent)
        raise(signal);
    errno = saved_errno;
}

static void handler_install(int flags)
{
    struct sigaction old,
        ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART | flags};

    libc_sigaction(SIGSEGV, &ours, &old);
    if (old.sa_sigaction != on_fault)
        program_action = old;
    handling_pid = getpid();
}

static bool io_uses(const struct span *span)
{
    for (const struct io_slot *slot = io_slots; slot < io_slots + IO_SLOTS; slot++) {
        uint64_t end = slot->end;

        if (end && pages_meet(span, slot->start, end))
            return true;
    }
    return slotless_calls;
}

/* Reading a stack needs more room than an alternate stack may have, so the handler uses none. */
static void spans_close(void)
{
    handler_install(0);
    any_open = false;
    for (struct span *span = spans; span < spans + span_count; span++) {
        if (span->level == span->wanted)
            continue;
        if (io_uses(span)) {
            span_miss(span);
            any_open = true;
        } else {
            span_set(span, span->wanted);
        }
    }
    pages_update();
}

void protection_begin(access_locator *locate)
{
    locator = locate;
}

bool protection_add(struct protected_range range)
{
    uint64_t page_bytes = (uint64_t)getpagesize();
    uint64_t inner_start = MIN(DIVIDE_UP(range.start, page_bytes) * page_bytes, range.end);
    const uint64_t cuts[] = {range.start, inner_start,
                             MAX(range.end / page_bytes * page_bytes, inner_start), range.end};

    lock();

    bool fits = span_count + LENGTH(cuts) - 1 <= SPAN_LIMIT;

    for (size_t i = 1; fits && i < LENGTH(cuts); i++) {
        range.start = cuts[i - 1];
        range.end = cuts[i];
        if (range.start == range.end)
            continue;
        spans[span_count] = (struct span){
            .range = range,
            .page_start = range.start / page_bytes * page_bytes,
            .page_end = DIVIDE_UP(range.end, page_bytes) * page_bytes,
            .wanted = range.access & ACCESS_READ ? LEVEL_CLOSED : LEVEL_READ_ONLY,
        };
        span_count++;
    }
    if (fits)
        spans_close();
    unlock();
    return fits;
}

void protection_renew(void)
{
    if (!any_open)
        return;
    lock();
    spans_close();
    unlock();
}

void protection_remove(range_test *is_over, void *context)
{
    uint32_t kept = 0;

    if (!span_count)
        return;
    lock();
    for (struct span *span = spans; span < spans + span_count; span++)
        if ((span->over = is_over(&span->range, context)))
            span_set(span, LEVEL_OPEN);
    pages_update();
    for (struct span *span = spans; span < spans + span_count; span++)
        if (!span->over)
            spans[kept++] = *span;
    span_count = kept;
    unlock();
}

/* The handler stays, as a fault may still be on its way to it. From now on it reads no stack, so it
 * can pass on an overflow of one. */
int protection_end(host_access_array *accesses)
{
    lock();

    uint32_t count = seen_count;

    seen_count = 0;
    any_open = false;
    if (handling_pid)
        handler_install(SA_ONSTACK);
    unlock();
    for (uint32_t i = 0; accesses && i < count; i++)
        if (seen[i].access && array_try_push(accesses, seen[i]))
            return -1;
    return 0;
}

void protection_abandon(void)
{
    if (!span_count)
        return;
    lock();
    for (struct span *span = spans; span < spans + span_count; span++)
        span->wanted = LEVEL_OPEN;
    pages_open(0, UINT64_MAX, LEVEL_OPEN, 0);
    unlock();
}

/* The thread that held the lock, and may have been changing pages, is gone. */
void protection_forget(void)
{
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (struct span *span = spans; span < spans + span_count; span++)
        mprotect((void *)span->page_start, span->page_end - span->page_start,
                 PROT_READ | PROT_WRITE);
    span_count = 0;
    if (handling_pid)
        libc_sigaction(SIGSEGV, &program_action, NULL);
    handling_pid = 0;
}

/* NONE if all are taken. */
static uint32_t io_slot_take(uint64_t start, uint64_t end)
{
    for (uint32_t i = 0; i < IO_SLOTS; i++) {
        if (!io_slots[i].taken && !atomic_exchange(&io_slots[i].taken, true)) {
            io_slots[i].start = start;
            io_slots[i].end = end;
            return i;
        }
    }
    slotless_calls++;
    return NONE;
}

uint32_t protection_io_begin(const struct iovec *buffers, size_t count, uint8_t access)
{
    uint64_t start = buffers ? UINT64_MAX : 0, end = buffers ? 0 : UINT64_MAX;

    for (size_t i = 0; buffers && i < count; i++) {
        if (buffers[i].iov_len) {
            start = MIN(start, (uint64_t)buffers[i].iov_base);
            end = MAX(end, (uint64_t)buffers[i].iov_base + buffers[i].iov_len);
        }
    }

    uint32_t slot = io_slot_take(start, end);

    if (!span_count)
        return slot;

    int saved_errno = errno;
    uint32_t stack = buffers ? access_locate(start, end, 0) : 0;

    for (size_t i = 0; buffers && i < count; i++) {
        struct iovec buffer = buffers[i]; /* which may fault */

        lock();
        if (buffer.iov_len)
            access_admit((uint64_t)buffer.iov_base, (uint64_t)buffer.iov_base + buffer.iov_len,
                         access, stack);
        unlock();
    }
    if (!buffers) {
        lock();
        pages_open(start, end, LEVEL_OPEN, stack);
        unlock();
    }
    errno = saved_errno;
    return slot;
}

void protection_io_end(uint32_t slot)
{
    if (slot == NONE) {
        slotless_calls--;
        return;
    }
    io_slots[slot].end = 0;
    io_slots[slot].taken = false;
}

void protection_suspend(void)
{
    lock();
    handler_restore();
}

void protection_resume(void)
{
    unlock();
}
