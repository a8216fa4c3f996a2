#include "record/inject/stacks.h"

#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include "base/text.h"
#include "base/time.h"
#include "record/inject/local.h"
#include "record/inject/python.h"

enum {
    PYTHON_DEPTH_LIMIT = 1024, /* a deeper stack loses its outer frames */
    NATIVE_DEPTH_LIMIT = 96,
    RUNNING_THREAD_READS = 3,
};

/* Between two tasks of a helper thread, two threads have to wake. */
#define SAME_TASK_NS (50 * NS_PER_US)

enum thread_kind {
    THREAD_UNSEEN,
    THREAD_OTHER,
    THREAD_OF_XLA,
};

struct stack_reader {
    struct map stacks; /* the outer stack and the hash of all frames within that, to the id */
    struct map frames; /* the caller and the hash of a frame, to the id */
    ARRAY(struct python_frame) walked;
    struct python_place place;
    struct python_thread *listed; /* its own entry, or NULL */
    int64_t gap_since_ns;         /* of the gap that the call in progress has ended */

    /* On autograd's or XLA's thread: the stack that it works for, and when that was last used. */
    enum thread_kind kind;
    struct python_thread *waiter; /* who called backward() */
    uint32_t caller;
    uint64_t caller_calls;
    int64_t caller_ns;
};

static bool attached;
static pthread_key_t reader_key;
static enum python_support python_support;
static char program[PATH_MAX];

struct python_thread python_threads[PYTHON_THREAD_LIMIT];
static _Atomic uint64_t python_calls; /* a number that their calls change */

static void reader_free(void *state)
{
    struct stack_reader *reader = state;

    if (reader->listed) {
        reader->listed->gap_since_ns = 0;
        reader->listed->gil_looks = 0;
        reader->listed->state = 0;
    }
    map_free(&reader->stacks);
    map_free(&reader->frames);
    array_free(&reader->walked);
    free(reader);
}

/* The calling thread's, made on first use; NULL when out of memory. */
static struct stack_reader *reader_get(void)
{
    struct stack_reader *reader = pthread_getspecific(reader_key);

    if (!reader && (reader = calloc(1, sizeof *reader)) &&
        pthread_setspecific(reader_key, reader)) {
        free(reader);
        return NULL;
    }
    return reader;
}

void stacks_attach(void)
{
    void *unused;

    if (control->stacks == STACKS_NONE || pthread_key_create(&reader_key, reader_free))
        return;
    attached = true;
    python_support = python_attach();
    spool->python_unknown = python_support == PYTHON_UNKNOWN;
    if (!realpath("/proc/self/exe", program))
        *program = '\0';
    backtrace(&unused, 1); /* the first call loads the unwinder */
}

bool stacks_see_python(void)
{
    return python_support == PYTHON_KNOWN;
}

/* Gives FRAME, which READER will know by KEY, its id. */
static uint32_t frame_define(struct stack_reader *reader, uint64_t key, struct spool_frame frame)
{
    static _Atomic uint32_t latest_id;

    frame.record.type = SPOOL_FRAME;
    frame.id = ++latest_id;
    writer_put(definitions_lock(), SPOOL_ALWAYS, &frame, sizeof frame, NULL);
    definitions_unlock();
    map_try_put(&reader->frames, frame.caller, key, frame.id);
    return frame.id;
}

static uint64_t python_frame_hash(const struct python_frame *frame)
{
    return frame->code_id * 0x9e3779b97f4a7c15 + frame->instruction;
}

/* Defines the frames that were walked, as called from the stack ID. Returns 0 on failure. */
static uint32_t python_stack_define(struct stack_reader *reader, struct python_walk *walk,
                                    uint32_t id)
{
    struct python_place *place = &reader->place;

    for (uint32_t i = reader->walked.count; i--;) {
        uint64_t key = python_frame_hash(&reader->walked.items[i]);
        uint32_t caller = id;

        if ((id = map_get(&reader->frames, caller, key)) != NONE)
            continue;
        if (!python_frame_locate(walk, &reader->walked.items[i], place))
            return 0;
        id = frame_define(reader, key,
                          (struct spool_frame){.caller = caller,
                                               .file = spool_name(place->file),
                                               .function = spool_name(place->function),
                                               .place = place->line});
    }
    return id;
}

