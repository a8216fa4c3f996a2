/* CUPTI, found at run time: linking it could displace the copy that the program brings. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

#define CUPTI_FUNCTIONS(X)                                                                         \
    X(cuptiActivityDisable)                                                                        \
    X(cuptiActivityEnable)                                                                         \
    X(cuptiActivityFlushAll)                                                                       \
    X(cuptiActivityGetNextRecord)                                                                  \
    X(cuptiActivityGetNumDroppedRecords)                                                           \
    X(cuptiActivityRegisterCallbacks)                                                              \
    X(cuptiEnableCallback)                                                                         \
    X(cuptiFinalize)                                                                               \
    X(cuptiGetCallbackName)                                                                        \
    X(cuptiGetContextId)                                                                           \
    X(cuptiGetDeviceId)                                                                            \
    X(cuptiGetGraphNodeId)                                                                         \
    X(cuptiGetResultString)                                                                        \
    X(cuptiGetStreamIdEx)                                                                          \
    X(cuptiGetVersion)                                                                             \
    X(cuptiSubscribe)

extern struct cupti {
#define MEMBER(function) __typeof__(function) *(function);
    CUPTI_FUNCTIONS(MEMBER)
#undef MEMBER
} cupti;

/* Fills `cupti`. On failure it notes why in the spool. */
bool cupti_load(void);

/* Any function of CUPTI, or NULL. It needs neither cupti_load() nor a spool. */
void *cupti_symbol(const char *name);

/* Whether the process has loaded two major versions of CUPTI. */
bool cupti_is_ambiguous(void);

/* Calls a function that recording cannot do without. On failure it notes why in the spool. */
#define CUPTI_NEED(function, ...) cupti_check(cupti.function(__VA_ARGS__), #function)
bool cupti_check(CUptiResult result, const char *function);
