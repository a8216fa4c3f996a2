/* The trace that a command works on, with its model. */
#pragma once

#include "cli/cli.h"
#include "model/model.h"

/* Start from a zeroed one. */
struct subject {
    const char *path;
    const char *step; /* a selector, or NULL */
    struct model_options options;

    struct warnings warnings; /* from loading; the command adds its own */
    struct trace *trace;
    struct model *model;
};

/* Children for argp, whose input is a subject. The first takes --step, --keep-overhead and
 * --gpu-profile. The second takes those and one argument, the trace. */
extern const struct argp subject_options_argp, subject_argp;

/* Reads the trace at SUBJECT's path, and makes its model. */
int subject_load(struct subject *subject, struct error *err);

/* Opens an output at PATH, which may be none of SUBJECT's files. */
struct outfile *subject_output_open(const struct subject *subject, const char *path,
                                    struct error *err);

/* Fails unless the trace of the loaded SUBJECT has a capture. If that has no footprints, finds them
 * on the GPU, adds them and their `data` edges to the trace, and stores both in its file; where
 * that cannot be written, they last for this run, with a warning. With an OUTPUT, which may be
 * NULL, the file is left alone and the whole trace is written there.
 *
 * It forks, and may start weir anew (cli/restart.h): call it with no other threads, and before any
 * output or use of CUDA. The model stays valid. */
int footprints_need(struct subject *subject, const char *output, struct error *err);

/* Writes the warnings to stderr, and frees what was loaded. Call it whether or not that failed. */
void subject_close(struct subject *subject);