/* The stack OUTER with the frames of WALK on top; 0 if those cannot be read. */
static uint32_t python_stack(struct stack_reader *reader, struct python_walk walk, uint32_t outer)
{
    struct python_frame frame;
    uint64_t hash = 0;

    reader->walked.count = 0;
    while (reader->walked.count < PYTHON_DEPTH_LIMIT && python_walk_next(&walk, &frame)) {
        walk.failed = array_try_push(&reader->walked, frame);
        hash = python_hash_add(hash, python_frame_hash(&frame));
    }
    if (walk.failed || !reader->walked.count)
        return walk.failed ? 0 : outer;

    uint32_t id = map_get(&reader->stacks, outer, hash);

    if (id == NONE && (id = python_stack_define(reader, &walk, outer)))
        map_try_put(&reader->stacks, outer, hash, id);
    return id;
}

static uint64_t walked_root(const struct stack_reader *reader)
{
    return reader->walked.items[reader->walked.count - 1].code_id;
}

/* A frame that returned during the walk leads nowhere, and so not to the thread's outermost. */
uint32_t stack_of_thread(const struct python_thread *thread)
{
    struct stack_reader *reader = reader_get();
    uint32_t id = reader ? python_stack(reader, python_walk_start(thread->state, true), 0) : 0;

    return id && walked_root(reader) == thread->root ? id : 0;
}

/* Whether another THREAD is inside PyTorch's backward() or grad(). */
static bool awaits_backward(struct stack_reader *reader, uintptr_t thread)
{
    struct python_walk walk = python_walk_start(thread, true);
    struct python_place *place = &reader->place;
    struct python_frame frame;

    return python_walk_next(&walk, &frame) && python_frame_locate(&walk, &frame, place) &&
           text_matches("*torch/autograd/*", place->file) &&
           (text_ends(place->function, "backward") || text_ends(place->function, "grad"));
}

/* The stack of the thread that autograd's works for; 0 if several that differ might be it. */
static uint32_t backward_find(struct stack_reader *reader)
{
    uint32_t found = 0;

    reader->waiter = NULL;
    for (int i = 0; i < PYTHON_THREAD_LIMIT; i++) {
        struct python_thread *thread = &python_threads[i];
        uint32_t id = awaits_backward(reader, thread->state) ? stack_of_thread(thread) : 0;

        if (!id)
            continue;
        reader->waiter = found ? NULL : thread;
        if (found && id != found)
            return 0;
        found = id;
    }
    return found;
}

/* The stack of the thread that one of XLA's works for; 0 if several that differ might be it. That
 * thread may still be running, as it has only just handed the task over. */
static uint32_t dispatcher_find(void)
{
    uint32_t found = 0;

    for (int i = 0; i < PYTHON_THREAD_LIMIT; i++) {
        uint32_t id = 0;

        for (int read = 0; python_threads[i].state && !id && read < RUNNING_THREAD_READS; read++)
            id = stack_of_thread(&python_threads[i]);
        if (id && found && id != found)
            return 0;
        found = id ?: found;
    }
    return found;
}

/* Reading another thread takes system calls, so it is done only where a new task may have begun. */
static uint32_t caller_stack(struct stack_reader *reader, bool backward)
{
    uint64_t calls = atomic_load_explicit(&python_calls, memory_order_relaxed);

    if (calls != reader->caller_calls || time_now_ns() - reader->caller_ns > SAME_TASK_NS)
        reader->caller = backward ? backward_find(reader) : dispatcher_find();
    reader->caller_calls = calls;
    reader->caller_ns = time_now_ns();
    return reader->caller;
}

/* READER has just walked the frames of its own thread, whose state is STATE. */
static void python_thread_list(struct stack_reader *reader, uintptr_t state)
{
    atomic_fetch_add_explicit(&python_calls, 1, memory_order_relaxed);
    for (int i = 0; !reader->listed && i < PYTHON_THREAD_LIMIT; i++) {
        if (!python_threads[i].state &&
            atomic_compare_exchange_strong(&python_threads[i].state, &(uintptr_t){0}, state)) {
            reader->listed = &python_threads[i];
            reader->listed->tid = gettid();
        }
    }
    if (!reader->listed)
        return;
    atomic_store_explicit(&reader->listed->state, state, memory_order_relaxed);
    atomic_store_explicit(&reader->listed->root, walked_root(reader), memory_order_relaxed);
}

void python_thread_mark_gap(int64_t since_ns, bool resumes)
{
    struct stack_reader *reader = stacks_see_python() ? pthread_getspecific(reader_key) : NULL;
    struct python_thread *thread = reader ? reader->listed ?: reader->waiter : NULL;

    if (!thread)
        return;
    if (resumes && reader->gap_since_ns)
        since_ns = reader->gap_since_ns;
    reader->gap_since_ns = atomic_load_explicit(&thread->gap_since_ns, memory_order_relaxed);
    atomic_store_explicit(&thread->gap_since_ns, since_ns, memory_order_relaxed);
    if (thread != reader->listed) /* a wait for the backward pass is no work of the waiter's */
        atomic_store_explicit(&thread->gil_looks, 0, memory_order_relaxed);
}

