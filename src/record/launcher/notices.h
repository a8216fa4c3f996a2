/* Tells the user, while the program runs, of a window or a capture that is not coming about. */
#pragma once

#include "record/launcher/folder.h"

/* Start from a zeroed one. */
struct notices {
    int64_t searching_since_ns, due_since_ns;
    uint32_t searches_told;
    bool delay_told, problem_told;
};

/* Prints what has become worth saying about the open WINDOW of FOLDER. Call it every so often. */
void notices_print(struct notices *notices, const struct folder *folder, const spool_array *spools,
                   uint32_t window);
