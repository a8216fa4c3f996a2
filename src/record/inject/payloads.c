/* Fields are found by name, as NCCL has moved them between its versions. */
#include "record/inject/payloads.h"

#include <stdatomic.h>
#include <string.h>

#include "base/array.h"

enum {
    FIRST_SCHEMA = 1 << 24, /* NCCL counts its own from NVTX's first static id */
    SCHEMA_LIMIT = 64,
    FIELD_LIMIT = 8,
    /* Of an entry. */
    TYPE_INT = 5,
    TYPE_UINT64 = 18,
    TYPE_SIZE = 22,
};

#define FIELD(name, type, member)                                                                  \
    {                                                                                              \
        name, type, offsetof(struct nccl_payload, member), sizeof((struct nccl_payload){0}.member) \
    }

static const struct payload_field {
    const char *name;
    uint64_t type;
    size_t offset, size_bytes;
} fields[] = {
    FIELD("NCCL communicator ID", TYPE_UINT64, communicator),
    FIELD("Message size [bytes]", TYPE_SIZE, bytes),
    FIELD("Bytes", TYPE_SIZE, bytes),
    FIELD("Peer rank", TYPE_INT, peer),
    FIELD("Root", TYPE_INT, peer),
    FIELD("Rank", TYPE_INT, rank),
    FIELD("No. of ranks", TYPE_INT, ranks),
};

_Static_assert(LENGTH(fields) <= FIELD_LIMIT, "each has a place");

/* Where each field ends in each schema, or 0. */
static _Atomic uint16_t field_ends[SCHEMA_LIMIT][FIELD_LIMIT];

void nccl_schema_add(const struct payload_schema *schema)
{
    uint64_t index = schema->id - FIRST_SCHEMA;

    for (size_t i = 0; index < SCHEMA_LIMIT && schema->entries && i < schema->entry_count; i++) {
        const struct payload_entry *entry = &schema->entries[i];

        /* After the first entry, an offset of 0 would leave it to us to lay the structure out. */
        if (!entry->name || (i && !entry->offset) || entry->offset > INT16_MAX)
            continue;
        for (size_t field = 0; field < LENGTH(fields); field++)
            if (entry->type == fields[field].type && !strcmp(entry->name, fields[field].name))
                field_ends[index][field] = (uint16_t)(entry->offset + fields[field].size_bytes);
    }
}

struct nccl_payload nccl_payload_read(const struct payload_data *data)
{
    struct nccl_payload payload = {.bytes = -1, .peer = -1, .rank = -1, .ranks = -1};

    if (!data || !data->bytes || data->schema - FIRST_SCHEMA >= SCHEMA_LIMIT)
        return payload;
    for (size_t i = 0; i < LENGTH(fields); i++) {
        size_t end = field_ends[data->schema - FIRST_SCHEMA][i];

        if (end && end <= data->size_bytes)
            memcpy((char *)&payload + fields[i].offset,
                   (const char *)data->bytes + end - fields[i].size_bytes, fields[i].size_bytes);
    }
    return payload;
}
