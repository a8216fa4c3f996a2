#include "replay/footprint/kernels.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child.h"
#include "replay/footprint/pass.h"

enum {
    ATTEMPT_LIMIT = 8
};

enum pass_request {
    REQUEST_OBSERVE,
    REQUEST_PROBE,
};

struct job {
    struct pass_order order;
    bool *spared;      /* the order's */
    int file;          /* in which the child leaves its accesses after each request */
    struct pass *pass; /* in the child */
};

static int request_serve(void *context, uint8_t request, struct error *err)
{
    struct job *job = context;
    mem_access_array mem_accesses = {0};
    int rc = request == REQUEST_PROBE ? pass_probe(job->pass, &mem_accesses, err)
                                      : pass_observe(&job->pass, &job->order, &mem_accesses, err);
    ssize_t size = (ssize_t)(mem_accesses.count * sizeof *mem_accesses.items);

    job->order.status->mem_access_count = mem_accesses.count;
    if (!rc && pwrite(job->file, mem_accesses.items, (size_t)size, 0) != size)
        rc = error_memory(err);
    array_free(&mem_accesses);
    return rc;
}

/* Replaces MEM_ACCESSES, unless it fails. */
static int request_make(const struct child *child, const struct job *job, enum pass_request request,
                        mem_access_array *mem_accesses, struct error *err)
{
    mem_access_array given = {0};

    if (children_ask(child, 1, request, 0, "finding footprints", err))
        return -1;

    uint32_t count = job->order.status->mem_access_count;
    ssize_t size = (ssize_t)(count * sizeof *given.items);

    if (array_try_reserve(&given, count) ||
        pread(job->file, given.items, (size_t)size, 0) != size) {
        array_free(&given);
        return error_memory(err);
    }
    given.count = count;
    array_free(mem_accesses);
    *mem_accesses = given;
    return 0;
}

/* Poison can make a kernel fail or hang. What was observed before the probes still holds. */
static int attempt_make(struct job *job, mem_access_array *mem_accesses, struct warnings *warnings,
                        struct error *err)
{
    struct pass_status *status = job->order.status;
    struct error mishap = {0};
    struct child child;

    *status = (struct pass_status){.running = NONE};
    if (child_start(&child, request_serve, job, err))
        return -1;

    int rc = request_make(&child, job, REQUEST_OBSERVE, mem_accesses, err);

    if (!rc && status->unprobed && request_make(&child, job, REQUEST_PROBE, mem_accesses, &mishap))
        warnings_add(warnings,
                     "tensors that kernels reach through tensor maps count as both read and "
                     "written, as their probes failed: %s",
                     mishap.text);
    if (!rc && status->cramped)
        warnings_add(
            warnings,
            "the GPU's free memory ran short, so some kernels count as touching "
            "more bytes than they may: that can add possible races, and keep ops in order");
    children_stop(&child, 1);
    return rc;
}

/* A kernel may fail for want of an opaque captured op's results. Spares it from FAILED on, if so.
 */
static bool failure_spare(struct job *job, uint32_t failed)
{
    const struct capture *capture = job->order.trace->capture;
    const struct captured_op *captured_ops = capture->captured_ops.items;
    bool stale = false;

    for (uint32_t i = 0; failed != NONE && i < failed; i++)
        stale |= captured_ops[i].kind == CAPTURED_OP_OPAQUE;
    for (uint32_t i = failed; stale && i < capture->captured_ops.count; i++)
        job->spared[i] |= captured_ops[i].kind == CAPTURED_OP_KERNEL &&
                          captured_ops[i].function == captured_ops[failed].function;
    return stale;
}

static int attempts_make(struct job *job, mem_access_array *mem_accesses, struct warnings *warnings,
                         struct error *err)
{
    for (int attempts = 1;; attempts++) {
        struct error failure = {0};

        if (!attempt_make(job, mem_accesses, warnings, &failure))
            return 0;
        if (attempts == ATTEMPT_LIMIT || !failure_spare(job, job->order.status->running))
            return error_pass(err, &failure);
        warnings_add(warnings,
                     "a kernel failed without the results of ops that cannot be replayed, and "
                     "from there on counts as using all the allocations that it names: %s",
                     failure.text);
    }
}

static void spared_add(const struct job *job, mem_access_array *mem_accesses)
{
    const struct capture *capture = job->order.trace->capture;

    array_each (captured_op, &capture->captured_ops) {
        uint32_t index = array_index(&capture->captured_ops, captured_op);

        if (job->spared[index])
            mem_accesses_add_arguments(mem_accesses, capture, index, ACCESS_READ | ACCESS_WRITE);
    }
}

int kernels_observe(mem_access_array *mem_accesses, const struct trace *trace,
                    const struct code *code, struct warnings *warnings, struct error *err)
{
    int file = memfd_create("footprints", MFD_CLOEXEC);

    if (file < 0)
        return error_system(err, errno, "cannot make a file in memory");

    bool *spared = zeroed_new(trace->capture->captured_ops.count, sizeof *spared);
    struct job job = {
        {trace, code, spared, shared_new(sizeof *job.order.status)}, spared, file, NULL};
    int rc = attempts_make(&job, mem_accesses, warnings, err);

    if (!rc)
        spared_add(&job, mem_accesses);
    shared_free(job.order.status);
    free(spared);
    close(file);
    return rc;
}
