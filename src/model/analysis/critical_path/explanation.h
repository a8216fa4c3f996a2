/* Why a trace took as long as it did: its critical path, what each op waited for, its slack, and
 * why each GPU idled. All is read from the trace's own times, recorded or predicted, so that
 * nothing here depends on the simulator being right. */
#pragma once

#include "model/sim/model.h"

/* The last thing that an op waited for. */
enum cause {
    CAUSE_HOST,        /* it was launched late */
    CAUSE_STREAM,      /* the previous op on its stream */
    CAUSE_EVENT,       /* an op on another stream */
    CAUSE_QUEUE,       /* another stream's op, ahead of it in a hardware queue */
    CAUSE_SMS,         /* the SMs were full */
    CAUSE_COPY_ENGINE, /* the copy engine was busy */
    CAUSE_PROCESS,     /* another process had the GPU */
    CAUSE_UNKNOWN,     /* it started long after all that the trace shows it waiting for */
    CAUSES
};

extern const char *const cause_names[CAUSES];

struct op_reason {
    int64_t wait_ns;  /* from the end of its stream's previous op to its start; at least 0 */
    int64_t slack_ns; /* the longest delay before it that leaves the trace's end where it is */
    int64_t held_ns;  /* from when it was launched and its order allowed it, to its start */
    uint32_t blocker; /* the op that it waited for, or NONE */
    uint8_t cause;    /* enum cause */
};

enum segment_kind {
    SEGMENT_OP,         /* `op` ran */
    SEGMENT_LATENCY,    /* from the cause of `op` to its start; with a `call`, from its end to the
                           return */
    SEGMENT_CALL,       /* the host was in `call` */
    SEGMENT_GAP,        /* the host worked, before `call` */
    SEGMENT_UNPROFILED, /* the process of `call` was not being profiled yet */
    SEGMENT_KINDS
};

extern const char *const segment_kind_names[SEGMENT_KINDS];

struct path_segment {
    int64_t start_ns, end_ns;
    uint32_t op, call; /* or NONE */
    uint8_t kind;      /* enum segment_kind */
};

/* An interval of the span in which a GPU ran nothing, and the op that it ran next: NONE at the end.
 * The cause is that op's; an op that was held up when ready makes two intervals, one for each wait.
 */
struct idle {
    int64_t start_ns, end_ns;
    uint32_t gpu, op;
    uint8_t cause; /* enum cause */
};

struct explanation {
    struct op_reason *ops;           /* for each op of the trace */
    ARRAY(struct path_segment) path; /* the critical path, in order; it covers the span exactly */
    ARRAY(struct idle) idle;         /* all idle time of every GPU, each GPU's in order */
    uint32_t *stragglers;            /* for each collective, the op that joined it last, or NONE */
};

/* Explains MODEL's trace as it was timed, the profiler's cost included, in O(n). The caller owns
 * the result. */
struct explanation *explanation_new(const struct model *model);

/* Gets a segment of the critical path, and an EXPLANATION that has each op's cause. */
typedef void path_visitor(void *context, const struct explanation *explanation,
                          const struct path_segment *segment);

/* The same in a quarter of the memory: it finds no slack, and in place of keeping the path, gives
 * its segments to VISIT, the last first. TRACE is MODEL's, or another that ran on the same GPUs.
 * Fails only if that other one has no valid graph. */
struct explanation *explanation_walk(const struct model *model, const struct trace *trace,
                                     path_visitor *visit, void *context, struct error *err);

/* Accepts NULL. */
void explanation_free(struct explanation *explanation);
