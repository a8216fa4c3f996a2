/* cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"

/* Ends the test unless CONDITION holds, in a way that the static analyser understands. */
#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg("%s", #condition);                                                            \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Ends the test with ERR's message unless CONDITION holds. */
#define require_ok(condition, err)                                                                 \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg("%s: %s", #condition, (err)->text);                                           \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                           \
    } while (0)

/* How many seeds a property test tries: USUAL, or WEIR_TEST_SEEDS if that is more. */
static inline uint64_t seeds_wanted(uint64_t usual)
{
    const char *text = getenv("WEIR_TEST_SEEDS");
    uint64_t wanted = text ? strtoull(text, NULL, 10) : 0;

    return wanted > usual ? wanted : usual;
}
