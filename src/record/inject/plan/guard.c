#include "record/inject/plan/guard.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "record/inject/host/redirect.h"
#include "record/protocol/plan_request.h"

/* None has more than these arguments, and all are integers or pointers. */
#define PARAMETERS long a, long b, long c, long d, long e, long f
#define ARGUMENTS a, b, c, d, e, f
typedef CUresult driver_function(PARAMETERS);

static const char *const names[] = {
    "cuCtxCreate",
    "cuCtxDestroy",
    "cuDevicePrimaryCtxRelease",
    "cuDevicePrimaryCtxReset",
    "cuDevicePrimaryCtxRetain",
    "cuGraphExecDestroy",
    "cuGraphExecKernelNodeSetParams",
    "cuGraphExecMemcpyNodeSetParams",
    "cuGraphExecMemsetNodeSetParams",
    "cuGraphExecNodeSetParams",
    "cuGraphExecUpdate",
    "cuGraphInstantiate",
    "cuGraphInstantiateWithFlags",
    "cuGraphInstantiateWithParams",
    "cuGraphNodeSetEnabled",
    "cuStreamBeginCapture",
    "cuStreamBeginCaptureToGraph",
    "cuStreamBeginRecaptureToGraph",
    "cuSurfObjectCreate",
    "cuTexObjectCreate",
};
static const char *const suffixes[] = {"", "_v2", "_v3", "_v4", "_ptsz", "_v2_ptsz"};

/* A function's address says which one it is, so each needs a wrapper of its own. */
/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SLOTS(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) \
                 EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)
/* clang-format on */

static struct {
    driver_function *_Atomic function;
    _Atomic bool sets_node;
} slots[64];

static guard_callback *_Atomic on_call;
static _Atomic bool installed;
static _Atomic uint32_t entered;
static _Thread_local uint32_t depth;

static CUresult slot_call(size_t slot, PARAMETERS)
{
    guard_callback *callback = on_call;

    entered++;
    depth++;

    bool allowed = !callback || callback() || !slots[slot].sets_node;
    CUresult result = allowed ? slots[slot].function(ARGUMENTS) : CUDA_ERROR_NOT_PERMITTED;

    depth--;
    entered--;
    return result;
}

#define WRAPPER(slot)                                                                              \
    static CUresult wrapper_##slot(PARAMETERS)                                                     \
    {                                                                                              \
        return slot_call(slot, ARGUMENTS);                                                         \
    }
SLOTS(WRAPPER)

#define WRAPPER_ADDRESS(slot) wrapper_##slot,
static driver_function *const wrappers[LENGTH(slots)] = {SLOTS(WRAPPER_ADDRESS)};

/* What to call in place of FUNCTION, which has NAME or is its wrapper already. */
static void *wrapper_get(const char *name, void *function)
{
    for (size_t i = 0; i < LENGTH(slots); i++) {
        driver_function *taken = NULL;

        if (function == wrappers[i])
            return function;
        if (atomic_compare_exchange_strong(&slots[i].function, &taken, function) ||
            taken == function) {
            slots[i].sets_node = strstr(name, "NodeSet");
            return wrappers[i];
        }
    }
    installed = false;
    return function;
}

/* The two versions of cuGetProcAddress(), of which the second has a further argument. */
typedef CUresult lookup_function(const char *name, void **function, int version, cuuint64_t flags,
                                 void *status);
static lookup_function *own_lookups[2];
static lookup_function first_lookup, second_lookup;

/* The runtime also asks it for itself. */
static CUresult lookup_guard(CUresult result, const char *name, void **function, int version)
{
    if (result || !*function)
        return result;
    if (!strcmp(name, "cuGetProcAddress"))
        *function = version < 12000 ? first_lookup : second_lookup;
    for (size_t i = 0; i < LENGTH(names); i++)
        if (!strcmp(name, names[i]))
            *function = wrapper_get(name, *function);
    return result;
}

static CUresult first_lookup(const char *name, void **function, int version, cuuint64_t flags,
                             void *unused)
{
    return lookup_guard(own_lookups[0](name, function, version, flags, unused), name, function,
                        version);
}

static CUresult second_lookup(const char *name, void **function, int version, cuuint64_t flags,
                              void *status)
{
    return lookup_guard(own_lookups[1](name, function, version, flags, status), name, function,
                        version);
}

static int symbols_redirect(void *driver)
{
    own_lookups[0] = dlsym(driver, "cuGetProcAddress");
    own_lookups[1] = dlsym(driver, "cuGetProcAddress_v2");
    if (!own_lookups[0] || !own_lookups[1] || symbol_redirect(own_lookups[0], first_lookup) ||
        symbol_redirect(own_lookups[1], second_lookup))
        return -1;
    for (size_t i = 0; i < LENGTH(names) * LENGTH(suffixes); i++) {
        const char *name = names[i / LENGTH(suffixes)];
        char symbol[64];

        snprintf(symbol, sizeof symbol, "%s%s", name, suffixes[i % LENGTH(suffixes)]);

        void *function = dlsym(driver, symbol),
             *wrapper = function ? wrapper_get(name, function) : NULL;

        if (wrapper != function && symbol_redirect(function, wrapper))
            return -1;
    }
    return 0;
}

__attribute__((constructor)) static void guard_install(void)
{
    if (!getenv(ENV_GUARD_DRIVER))
        return;

    void *driver =
        dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) ? NULL : dlopen("libcuda.so.1", RTLD_LAZY);

    installed = driver;
    if (driver && symbols_redirect(driver))
        installed = false;
    dlerror();
}

bool guard_attach(guard_callback *callback)
{
    on_call = callback;
    return installed;
}

bool guard_is_entered(void)
{
    return entered || !installed;
}

bool guard_holds_caller(void)
{
    return depth;
}
