#include "live/run/launch.h"

#include <poll.h>

#include "base/text.h"
#include "record/launcher/folder.h"
#include "record/launcher/locate.h"
#include "record/launcher/process.h"

enum {
    CHECK_MS = 200
};

struct live_launch {
    const struct live_changes *changes;
    struct program *copies;
    uint32_t started;
    struct folder *folder; /* NULL where no process needs the recorder */
    bool refused;
};

static void refusal_tell(struct live_launch *launch)
{
    struct error refusal = {0};
    spool_array spools = {0};

    if (!launch->folder || launch->refused)
        return;
    launch->refused = folder_list(launch->folder, &spools, &refusal) ||
                      live_changes_check(launch->changes, &spools, &refusal);
    if (launch->refused)
        diagnostic_print("%s. The program goes on", refusal.text);
    spools_free(&spools);
}

static bool all_have_ended(const struct live_launch *launch)
{
    for (uint32_t i = 0; i < launch->started; i++)
        if (!launch->copies[i].ended)
            return false;
    return true;
}

/* If a copy cannot be started, the others are ended. */
static int copies_run(struct live_launch *launch, char *const *argv, struct error *err)
{
    struct program *copies = launch->copies;

    for (uint32_t i = 1; i < launch->changes->copies; i++)
        copies[i] = *copies;
    while (launch->started < launch->changes->copies &&
           !program_start(&copies[launch->started], argv, err))
        launch->started++;
    for (uint32_t i = 0; err->status && i < launch->started; i++)
        kill(copies[i].pid, SIGTERM);
    while (!all_have_ended(launch)) {
        poll(&(struct pollfd){.fd = copies->signals, .events = POLLIN}, 1, CHECK_MS);
        programs_attend(copies, launch->started);
        refusal_tell(launch);
    }
    return err->status ? -1 : 0;
}

static void plan_tell(const struct plan_job *plan, struct warnings *warnings)
{
    char *summary = plan_job_summary(plan);

    if (plan->has_rewired)
        diagnostic_print("%s", summary);
    else
        warnings_add(warnings, "%s", summary);
    free(summary);
}

/* No window is ever opened, so the recorder only follows the rules. */
static int injected_run(struct live_launch *launch, char *const *argv, struct warnings *warnings,
                        struct error *err)
{
    const struct live_changes *changes = launch->changes;
    char recorder[PATH_MAX];
    struct folder folder;

    if (recorder_check_alone(err) || recorder_locate(recorder, err) ||
        folder_create(&folder, NULL, &(struct control){0}, err))
        return -1;
    launch->folder = &folder;

    bool failed = (changes->has_rules && folder_add_rules(&folder, &changes->rules, err)) ||
                  plan_job_give(changes->plan, &folder, err) ||
                  folder_export(&folder, recorder, err) || copies_run(launch, argv, err) ||
                  plan_job_collect(changes->plan, &folder, err);

    if (!failed && changes->plan)
        plan_tell(changes->plan, warnings);
    if (!failed && !launch->refused && changes->has_rules)
        live_changes_find_unused(changes, folder.rules, warnings);
    launch->folder = NULL;
    folder_close(&folder);
    return failed ? -1 : 0;
}

int live_launch(const struct live_changes *changes, char *const *argv, int *wait_status,
                struct warnings *warnings, struct error *err)
{
    struct live_launch launch = {changes, zeroed_new(changes->copies, sizeof *launch.copies), 0,
                                 NULL, false};

    if (changes->queues)
        queues_export(changes->queues);
    program_prepare(launch.copies);

    int rc = changes->has_rules || changes->queues || changes->plan
                 ? injected_run(&launch, argv, warnings, err)
                 : copies_run(&launch, argv, err);

    *wait_status = 0;
    for (uint32_t i = 0; i < launch.started; i++)
        *wait_status = *wait_status ?: launch.copies[i].wait_status;
    for (uint32_t i = launch.started ?: 1; i--;)
        program_release(&launch.copies[i]);
    free(launch.copies);
    return rc ?: launch.refused;
}
