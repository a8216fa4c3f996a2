/* The trace that a command works on, with its model. */
#pragma once

#include "cli/common/recording.h"
#include "model/sim/model.h"

enum {
    MOST_COMM_GLOBS = 32
};

/* Start from a zeroed one. */
struct input {
    const char *path;
    const char *step; /* a selector, or NULL */
    struct model_options options;
    const char *comm[MOST_COMM_GLOBS]; /* further kernels that communicate */
    size_t comm_count;
    bool all_steps; /* no excerpt is to stand for the trace */

    struct warnings warnings; /* from loading; the command adds its own */
    struct trace *trace;
    struct trace *excerpt; /* of that, or NULL */
    struct model *model;   /* of the excerpt, if there is one */
};

/* Children for argp, whose input is a `struct input`. The first takes --step, --keep-overhead,
 * --gpu-profile, --comm and --all-steps. The second takes those and one argument, the trace. */
extern const struct argp input_options_argp, input_argp;

/* recording_run() for INPUT's options. JSON says that the answer will be. */
int input_record(const struct input *input, struct recording *recording, enum recording_need need,
                 bool json, struct error *err);

/* Reads the trace at INPUT's path, unless that was done. The second also makes its model. */
int input_read(struct input *input, struct error *err);
int input_load(struct input *input, struct error *err);

/* Works out an answer from the model of an input. It first frees what an earlier try has left. */
typedef int input_question(void *context, struct error *err);

/* Loads INPUT and asks QUESTION. A long trace is first tried as an excerpt (model/sim/excerpt.h),
 * and whatever fails there is asked again of the whole trace. */
int input_ask(struct input *input, input_question *question, void *context, struct error *err);

/* Opens an output at PATH, which may be none of INPUT's files. */
struct outfile *input_output_open(const struct input *input, const char *path,
                                  enum output_format format, struct error *err);

/* Fails unless the trace of the loaded INPUT has a capture. If that has no footprints, finds them
 * on the GPU, adds them and their `data` edges to the trace, and stores both in its file; where
 * that cannot be written, they last for this run, with a warning. With an OUTPUT, which may be
 * NULL, the file is left alone and the whole trace is written there.
 *
 * It forks, and may start weir anew (cli/common/restart.h): call it with no other threads, and
 * before any output or use of CUDA. The model stays valid. */
int footprints_need(struct input *input, const char *output, struct error *err);

/* Writes the warnings to stderr, and frees what was loaded. Call it whether or not that failed. */
void input_close(struct input *input);
