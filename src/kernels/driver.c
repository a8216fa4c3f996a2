#include "kernels/driver.h"

#include <dlfcn.h>
#include <string.h>

#include "base/array.h"

struct driver cu;

static const struct driver_function {
    const char *name, *symbol;
    void **pointer;
    int version;
} functions[] = {
#define FUNCTION(name, suffix, version) {#name, #name #suffix, (void **)&cu.name, version},
#include "kernels/driver.def"
};

static CUresult function_absent(void)
{
    return CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER;
}

bool driver_has(const void *function)
{
    return function != (void *)function_absent;
}

int driver_load(struct error *err)
{
    static bool loaded;

    if (loaded)
        return 0;

    void *library = dlopen("libcuda.so.1", RTLD_NOW);

    if (!library)
        return error_set(err, STATUS_MISSING, "no NVIDIA driver on this machine (%s)", dlerror());
    for (size_t i = 0; i < LENGTH(functions); i++)
        *functions[i].pointer = dlsym(library, functions[i].symbol) ?: (void *)function_absent;
    loaded = true;
    return 0;
}

static const char *result_text(CUresult result)
{
    const char *text = NULL;

    return cu.cuGetErrorString(result, &text) == CUDA_SUCCESS ? text : "unknown error";
}

int driver_open(struct error *err)
{
    if (driver_load(err))
        return -1;

    CUresult result = cu.cuInit(0);

    return result ? error_set(err, STATUS_MISSING, "no usable GPU: %s", result_text(result)) : 0;
}

void driver_fail(CUresult result, const char *function, const char *file, int line,
                 struct error *err)
{
    for (const struct driver_function *known = functions; known < functions + LENGTH(functions);
         known++) {
        if (!driver_has(*known->pointer) && !strcmp(known->name, function)) {
            error_set(err, STATUS_MISSING,
                      "the NVIDIA driver is too old: %s needs one for CUDA %d.%d or later",
                      function, known->version / 1000, known->version % 1000 / 10);
            return;
        }
    }
    error_set(err, STATUS_MISSING, "%s failed (%s:%d): %s", function, file, line,
              result_text(result));
}
