/* Tables of integers, packed small for the timeline's page. page/data.js unpacks them. */
#pragma once

#include "base/json.h"
#include "trace/store/schema.h"

/* A zeroed pack is empty. */
struct pack {
    ARRAY(uint8_t) bytes;
};

/* Appends the COUNT ROWS of TABLE, column by column, and describes where they lie as the member
 * NAME of the object open in JSON. A NULL becomes -1. */
void pack_table(struct pack *pack, struct json *json, const char *name,
                const struct stored_table *table, const void *rows, uint32_t count);

/* Writes the bytes, deflated and in base64. */
void pack_write(const struct pack *pack, FILE *out);

void pack_free(struct pack *pack);
