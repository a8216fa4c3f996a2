/* The ranges that plainly mark iterations. This needs only libc and base/. */
#pragma once

#include <stdbool.h>

/* The first choice first. */
enum mark {
    MARK_PROFILER_STEP, /* ProfilerStep#N */
    MARK_STEP,          /* step */
    MARK_TRAINING_STEP, /* training_step_3, train step */
    MARK_SGLANG,        /* step[DECODE bs=32] */
    MARK_VLLM,          /* execute_context_0(0)_generation_8(8) */
    MARK_NUMBERED,      /* step 3, iteration_3, iter#3 */
    MARK_XLA_MODULE,    /* one run of a compiled function, which may as well be set-up */
    MARK_NONE
};

enum mark range_mark(const char *name);

/* Whether such a range begins a step, whatever else the program does. */
static inline bool range_marks_step(const char *name)
{
    return range_mark(name) < MARK_XLA_MODULE;
}
