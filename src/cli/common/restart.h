/* Making room in this process for a capture's addresses. */
#pragma once

#include "trace/capture/capture.h"

/* A copy of the words that weir was started with, for main() to set: parsing reorders its own. */
extern char **cli_command_line;

/* Checks that they are free (gpu/room.h). Where something of this process lies there already,
 * the command starts again, to be laid out anew; so call this before it has printed or changed
 * anything. */
int cli_make_room(const struct capture *capture, struct error *err);
