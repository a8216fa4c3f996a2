#include "gpu/system_probe.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/child.h"

struct probe_request {
    struct system_probe *probe; /* shared */
    const char *cupti;
};

static int gpus_serve(void *context, uint8_t request, struct error *err)
{
    (void)request;
    return driver_probe_gpus(((struct probe_request *)context)->probe, err);
}

static int kernels_serve(void *context, uint8_t request, struct error *err)
{
    (void)context, (void)request;
    return driver_probe_kernel(err);
}

static int cupti_serve(void *context, uint8_t request, struct error *err)
{
    const struct probe_request *asked = context;
    struct system_probe *probe = asked->probe;
    void *library = dlopen(asked->cupti ? asked->cupti : "libcupti.so.13", RTLD_LAZY);
    Dl_info found;

    (void)request;
    if (!library && asked->cupti)
        return error_set(err, STATUS_MISSING, "%s", dlerror());
    if (!library && !(library = dlopen("libcupti.so.12", RTLD_LAZY)))
        return error_set(err, STATUS_MISSING,
                         "no libcupti.so.12 or .13 was found: install the CUDA toolkit, or name "
                         "one in WEIR_CUPTI");

    int (*version_get)(uint32_t *) = dlsym(library, "cuptiGetVersion");
    bool works = version_get && !version_get(&probe->cupti_version);

    /* Newer ones start the driver even to say their version. */
    if (version_get && !works && probe->driver.status)
        return error_set(err, STATUS_MISSING, "one was found, and cannot be tried without a GPU");
    if (!works || !dladdr(version_get, &found))
        return error_set(err, STATUS_MISSING, "%s is not a CUPTI that works",
                         asked->cupti ? asked->cupti : "the libcupti of this machine");
    snprintf(probe->cupti_path, sizeof probe->cupti_path, "%s", found.dli_fname);
    return 0;
}

void system_probe_make(struct system_probe *probe, const char *cupti)
{
    struct system_probe *shared = shared_new(sizeof *shared);
    struct probe_request asked = {shared, cupti};

    if (child_run(gpus_serve, &asked, "the driver", &shared->driver))
        shared->kernels = shared->driver;
    else
        child_run(kernels_serve, &asked, "a test kernel", &shared->kernels);
    child_run(cupti_serve, &asked, "CUPTI", &shared->cupti);
    *probe = *shared;
    shared_free(shared);
}
