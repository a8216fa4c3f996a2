/* A selector taken apart. */
#pragma once

#include "trace/trace.h"

enum term_kind {
    TERM_KERNEL,
    TERM_RANGE,
    TERM_STREAM,
    TERM_DEVICE,
    TERM_RANK,
    TERM_CALL,
    TERM_HOST,
    TERM_COMM,
    TERM_SQL,
    TERM_AT,
    TERM_FUNC,
    TERM_OPERATOR,
    TERM_KINDS
};

extern const char *const term_prefixes[TERM_KINDS];

/* ID, or PID/DEVICE/ID with `*` for any process or device. */
struct stream_name {
    int64_t pid, ordinal, id;
    bool any_pid, any_ordinal;
    bool bare; /* it is the ID alone */
};

struct term {
    enum term_kind kind;
    const char *text;          /* after the prefix */
    int64_t number;            /* of a device or rank */
    struct stream_name stream; /* of a stream */
};

struct terms {
    ARRAY(struct term) list;
    bool has[TERM_KINDS];
    char *buffer; /* that the texts point into */
};

/* Fills zeroed TERMS, which the caller frees either way. */
int terms_parse(struct terms *terms, const char *selector, struct error *err);
void terms_free(struct terms *terms);

int stream_name_parse(struct stream_name *name, const char *text, struct error *err);
bool stream_name_matches(const struct stream_name *name, const struct trace *trace,
                         uint32_t stream);

/* Fails if NAME is a bare id that streams of several devices have. */
int stream_name_check(const struct stream_name *name, const struct trace *trace, struct error *err);

/* Fills ERR for a TERM that matches nothing, with what the trace has in its place. Returns -1. */
int term_fail(const struct term *term, const struct trace *trace, struct error *err);

/* Sets MATCHED for each op of which CONDITION, an SQL expression over `op`, is true. */
int condition_match(bool *matched, const struct trace *trace, const char *condition,
                    struct error *err);
