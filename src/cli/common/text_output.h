/* Both forms of one answer. A second run for the other form would cost as much again, and a replay
 * would measure other figures. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Where a command prints its answer as text: stdout, unless that is for JSON. Then it is the file
 * that WEIR_TEXT names, which stays open until the process exits, or else NULL. */
FILE *text_output(bool json);
