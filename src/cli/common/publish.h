/* Writing a trace that has just been recorded, and ending as its program did. */
#pragma once

#include "trace/trace.h"

/* Fails unless a trace of PROGRAM can be written to PATH, which is better found out before a long
 * run than after it. */
int trace_output_check(const char *path, char *const *program, struct error *err);

/* Finds the steps of TRACE, by the selector STEP unless that is NULL or matches nothing, fits the
 * recorder's cost to the program's pace, and writes it to PATH. Tells the user on stderr. */
int trace_publish(struct trace *trace, const char *path, const char *step, char *const *program,
                  struct error *err);

/* The exit status for a child's WAIT_STATUS. For a signal it raises that, so that a shell sees its
 * Ctrl-C. */
int status_pass_on(int wait_status);
