/* Finds the steps that `--step at:` and `--step func:` mark in a running Python program, by the
 * rule of entries_find(): a step begins when a thread comes to the first matching line that
 * launches.
 *
 * The caller keeps other threads out. */
#pragma once

#include <stdbool.h>

/* The calling thread is about to launch. Returns 1 if that begins a step, 0 if not, and -1 when out
 * of memory. INSIDE belongs to the thread, and starts as false. */
int step_site_launch(bool *inside);
