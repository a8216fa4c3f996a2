/* The PyTorch profiler's JSON, from 2020 on, for CUDA and ROCm. */
#pragma once

#include "trace/import/draft.h"
#include "trace/import/lexer.h"

/* The arguments of an event that are single values. */
enum argument {
    ARG_CORRELATION,
    ARG_DEVICE,
    ARG_CONTEXT,
    ARG_STREAM,
    ARG_REGISTERS,
    ARG_SHARED_BYTES,
    ARG_BYTES,
    ARG_SIZE,
    ARG_PRIORITY,
    ARG_NAME,
    ARG_SOURCE_STREAM,
    ARG_SOURCE_CORRELATION,
    ARG_EVENT,
    ARG_COLLECTIVE,
    ARG_GROUP,
    ARG_GROUP_RANKS,
    ARGUMENTS
};

enum category {
    CATEGORY_UNKNOWN,
    CATEGORY_KERNEL,
    CATEGORY_COPY,
    CATEGORY_SET,
    CATEGORY_CALL,
    CATEGORY_SYNC,
    CATEGORY_RANGE,
    CATEGORY_OPERATOR,
    CATEGORY_OLD_OPERATOR, /* an operator or a range */
    CATEGORY_PYTHON,
    CATEGORY_IGNORED,
};

struct event {
    struct token phase, name, pid, tid, start, duration;
    struct token args[ARGUMENTS];
    uint32_t grid[3], block[3];
    enum category category;
};

/* A name that a metadata event gave. */
struct label {
    int64_t pid, tid; /* the tid is UNKNOWN for a process */
    uint32_t name;
};

/* A profile is of one process, which is the draft's only one. */
struct kineto {
    struct draft *draft;
    struct lexer *lexer;
    ARRAY(struct label) labels;
    ARRAY(struct device) devices; /* that the header describes */
    struct map groups;            /* (name, ranks) to a collective that stands for the group */
    int64_t event_count;          /* with a phase */
    bool has_pid, pid_is_sure, has_events_key, is_array;
};

enum kineto_outcome {
    KINETO_READ,
    KINETO_FAILED,
    KINETO_FOREIGN, /* other JSON or a log; the error says why it is no profile */
};

/* Reads all of LEXER into a started DRAFT. Errors do not name the file. */
enum kineto_outcome kineto_read(struct draft *draft, struct lexer *lexer);

/* Parses the members of one event into a `struct event`, as an event_reader. */
void kineto_event_parse(struct lexer *lexer, void *context);

/* Adds what EVENT holds to the draft. */
int kineto_event_add(struct kineto *kineto, const struct event *event);
