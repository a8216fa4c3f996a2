/* Growable arrays of any type. A zeroed array is empty. Growth moves the items, so keep indexes
 * across it, not pointers. The macros evaluate their array argument more than once. Running out of
 * memory ends the process, except in the `try` forms: see base/memory.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/memory.h"

/* The index of nothing. Indexes are 32 bits wide, and no array grows this far. */
#define NONE UINT32_MAX

#define LENGTH(fixed_array) (sizeof(fixed_array) / sizeof((fixed_array)[0]))

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        uint32_t count, capacity;                                                                  \
    }

typedef ARRAY(uint32_t) index_array;
typedef ARRAY(int64_t) time_array;

/* Makes room for MORE further items; appends a value; appends the items of the array FROM. */
#define array_reserve(a, more) memory_check(array_try_reserve(a, more))
#define array_push(a, ...) memory_check(array_try_push(a, __VA_ARGS__))
#define array_append(a, from) memory_check(array_try_append(a, from))

/* The same three, which yield 0, or -1 with the array unchanged when out of memory. */
#define array_try_reserve(a, more)                                                                 \
    ({                                                                                             \
        size_t wanted_ = (size_t)(a)->count + (more);                                              \
        void *items_ = (a)->items;                                                                 \
        if (!items_ || wanted_ > (a)->capacity) {                                                  \
            uint32_t capacity_ = (a)->capacity;                                                    \
            items_ = array_try_grow(items_, &capacity_, wanted_, sizeof *(a)->items);              \
            (a)->items = items_ ? items_ : (a)->items;                                             \
            (a)->capacity = capacity_;                                                             \
        }                                                                                          \
        items_ ? 0 : -1;                                                                           \
    })

#define array_try_push(a, ...)                                                                     \
    ({                                                                                             \
        __typeof__(*(a)->items) value_ = (__VA_ARGS__);                                            \
        int failed_ = array_try_reserve(a, 1);                                                     \
        if (!failed_)                                                                              \
            (a)->items[(a)->count++] = value_;                                                     \
        failed_;                                                                                   \
    })

#define array_try_append(a, from)                                                                  \
    ({                                                                                             \
        int full_ = array_try_reserve(a, (from)->count);                                           \
        for (uint32_t at_ = 0; !full_ && at_ < (from)->count; at_++)                               \
            (a)->items[(a)->count++] = (from)->items[at_];                                         \
        full_;                                                                                     \
    })

/* Declares ITEM, a pointer that visits each item. The array must not grow meanwhile. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name takes none */
#define array_each(item, a)                                                                        \
    for (__auto_type item = (a)->items; (item) && (item) < (a)->items + (a)->count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define array_index(a, item) ((uint32_t)((item) - (a)->items))

#define array_sort(a, compare)                                                                     \
    ((a)->count > 1 ? qsort((a)->items, (a)->count, sizeof *(a)->items, compare) : (void)0)

/* How many of COUNT items, from the first, satisfy CONDITION, which sees the index as `at`.
 * All that do must come before all that do not. O(log COUNT). */
#define LEADING(count, condition)                                                                  \
    ({                                                                                             \
        uint32_t low_ = 0, high_ = (count);                                                        \
        while (low_ < high_) {                                                                     \
            uint32_t at = low_ + (high_ - low_) / 2;                                               \
            if (condition)                                                                         \
                low_ = at + 1;                                                                     \
            else                                                                                   \
                high_ = at;                                                                        \
        }                                                                                          \
        low_;                                                                                      \
    })

#define array_free(a) (free((a)->items), (a)->items = NULL, (a)->count = (a)->capacity = 0)

/* Whether large arrays ask for huge pages, without which a fifth of the time on a large trace goes
 * to page faults. It is for `weir` to set: the injected library leaves its host's heap as it is. */
extern bool arrays_use_huge_pages;

/* Returns ITEMS moved to room for at least WANTED, or NULL with ITEMS and CAPACITY untouched. */
void *array_try_grow(void *items, uint32_t *capacity, size_t wanted, size_t item_bytes);

/* COUNT zeroed items for the caller to free. COUNT may be 0. */
void *zeroed_new(size_t count, size_t item_bytes);
void *zeroed_try_new(size_t count, size_t item_bytes);

/* COUNT indexes, all NONE, for the caller to free. */
uint32_t *indexes_new(size_t count);
uint32_t *indexes_try_new(size_t count);
