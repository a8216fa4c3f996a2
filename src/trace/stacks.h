/* A trace's stacks: adding their frames, telling the user's code from that of libraries, and
 * finding the frames that an answer shows. */
#pragma once

#include "trace/trace.h"

/* Whether NAME, of a file or function, matches one of the globs in the fixed array PATTERNS. */
#define IS_LISTED(patterns, name) name_is_listed(patterns, LENGTH(patterns), name)
bool name_is_listed(const char *const *patterns, size_t count, const char *name);

/* The index of an equal frame, added if new. Its caller must be in the trace already. */
uint32_t trace_add_frame(struct trace *trace, struct stack_frame frame);

/* The same for a stack of COUNT FRAMES from the inside out, whose callers it sets. NONE if empty.
 */
uint32_t trace_add_stack(struct trace *trace, const struct stack_frame *frames, uint32_t count);

/* Whether stacks leave out the native code at PATH: that of CUDA, the C library or a framework. */
bool module_is_omitted(const char *path);

/* What native code is, by its source FILE or else its module. Go through a stack from the inside
 * out with *STUB at first "": it keeps the launch stub that the frames have passed through. */
enum frame_kind native_frame_kind(const char *file, const char *function, const char **stub);

/* What the Python code in FILE is, by its path. Code that has no file, such as that of exec(), is
 * the user's only if CALLER is, or is NONE. */
enum frame_kind python_frame_kind(const struct trace *trace, const char *file, uint32_t caller);

/* Where the program asked for OP: at its capture into a graph, or else at its launch. Or NONE. */
static inline uint32_t op_stack(const struct trace *trace, const struct op *op)
{
    return op->stack != NONE || op->call == NONE ? op->stack : trace->calls.items[op->call].stack;
}

/* The frames of a stack that tell a reader where it is. Each may be NONE, and is the first in the
 * trace at its place in the source, whoever called it: so equal sites have equal frames. */
struct site {
    uint32_t frame;     /* the innermost of the first kind that the stack has: the user's, if any */
    uint32_t library;   /* within that, the innermost of a library, or else of a framework */
    uint32_t operation; /* the outermost operator within those */
};

#define NO_SITE ((struct site){NONE, NONE, NONE})

/* The site of each of TRACE's stacks, by its innermost frame, for the caller to free. O(n). */
struct site *sites_find(const struct trace *trace);

static inline struct site site_of(const struct site *sites, uint32_t stack)
{
    return stack == NONE ? NO_SITE : sites[stack];
}

/* The first frame from FRAME outwards that is the user's or a library's; or NONE. */
static inline uint32_t frame_shown(const struct trace *trace, uint32_t frame)
{
    while (frame != NONE && trace->frames.items[frame].kind > FRAME_LIBRARY)
        frame = trace->frames.items[frame].caller;
    return frame;
}

/* The frame to show after SHOWN, or NONE: the next of the user's. So the libraries that only run
 * the user's code, as pytest does, are left out, unless the stack has nothing else. */
uint32_t frame_shown_next(const struct trace *trace, uint32_t shown);
