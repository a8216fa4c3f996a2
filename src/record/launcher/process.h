/* Other processes: starting the program, passing signals on to it, and asking after any. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct program {
    pid_t pid;
    int signals;     /* readable when program_attend() has something to do */
    int wait_status; /* as from waitpid(), once it has ended */
    bool ended;
    bool stdout_to_stderr; /* to set before it starts */
    sigset_t old_mask;
};

/* From now until program_release(), signals that are sent to us are held for the program. */
void program_prepare(struct program *program);

/* Runs ARGV with our streams, environment and earlier signal settings. A program that cannot be run
 * is bad input. */
int program_start(struct program *program, char *const *argv, struct error *err);

/* Passes held signals on, and notes whether the program has ended. Does not block. */
void program_attend(struct program *program);

/* The same for COUNT that were started from copies of one prepared program. Each gets each signal.
 */
void programs_attend(struct program *programs, size_t count);

void program_release(struct program *program);

/* Starts FILE, found on the PATH, with the signals of MASK blocked. Returns 0 or an errno. */
int process_spawn(pid_t *pid, const char *file, char *const *argv, char *const *variables,
                  const sigset_t *mask, bool stdout_to_stderr);

/* False also for a process that has ended and waits to be reaped. */
bool process_lives(pid_t pid);

/* Whether a process, or a thread, is waiting for something. */
bool process_sleeps(pid_t pid);

/* 0 if unknown. */
pid_t process_parent(pid_t pid);