void python_thread_sample_gil(struct python_thread *thread)
{
    enum gil_state state = python_gil_state(thread->state, true);

    if (state != GIL_UNKNOWN)
        thread->gil_looks += 1 + ((uint64_t)(state == GIL_HELD) << 32);
}

struct spool_gil python_thread_gil_use(void)
{
    struct stack_reader *reader = stacks_see_python() ? pthread_getspecific(reader_key) : NULL;
    struct python_thread *thread = reader ? reader->listed : NULL;

    if (!thread)
        return (struct spool_gil){0};

    uint64_t looks = thread->gil_looks ? atomic_exchange(&thread->gil_looks, 0) : 0;
    uint64_t samples = (uint32_t)looks, held = looks >> 32;

    if (samples > UINT8_MAX) {
        held = (held * UINT8_MAX + samples / 2) / samples;
        samples = UINT8_MAX;
    }
    return (struct spool_gil){samples, held, python_gil_state(python_thread(), false) == GIL_HELD};
}

struct module_search {
    uintptr_t address, base;
    const char *path; /* NULL until it is found */
};

static int module_test(struct dl_phdr_info *module, size_t size, void *context)
{
    struct module_search *search = context;

    (void)size;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD &&
            search->address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            search->base = module->dlpi_addr;
            search->path = *module->dlpi_name ? module->dlpi_name : program;
        }
    }
    return search->path != NULL;
}

/* Unlike dladdr(), this never waits for a library's constructors, which may be waiting for CUDA. */
static uint32_t native_stack(struct stack_reader *reader, uint64_t faulted)
{
    void *returns[NATIVE_DEPTH_LIMIT];
    uint32_t id = 0;

    for (int i = backtrace(returns, NATIVE_DEPTH_LIMIT); i--;) {
        uintptr_t next = (uintptr_t)returns[i];
        struct module_search search = {.address = next == faulted ? next : next - 1};
        uint32_t known = map_get(&reader->frames, id, search.address);

        if (known != NONE)
            id = known;
        else if (dl_iterate_phdr(module_test, &search))
            id = frame_define(reader, search.address,
                              (struct spool_frame){.caller = id,
                                                   .file = spool_name(search.path),
                                                   .place = search.address - search.base});
    }
    return id;
}

/* XLA's threads have no names, and are told by the code that they run. */
static bool thread_is_of_xla(struct stack_reader *reader)
{
    void *returns[NATIVE_DEPTH_LIMIT];

    if (reader->kind != THREAD_UNSEEN)
        return reader->kind == THREAD_OF_XLA;
    reader->kind = THREAD_OTHER;
    for (int i = backtrace(returns, NATIVE_DEPTH_LIMIT); i--;) {
        struct module_search search = {.address = (uintptr_t)returns[i] - 1};

        if (dl_iterate_phdr(module_test, &search) && text_ends(search.path, "/xla_cuda_plugin.so"))
            reader->kind = THREAD_OF_XLA;
    }
    return reader->kind == THREAD_OF_XLA;
}

static uint32_t own_python_stack(struct stack_reader *reader)
{
    bool backward = thread_runs_backward();
    uint32_t outer = backward ? caller_stack(reader, true) : 0;
    uintptr_t thread = python_thread();
    uint32_t id = python_stack(reader, python_walk_start(thread, false), outer);

    if (id && !backward)
        python_thread_list(reader, thread);
    return id || backward || !thread_is_of_xla(reader) ? id : caller_stack(reader, false);
}

uint32_t stack_at_fault(enum native_stack wanted, uint64_t instruction)
{
    bool python = stacks_see_python();
    bool native =
        wanted >= (python_support == PYTHON_ABSENT ? NATIVE_WITHOUT_PYTHON : NATIVE_ALWAYS);
    int saved_errno = errno;
    struct stack_reader *reader = attached && (python || native) ? reader_get() : NULL;
    uint32_t id = reader && python ? own_python_stack(reader) : 0;

    if (reader && native && !id)
        id = native_stack(reader, instruction);
    errno = saved_errno;
    return id;
}

uint32_t stack_current(enum native_stack wanted)
{
    return stack_at_fault(wanted, 0);
}
