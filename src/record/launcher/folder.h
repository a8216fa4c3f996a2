/* The launcher's side of a spool folder. */
#pragma once

#include <limits.h>

#include "base/warnings.h"
#include "record/protocol/capture_request.h"
#include "record/protocol/control.h"
#include "record/protocol/reader.h"
#include "record/protocol/rules.h"

struct folder {
    char path[PATH_MAX];
    struct control *control;         /* shared with the recorded processes */
    struct rules *rules;             /* the same; NULL without any */
    struct capture_request *capture; /* the same; NULL without a capture */
    int lock;
    bool keep; /* folder_close() leaves the files */
};

/* Makes a folder whose processes start from CONTROL: at PATH, which must be new or empty and is
 * kept, or for NULL in TMPDIR. On failure there is nothing to close. */
int folder_create(struct folder *folder, const char *path, const struct control *control,
                  struct error *err);

/* Gives the processes that start from now on RULES to follow. */
int folder_add_rules(struct folder *folder, const struct rules *rules, struct error *err);

/* The same for the REQUEST for a capture. */
int folder_add_capture(struct folder *folder, const struct capture_request *capture,
                       struct error *err);

void folder_close(struct folder *folder);

/* Sets the variables by which the calling process, and all that it starts, record into FOLDER. */
int folder_export(const struct folder *folder, const char *recorder, struct error *err);

/* Gives the processes that start from now on that many hardware queues. */
void queues_export(uint32_t queues);

/* spools_list(), which also fails if a process could not make its spool. */
int folder_list(const struct folder *folder, spool_array *spools, struct error *err);

/* Keeps the recorder out of the calling process, if it has not started CUDA yet. */
void folder_unexport(void);

/* Opens WINDOW, or closes the open one for 0, and waits a bounded time until every living process
 * has begun to record, or has spooled all that it recorded. */
int folder_set_window(const struct folder *folder, uint32_t window, struct error *err);

/* Reads the control file of the folder at PATH, which another launcher made. */
int folder_read_control(const char *path, struct control *control, struct error *err);

/* Warns of this user's folders in TMPDIR whose launcher was killed. */
void folders_report_orphans(struct warnings *warnings);
