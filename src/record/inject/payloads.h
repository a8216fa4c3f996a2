/* NVTX's extended payloads, as far as NCCL uses them: a library registers the layout of a structure
 * once, and then attaches such structures to its ranges. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The extension's header first came with CUDA 12.9, so its binary interface is declared here. */
#define PAYLOAD_TYPE_EXTENDED ((int32_t)0xDFBD0009)

struct payload_data {
    uint64_t schema;
    size_t size_bytes;
    const void *bytes;
};

struct payload_entry {
    uint64_t flags, type;
    const char *name, *description;
    uint64_t array_length, offset;
    const void *semantics, *reserved;
};

struct payload_schema {
    uint64_t field_mask;
    const char *name;
    uint64_t type, flags;
    const struct payload_entry *entries;
    size_t entry_count, size_bytes, alignment;
    uint64_t id;
};

struct nvtx_extension {
    uint16_t nvtx_version, size_bytes, module, compatibility;
    size_t segment_count;
    struct {
        size_t id, slot_count;
        intptr_t *slots;
    } * segments;
};

enum {
    EXTENSION_PAYLOADS = 2, /* its `module` */
    SLOT_SCHEMA_REGISTER = 0,
    SLOT_RANGE_PUSH = 3,
    SLOT_RANGE_POP = 4,
};

/* What NCCL says of one of its calls. Fields that it does not give are -1, or a hash of 0. */
struct nccl_payload {
    uint64_t communicator; /* a hash that all its ranks share, from NCCL 2.25 on */
    int64_t bytes;         /* of one rank's part */
    int32_t peer;          /* or the root */
    int32_t rank, ranks;
};

/* Learns where a SCHEMA of NCCL's has those fields. */
void nccl_schema_add(const struct payload_schema *schema);

/* Reads DATA, which may be NULL. */
struct nccl_payload nccl_payload_read(const struct payload_data *data);
