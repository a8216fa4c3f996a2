#include "record/inject/profiler.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/array.h"
#include "record/inject/writer.h"

struct cupti cupti;

static const char *const names[] = {"libcupti.so.13", "libcupti.so.12"};

static void *library_open(void)
{
    const char *fallback = getenv(ENV_CUPTI);
    void *library = NULL;

    for (size_t i = 0; !library && i < LENGTH(names); i++)
        library = dlopen(names[i], RTLD_NOW | RTLD_NOLOAD);
    if (!library && fallback)
        library = dlopen(fallback, RTLD_NOW);
    for (size_t i = 0; !library && i < LENGTH(names); i++)
        library = dlopen(names[i], RTLD_NOW);
    return library;
}

void *cupti_symbol(const char *name)
{
    void *library = library_open();

    return library ? dlsym(library, name) : NULL;
}

bool cupti_is_ambiguous(void)
{
    size_t loaded = 0;

    for (size_t i = 0; i < LENGTH(names); i++)
        loaded += dlopen(names[i], RTLD_NOW | RTLD_NOLOAD) != NULL;
    return loaded > 1;
}

static bool function_find(void *library, const char *name, void **function)
{
    *function = dlsym(library, name);
    if (!*function)
        spool_fail("its CUPTI is too old: it lacks %s", name);
    return *function;
}

bool cupti_check(CUptiResult result, const char *function)
{
    const char *text = "an unknown error";

    if (result == CUPTI_SUCCESS)
        return true;
    cupti.cuptiGetResultString(result, &text);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        spool_fail("another tool is using CUPTI, which serves only one: run the program without "
                   "Nsight, cuda-gdb or jax.profiler");
    else if (result == CUPTI_ERROR_NOT_INITIALIZED)
        spool_fail("%s does not suit this driver: name an older CUPTI in " ENV_CUPTI,
                   spool->cupti_path);
    else
        spool_fail("%s failed with %s", function, text);
    return false;
}

bool cupti_load(void)
{
    void *library = library_open();
    Dl_info place;

    if (!library) {
        spool_fail("CUPTI was not found: install it (it comes with the CUDA toolkit and with "
                   "PyTorch), or name libcupti.so in " ENV_CUPTI);
        return false;
    }
#define FIND(function)                                                                             \
    if (!function_find(library, #function, (void **)&cupti.function))                              \
        return false;
    CUPTI_FUNCTIONS(FIND)
    if (dladdr(cupti.cuptiSubscribe, &place))
        snprintf(spool->cupti_path, sizeof spool->cupti_path, "%s", place.dli_fname);
    return CUPTI_NEED(cuptiGetVersion, &spool->cupti_version);
}
