/* The launches of real programs, from tests/data/apps/NAME.gz, which tests/bench/launches.py
 * writes.
 *
 * Such a file has these lines: the step times in ms that the program printed; the numbers of
 * threads, names and calls; for each thread, whether it is the main one, and its name; the names of
 * the ops; for each call, its thread, kind, name and blocks; and for each call again, the time
 * since the previous one began and perhaps the time that it took, in units of 10 us. The kinds are
 * Kernel, Graph (with nodes for blocks), Upload, Download, other Copy, and Wait. */
#pragma once

#include "trace/trace.h"

/* A part of a run, in which the calls from PAUSE_NS on come later by DELAY_NS. */
struct app_window {
    int64_t from_ns, until_ns;
    int64_t pause_ns, delay_ns;
};

/* Returns a finished trace without steps, whose ops take next to no time, for the caller to free.
 * WINDOW may be NULL. Appends the program's own step times to OWN_NS. Aborts on failure. */
struct trace *recorded_app_load(const char *name, const struct app_window *window,
                                time_array *own_ns);
