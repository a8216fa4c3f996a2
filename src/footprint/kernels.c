#include "footprint/kernels.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child.h"
#include "footprint/pass.h"

enum {
    ATTEMPT_LIMIT = 8
};

enum request {
    REQUEST_OBSERVE,
    REQUEST_TRY,
};

struct job {
    struct pass_order order;
    bool *spared;      /* the order's */
    int file;          /* in which the child leaves its touches after each request */
    struct pass *pass; /* in the child */
};

static int request_serve(void *context, uint8_t request, struct error *err)
{
    struct job *job = context;
    touch_array touches = {0};
    int rc = request == REQUEST_TRY ? pass_try(job->pass, &touches, err)
                                    : pass_observe(&job->pass, &job->order, &touches, err);
    ssize_t size = (ssize_t)(touches.count * sizeof *touches.items);

    job->order.status->touch_count = touches.count;
    if (!rc && pwrite(job->file, touches.items, (size_t)size, 0) != size)
        rc = error_memory(err);
    array_free(&touches);
    return rc;
}

/* Replaces TOUCHES, unless it fails. */
static int request_make(const struct child *child, const struct job *job, enum request request,
                        touch_array *touches, struct error *err)
{
    touch_array given = {0};

    if (children_ask(child, 1, request, 0, "finding footprints", err))
        return -1;

    uint32_t count = job->order.status->touch_count;
    ssize_t size = (ssize_t)(count * sizeof *given.items);

    if (array_reserve(&given, count) || pread(job->file, given.items, (size_t)size, 0) != size) {
        array_free(&given);
        return error_memory(err);
    }
    given.count = count;
    array_free(touches);
    *touches = given;
    return 0;
}

/* Poison can make a kernel fail or hang. What was observed before the trials still holds. */
static int attempt_make(struct job *job, touch_array *touches, struct warnings *warnings,
                        struct error *err)
{
    struct pass_status *status = job->order.status;
    struct error mishap = {0};
    struct child child;

    *status = (struct pass_status){.running = NONE};
    if (child_start(&child, request_serve, job, err))
        return -1;

    int rc = request_make(&child, job, REQUEST_OBSERVE, touches, err);

    if (!rc && status->untried && request_make(&child, job, REQUEST_TRY, touches, &mishap))
        warnings_add(warnings,
                     "tensors that kernels reach through tensor maps count as both read and "
                     "written, as their trials failed: %s",
                     mishap.text);
    if (!rc && status->cramped)
        warnings_add(warnings, "some footprints are conservative only because the GPU's free "
                               "memory ran short beside the capture");
    children_stop(&child, 1);
    return rc;
}

/* A kernel may fail for want of an opaque deed's results. Spares it from FAILED on, if so. */
static bool failure_spare(struct job *job, uint32_t failed)
{
    const struct capture *capture = job->order.trace->capture;
    const struct deed *deeds = capture->deeds.items;
    bool stale = false;

    for (uint32_t i = 0; failed != NONE && i < failed; i++)
        stale |= deeds[i].kind == DEED_OPAQUE;
    for (uint32_t i = failed; stale && i < capture->deeds.count; i++)
        job->spared[i] |=
            deeds[i].kind == DEED_KERNEL && deeds[i].function == deeds[failed].function;
    return stale;
}

static int attempts_make(struct job *job, touch_array *touches, struct warnings *warnings,
                         struct error *err)
{
    for (int attempts = 1;; attempts++) {
        struct error failure = {0};

        if (!attempt_make(job, touches, warnings, &failure))
            return 0;
        if (attempts == ATTEMPT_LIMIT || !failure_spare(job, job->order.status->running))
            return error_pass(err, &failure);
        warnings_add(warnings,
                     "a kernel failed without the results of ops that cannot be replayed, and "
                     "from there on counts as using all the allocations that it names: %s",
                     failure.text);
    }
}

static int spared_add(const struct job *job, touch_array *touches)
{
    const struct capture *capture = job->order.trace->capture;

    array_each (deed, &capture->deeds) {
        uint32_t index = array_index(&capture->deeds, deed);

        if (job->spared[index] &&
            touches_add_arguments(touches, capture, index, ACCESS_READ | ACCESS_WRITE))
            return -1;
    }
    return 0;
}

int kernels_observe(touch_array *touches, const struct trace *trace, const struct code *code,
                    struct warnings *warnings, struct error *err)
{
    int file = memfd_create("footprints", MFD_CLOEXEC);

    if (file < 0)
        return error_system(err, errno, "cannot make a file in memory");

    bool *spared = zeroed_new(trace->capture->deeds.count, sizeof *spared);
    struct job job = {
        {trace, code, spared, shared_new(sizeof *job.order.status)}, spared, file, NULL};
    int rc = spared && job.order.status ? attempts_make(&job, touches, warnings, err)
                                        : error_memory(err);

    if (!rc && spared_add(&job, touches))
        rc = error_memory(err);
    shared_free(job.order.status);
    free(spared);
    close(file);
    return rc;
}
