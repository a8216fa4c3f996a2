/* The fields of one event of a PyTorch profile, or of XLA's. */
#pragma once

#include "trace/import/json/lexer.h"

/* The arguments of an event that are single values. */
enum kineto_argument {
    ARG_CORRELATION,
    ARG_DEVICE,
    ARG_CONTEXT,
    ARG_STREAM,
    ARG_ORIGINAL_STREAM,
    ARG_REGISTERS,
    ARG_SHARED_BYTES,
    ARG_BYTES,
    ARG_SIZE,
    ARG_PRIORITY,
    ARG_NAME,
    ARG_CALL_STACK,
    ARG_SOURCE_STREAM,
    ARG_SOURCE_CORRELATION,
    ARG_EVENT,
    ARG_COLLECTIVE,
    ARG_GROUP,
    ARG_GROUP_RANKS,
    ARG_GROUP_SIZE,
    ARG_SEQUENCE,
    ARG_COLLECTIVE_ID,
    ARG_SOURCE_RANK,
    ARG_DESTINATION_RANK,
    ARG_INPUT_ELEMENTS,
    ARG_OUTPUT_ELEMENTS,
    ARG_ELEMENT_TYPE,

    /* XLA's own. */
    ARG_KERNEL_DETAILS,
    ARG_COPY_DETAILS,
    ARG_SET_DETAILS,
    ARG_STEP,
    ARGUMENTS
};

enum kineto_category {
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

struct kineto_event {
    struct token phase, name, pid, tid, start, duration;
    struct token args[ARGUMENTS];
    uint32_t grid[3], block[3];
    enum kineto_category category;
};

/* Parses the members of one event into a `struct kineto_event`, as an event_reader. */
void kineto_event_parse(struct lexer *lexer, void *context);
