#include "record/inject/live/pdl.h"

#include <pthread.h>
#include <stdint.h>

static _Thread_local struct {
    int *allowed;
    int value;
} cleared;

/* Only the part above our own frame is sure to be mapped as a stack. */
static bool is_on_own_stack(const void *address)
{
    static _Thread_local void *start;
    static _Thread_local size_t size_bytes;
    static _Thread_local bool asked;
    pthread_attr_t attributes;

    if (!asked && !pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, &start, &size_bytes);
        pthread_attr_destroy(&attributes);
    }
    asked = true;

    uintptr_t place = (uintptr_t)address - (uintptr_t)start;

    return place < size_bytes && (uintptr_t)__builtin_frame_address(0) - (uintptr_t)start < place;
}

bool pdl_clear(const CUlaunchConfig *config)
{
    int *allowed = NULL;

    for (unsigned i = 0; i < config->numAttrs; i++) {
        if (config->attrs[i].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            continue;
        if (allowed)
            return false;
        allowed = &config->attrs[i].value.programmaticStreamSerializationAllowed;
    }
    if (!allowed || !is_on_own_stack(allowed))
        return false;
    cleared.allowed = allowed;
    cleared.value = *allowed;
    *allowed = 0;
    return true;
}

void pdl_restore(void)
{
    if (cleared.allowed)
        *cleared.allowed = cleared.value;
    pdl_forget();
}

void pdl_forget(void)
{
    cleared.allowed = NULL;
}
