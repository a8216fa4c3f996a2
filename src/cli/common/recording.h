/* `weir COMMAND -- PROGRAM`: recording the trace that a command then answers for. */
#pragma once

#include <limits.h>

#include "cli/common/cli.h"

enum recording_need {
    RECORDING_TIMELINE,
    RECORDING_PACE,             /* also the program's pace before it is recorded */
    RECORDING_PACE_AND_CAPTURE, /* also a capture, if that is quick and leaves room on the GPU */
    RECORDING_CAPTURE,          /* a capture in any case, and no pace */
};

/* Start from a zeroed one. */
struct recording {
    char **program;     /* NULL if the command was given a trace */
    const char *output; /* where the user wants the trace, or NULL */
    bool end;           /* end the program once it is recorded */
    bool done;          /* this process is the one that answers */
    char path[PATH_MAX];
};

/* Children for argp, whose input is a recording. The first takes --end, and the second -o too. */
extern const struct argp recording_argp, recording_output_argp;

#define RECORDING_ARGS_DOC "\n-- PROGRAM [ARGUMENT...]"

/* cli_parse() for a command that takes `-- PROGRAM...` in place of a trace. Its parser then gets
 * RECORDING's `path` as that argument, whose text only recording_settle() makes final. */
int recording_parse(struct recording *recording, const struct argp *argp, int argc, char **argv,
                    void *input, struct error *err);

/* Names the trace, once `output` is known. */
int recording_settle(struct recording *recording, struct error *err);

static inline bool recording_is_due(const struct recording *recording)
{
    return recording->program && !recording->done;
}

struct recording_request {
    enum recording_need need;
    const char *step;   /* a selector, or NULL */
    bool keep_overhead; /* the answer will not subtract the recorder's cost */
    bool owns_stdout;   /* the answer is for another program to read */
};

/* Runs the program and records its steady state. The answer comes from the same command line, run
 * anew in a child as soon as the trace is written. Returns the command's exit status, or -1. */
int recording_run(struct recording *recording, const struct recording_request *request,
                  struct error *err);
