#include "trace/callname.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Driver functions whose runtime counterpart is more than "cuda" in place of "cu". Both without
 * prefix. */
static const struct {
    const char *driver, *runtime;
} runtime_names[] = {
    {"CtxSynchronize", "DeviceSynchronize"},
    {"ThreadSynchronize", "DeviceSynchronize"},
    {"MemAlloc", "Malloc"},
    {"MemAllocAsync", "MallocAsync"},
    {"MemAllocFromPoolAsync", "MallocFromPoolAsync"},
    {"MemAllocHost", "HostAlloc"},
    {"MemAllocManaged", "MallocManaged"},
    {"MemAllocPitch", "MallocPitch"},
    {"MemFree", "Free"},
    {"MemFreeAsync", "FreeAsync"},
    {"MemFreeHost", "FreeHost"},
    {"MemHostAlloc", "HostAlloc"},
    {"MallocHost", "HostAlloc"},
    {"MemHostRegister", "HostRegister"},
    {"MemHostUnregister", "HostUnregister"},
    {"StreamCreateWithPriority", "StreamCreate"},
};

/* Patterns over a name without its "cuda" or "hip". The first that matches holds. */
static const struct {
    const char *pattern;
    enum call_role role;
} roles[] = {
    {"GraphLaunch", CALL_GRAPH_LAUNCH},
    {"Launch", CALL_LAUNCH},
    {"*LaunchKernel*", CALL_LAUNCH},
    {"*LaunchCooperativeKernel*", CALL_LAUNCH},
    {"Memcpy*", CALL_LAUNCH},
    {"Memset*", CALL_LAUNCH},
    {"EventRecord", CALL_RECORD},
    {"StreamWaitEvent", CALL_STREAM_WAIT},
    {"EventSynchronize", CALL_EVENT_SYNC},
    {"StreamSynchronize", CALL_STREAM_SYNC},
    {"DeviceSynchronize", CALL_DEVICE_SYNC},
    {"EventQuery", CALL_EVENT_QUERY},
    {"StreamQuery", CALL_STREAM_QUERY},
};

static bool suffix_cut(char *text, const char *suffix)
{
    bool present = text_ends(text, suffix) && strcmp(text, suffix) != 0;

    if (present)
        text[strlen(text) - strlen(suffix)] = '\0';
    return present;
}

/* Cuts one of _ptsz, _ptds and _v2. */
static bool version_cut(char *text)
{
    char *mark = strrchr(text, '_');

    if (mark && mark[1] == 'v' && mark[2] && !mark[2 + strspn(mark + 2, "0123456789")]) {
        *mark = '\0';
        return true;
    }
    return suffix_cut(text, "_ptsz") || suffix_cut(text, "_ptds");
}

/* The runtime's spelling of STEM. The driver spells directions and element sizes out. */
static const char *stem_translate(const char *stem)
{
    bool async = text_ends(stem, "Async");

    if (text_matches("Memcpy?to?*", stem))
        return async ? "MemcpyAsync" : "Memcpy";
    if (text_starts(stem, "MemsetD2D"))
        return async ? "Memset2DAsync" : "Memset2D";
    if (text_starts(stem, "MemsetD"))
        return async ? "MemsetAsync" : "Memset";
    for (size_t i = 0; i < LENGTH(runtime_names); i++)
        if (!strcmp(stem, runtime_names[i].driver))
            return runtime_names[i].runtime;
    return stem;
}

struct call_name call_name_canonical(const char *name)
{
    struct call_name canonical;
    char plain[sizeof canonical.text - sizeof "cuda"];

    snprintf(plain, sizeof plain, "%s", text_starts(name, "__cuda") ? name + 2 : name);
    while (version_cut(plain))
        continue;

    size_t prefix = text_starts(plain, "cuda") ? 4 : text_starts(plain, "cu") ? 2 : 0;

    if (!prefix || !isupper((unsigned char)plain[prefix])) {
        snprintf(canonical.text, sizeof canonical.text, "%s", plain);
        return canonical;
    }

    char *stem = plain + prefix;

    if (!suffix_cut(stem, "ExC") && !suffix_cut(stem, "Ex"))
        suffix_cut(stem, "WithFlags");
    snprintf(canonical.text, sizeof canonical.text, "cuda%s", stem_translate(stem));
    return canonical;
}

enum call_role call_name_role(const char *name)
{
    size_t prefix = text_starts(name, "cuda") ? 4 : text_starts(name, "hip") ? 3 : 0;

    for (size_t i = 0; prefix && i < LENGTH(roles); i++)
        if (text_matches(roles[i].pattern, name + prefix))
            return roles[i].role;
    return CALL_OTHER;
}
