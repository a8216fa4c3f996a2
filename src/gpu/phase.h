/* Telling the user what a replay is busy with: on a terminal as one line that is rewritten, or with
 * --verbose as a log with times. Children may call these too, from one thread. */
#pragma once

#include <stdint.h>

/* From now on, logs each phase with the time since this call, and mutes no child. */
void phases_log(void);

/* DOING, such as "loading the capture's code", must stay valid until the next phase. */
void phase_enter(const char *doing);

/* Shows how far the phase has come. Cheap. */
void phase_progress(int64_t done, int64_t total);

/* Erases the line, also one that a child has left. Call it before anything else is printed. */
void phase_leave(void);

/* In a child: discards what the driver prints for the program's kernels, such as a line for each
 * thread that fails an assertion. The failure itself comes back as an error. */
void phase_mute_kernels(void);
