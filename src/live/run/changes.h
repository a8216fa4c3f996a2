/* A setting in the form in which a program gets it. */
#pragma once

#include "model/whatif/change.h"
#include "record/launcher/plan_job.h"
#include "record/protocol/reader.h"
#include "record/protocol/rules.h"

/* Large: keep it off the stack. */
struct live_changes {
    const struct setting *setting; /* borrowed */
    struct rules rules;            /* one for each --delay and --priority, in the setting's order */
    bool has_rules;
    uint32_t queues;       /* 0 to leave them */
    uint32_t copies;       /* of the program, that run at once */
    struct plan_job *plan; /* for its CUDA graphs, or NULL; borrowed */
};

/* Fills zeroed CHANGES. Fails, naming it, if SETTING has a change that cannot be made live. */
int live_changes_make(struct live_changes *changes, const struct setting *setting,
                      struct error *err);

/* Fails if one of the processes of SPOOLS could not follow CHANGES. It then goes on without them.
 */
int live_changes_check(const struct live_changes *changes, const spool_array *spools,
                       struct error *err);

/* Adds a sentence to UNUSED for each change that did nothing in a run that left its rules as RAN.
 */
void live_changes_find_unused(const struct live_changes *changes, const struct rules *ran,
                              struct warnings *unused);
