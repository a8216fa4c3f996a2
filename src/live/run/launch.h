/* Runs a program with changes, in the user's terminal and with the user's streams. */
#pragma once

#include "live/run/changes.h"

/* Returns when all copies of ARGV have ended, with the status of the first that failed, as from
 * waitpid(), in *WAIT_STATUS. Returns 1 if a change could not be made or kept up, which it tells on
 * stderr at once while the program goes on; else 0, or -1. It changes the environment. */
int live_launch(const struct live_changes *changes, char *const *argv, int *wait_status,
                struct warnings *warnings, struct error *err);
