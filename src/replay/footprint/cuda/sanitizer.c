#include "replay/footprint/cuda/sanitizer.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/embed.h"
#include "base/installation.h"

EMBED(patches_fatbin, "patches.fatbin");
extern const char patches_fatbin[];

#define LIBRARY "libsanitizer-public.so"
#define VARIABLE "WEIR_SANITIZER_API"

/* The little that weir needs of sanitizer.h, which most installations of CUDA lack. A result of 0
 * is success. */
typedef void event_function(void *context, int domain, uint32_t event, const void *data);

static struct {
    int (*sanitizerSubscribe)(void **subscriber, event_function *callback, void *context);
    int (*sanitizerEnableDomain)(uint32_t enable, void *subscriber, int domain);
    int (*sanitizerAddPatches)(const void *image, CUcontext context);
    int (*sanitizerPatchInstructions)(int instruction, CUmodule module, const char *patch);
    int (*sanitizerPatchModule)(CUmodule module);
    int (*sanitizerSetCallbackData)(CUfunction function, const void *data);
    int (*sanitizerGetResultString)(int result, const char **text);
} api;

enum {
    DOMAIN_RESOURCE = 3,
    DOMAIN_LAUNCH = 5,
};

static const struct patch {
    const char *name;
    int instruction;
    bool bulk; /* versions before CUDA 12.9 refuse some of these */
} patches[] = {
    {"weir_patch_access", 3, false},      {"weir_patch_async_load", 14, false},
    {"weir_patch_bulk_load", 30, true},   {"weir_patch_bulk_store", 35, true},
    {"weir_patch_bulk_reduce", 37, true},
};

static int result_check(int result, const char *function, struct error *err)
{
    const char *text = NULL;

    if (!result)
        return 0;
    if (api.sanitizerGetResultString(result, &text) || !text)
        text = "unknown error";
    return error_set(err, STATUS_MISSING,
                     "%s failed: %s. Does `compute-sanitizer` work on this machine? " VARIABLE
                     " can name another version of its " LIBRARY,
                     function, text);
}

#define CALL(err, function, ...) result_check(api.function(__VA_ARGS__), #function, err)

static void *folder_try(const char *root, const char *folder)
{
    char path[PATH_MAX];

    if (!root || !*root || snprintf(path, sizeof path, "%s%s/" LIBRARY, root, folder) >= PATH_MAX)
        return NULL;
    return dlopen(path, RTLD_NOW);
}

/* The command is the library's neighbour, or a script in its toolkit's bin/, or a link to one. */
static void *command_try(const char *folder, int length)
{
    char command[PATH_MAX], real[PATH_MAX];

    snprintf(command, sizeof command, "%.*s/compute-sanitizer", length, folder);
    if (*folder != '/' || !realpath(command, real))
        return NULL;
    *strrchr(real, '/') = '\0';

    void *library = folder_try(real, "");

    return library ? library : folder_try(real, "/../compute-sanitizer");
}

static void *wheel_try(void)
{
    static const char *const wheels[] = {"nvidia/cu13/compute-sanitizer/" LIBRARY,
                                         "nvidia/cu13/lib/" LIBRARY,
                                         "nvidia/cuda_sanitizer_api/lib/" LIBRARY, NULL};
    char path[PATH_MAX];

    return site_packages_find(wheels, path) ? dlopen(path, RTLD_NOW) : NULL;
}

static void *library_search(void)
{
    const char *roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), getenv("CONDA_PREFIX"),
                           "/usr/local/cuda"};
    void *library = wheel_try() ?: dlopen(LIBRARY, RTLD_NOW);

    for (const char *path = getenv("PATH"); !library && path && *path; path += *path == ':') {
        size_t length = strcspn(path, ":");

        library = command_try(path, (int)length);
        path += length;
    }
    for (size_t i = 0; !library && i < LENGTH(roots); i++)
        library = folder_try(roots[i], "/compute-sanitizer");
    return library;
}

static void *library_open(struct error *err)
{
    const char *named = getenv(VARIABLE);
    void *library;

    if (named && *named) {
        if (!(library = folder_try(named, "")) && !(library = dlopen(named, RTLD_NOW)))
            error_set(err, STATUS_MISSING,
                      VARIABLE " names neither " LIBRARY " nor a folder that has it (%s)",
                      dlerror());
    } else if (!(library = library_search())) {
        error_set(err, STATUS_MISSING,
                  "footprints need NVIDIA's Sanitizer API, and " LIBRARY
                  " was not found. With weir's wheel, "
                  "`pip install nvidia-cuda-sanitizer-api` brings it. It is also in "
                  "compute-sanitizer/ of the full CUDA toolkit, and in conda-forge's package "
                  "cuda-sanitizer-api: put `compute-sanitizer` on the PATH, or name the library or "
                  "its folder in " VARIABLE);
    }
    return library;
}

static void event_ignore(void *context, int domain, uint32_t event, const void *data)
{
    (void)context, (void)domain, (void)event, (void)data;
}

#define FIND(library, function) (*(void **)&api.function = dlsym(library, #function))

int sanitizer_open(struct error *err)
{
    void *library = library_open(err), *subscriber;

    if (!library)
        return -1;
    if (!FIND(library, sanitizerSubscribe) || !FIND(library, sanitizerEnableDomain) ||
        !FIND(library, sanitizerAddPatches) || !FIND(library, sanitizerPatchInstructions) ||
        !FIND(library, sanitizerPatchModule) || !FIND(library, sanitizerSetCallbackData) ||
        !FIND(library, sanitizerGetResultString))
        return error_set(err, STATUS_MISSING, "this is not NVIDIA's Sanitizer API: %s", dlerror());
    if (CALL(err, sanitizerSubscribe, &subscriber, event_ignore, NULL) ||
        CALL(err, sanitizerEnableDomain, 1, subscriber, DOMAIN_RESOURCE))
        return -1;
    return CALL(err, sanitizerEnableDomain, 1, subscriber, DOMAIN_LAUNCH);
}

int sanitizer_prepare(CUcontext context, struct error *err)
{
    return CALL(err, sanitizerAddPatches, patches_fatbin, context);
}

int sanitizer_patch(CUmodule module, bool *bulk_seen, struct error *err)
{
    for (const struct patch *patch = patches; patch < patches + LENGTH(patches); patch++) {
        int result = api.sanitizerPatchInstructions(patch->instruction, module, patch->name);

        if (result && patch->bulk)
            *bulk_seen = false;
        else if (result_check(result, "sanitizerPatchInstructions", err))
            return -1;
    }
    return CALL(err, sanitizerPatchModule, module);
}

int sanitizer_direct(CUfunction function, CUdeviceptr marks, struct error *err)
{
    return CALL(err, sanitizerSetCallbackData, function, (const void *)(uintptr_t)marks);
}
