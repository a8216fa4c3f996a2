/* Where in its source the program is.
 *
 * A stack is known by its innermost frame, which names its caller, so stacks share their outer
 * parts. A thread defines each frame in the spool when it first meets it. After that, a stack costs
 * one walk through its frames and one look-up, and takes no lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "record/protocol/spool.h"

/* Looks for Python. It takes the loader's lock, which a thread inside a call must not. */
void stacks_attach(void);

bool stacks_see_python(void);

/* When a thread that runs no Python code gets its native stack, which takes microseconds. */
enum native_stack {
    NATIVE_NEVER,
    NATIVE_WITHOUT_PYTHON, /* in a process that has no interpreter */
    NATIVE_ALWAYS,
};

/* The spool's id for the stack of the calling thread; 0 for none. It may allocate. */
uint32_t stack_current(enum native_stack wanted);

/* The same in the handler of a fault at INSTRUCTION, which unlike a return address is exact. */
uint32_t stack_at_fault(enum native_stack wanted, uint64_t instruction);

enum {
    PYTHON_THREAD_LIMIT = 64
};

/* The living threads that have called CUDA from Python, as far as there is room. */
extern struct python_thread {
    _Atomic uintptr_t state; /* its PyThreadState; 0 in a free entry */
    _Atomic uint64_t root;   /* the code of its outermost frame */
    _Atomic int64_t tid;
    _Atomic int64_t gap_since_ns; /* the end of its latest call, or its backward pass's; 0 in one */
    /* Since that call: the sampler's looks at it, and in the upper half those that found the GIL.
     */
    _Atomic uint64_t gil_looks;
} python_threads[PYTHON_THREAD_LIMIT];

/* The stack of another THREAD, which may be running; 0 if it changed under the reading. */
uint32_t stack_of_thread(const struct python_thread *thread);

/* The calling thread has left a call at SINCE_NS, or with 0 enters one. After a call that no trace
 * will show, such as a launch into a stream capture, the gap from before it RESUMES. */
void python_thread_mark_gap(int64_t since_ns, bool resumes);

/* Counts whether another THREAD has the GIL just now. */
void python_thread_sample_gil(struct python_thread *thread);

/* How the calling thread, which is in a call, has used the GIL since it last asked. */
struct spool_gil python_thread_gil_use(void);
