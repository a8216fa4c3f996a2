/* How a trace's arrays map to SQLite tables. One description drives creating, saving and loading.
 * Row i of an array has the id i. */
#pragma once

#include "trace/trace.h"

enum column_type {
    COLUMN_I64,
    COLUMN_I32,
    COLUMN_I16,
    COLUMN_U32,
    COLUMN_U16,
    COLUMN_U8,
    COLUMN_INDEX,    /* a uint32_t, NULL for NONE */
    COLUMN_CHANNEL,  /* a uint16_t, NULL for NO_CHANNEL */
    COLUMN_DURATION, /* an end, stored as its distance from the start in the row's first bytes */
};

struct column {
    const char *name;
    size_t offset;
    enum column_type type;
    /* Older traces lack it, and read as NULL or 0. They lack a table whose first column is so. */
    bool added;
};

/* The layout of any ARRAY(). */
struct rows {
    char *items;
    uint32_t count, capacity;
};

struct stored_table {
    const char *name;
    size_t array_offset; /* in the structure that owns it */
    size_t row_bytes;
    const struct column *columns;
    int column_count;
};

/* clang-format off */
#define STORED_NAMED(name, row, field, type) {name, offsetof(struct row, field), COLUMN_##type, false}
#define STORED_ADDED(row, field, type) {#field, offsetof(struct row, field), COLUMN_##type, true}
#define STORED_FIELD(row, field, type) STORED_NAMED(#field, row, field, type)
/* The table of `struct row`, whose columns are in the array row_columns. */
#define STORED_TABLE(owner, row, array) \
    {"stored_" #row, offsetof(struct owner, array), sizeof(struct row), row##_columns, \
     LENGTH(row##_columns)}
/* clang-format on */

/* Those of a trace. Both lists end in an entry with no name. */
extern const struct stored_table stored_tables[];

extern const struct stored_words {
    const char *name;
    const char *const *words;
    int count;
} stored_words[];

/* The public views over those tables, and the indexes that serve them. */
extern const char schema_views_sql[], schema_indexes_sql[];

/* The array of OWNER that TABLE describes. */
struct rows stored_rows(const void *owner, const struct stored_table *table);

/* Empty that array, and append a zeroed row to it. */
void stored_rows_clear(void *owner, const struct stored_table *table);
void *stored_row_add(void *owner, const struct stored_table *table);

/* Whether COLUMN may hold a NULL. */
static inline bool column_is_optional(const struct column *column)
{
    return column->type == COLUMN_INDEX || column->type == COLUMN_CHANNEL;
}

/* False for a NULL. */
bool column_get(const struct column *column, const void *row, int64_t *value);

/* VALUE is NULL for a NULL. False if the column cannot hold it. Set a row's columns in order.
 * It is inline because loading calls it for every cell. */
static inline bool column_set(const struct column *column, void *row, const int64_t *value)
{
    void *field = (char *)row + column->offset;

    if (!value && !column_is_optional(column))
        return false;
    /* The builtin stores a sum, and tells whether it fitted. */
    switch (column->type) {
    case COLUMN_I64:
        *(int64_t *)field = *value;
        return true;
    case COLUMN_DURATION:
        return !__builtin_add_overflow(*value, *(const int64_t *)row, (int64_t *)field);
    case COLUMN_I32:
        return !__builtin_add_overflow(*value, 0, (int32_t *)field);
    case COLUMN_I16:
        return !__builtin_add_overflow(*value, 0, (int16_t *)field);
    case COLUMN_U32:
    case COLUMN_INDEX:
        return !__builtin_add_overflow(value ? *value : NONE, 0, (uint32_t *)field);
    case COLUMN_U16:
    case COLUMN_CHANNEL:
        return !__builtin_add_overflow(value ? *value : NO_CHANNEL, 0, (uint16_t *)field);
    case COLUMN_U8:
        return !__builtin_add_overflow(*value, 0, (uint8_t *)field);
    }
    return false;
}
