/* A capture: what it takes to run a few steps of one process again on one GPU, without the program.
 *
 * It has an entry for each of their ops, the code that those run, and the memory before and after.
 * Addresses are the program's. Rows refer to each other by index, NONE for nothing, and `name`
 * fields are indexes into the capture's own `names`. Code and memory are blobs, which stay on disk
 * until a chunk reader reads them (trace/capture/chunk_reader.h).
 *
 * The values of the enumerations and flags here are stored in files: append, never renumber. */
#pragma once

#include "trace/trace.h"

enum {
    CHUNK_BYTES = 1 << 20,
    ARGUMENT_LIMIT_BYTES = 32 << 10, /* of one launch */
    ATTRIBUTE_BYTES = 72,            /* a CUlaunchAttribute */
    ATTRIBUTE_LIMIT = 8,
};

/* A key of `meta`: why the host's accesses were not watched. */
#define META_HOST_UNWATCHED "host_unwatched"

/* No address lies beyond this, so sums of a few cannot overflow. */
#define ADDRESS_LIMIT (UINT64_C(1) << 57)

/* Up to CHUNK_BYTES that are stored once, however often they occur. */
struct chunk {
    uint64_t hash;  /* the low half of its digest (base/digest.h) */
    int64_t offset; /* in the capture's file, while that is a spool */
    uint32_t size_bytes;
};

/* CHUNK_BYTES of a blob, or what is left of it. */
struct piece {
    uint32_t chunk; /* NONE for zeros */
};

struct blob {
    int64_t size_bytes;
    uint32_t first_piece; /* the others follow it */
};

struct module {
    uint32_t code; /* blob: a cubin */
};

/* A kernel, with the attributes that the program had set. */
struct function {
    uint32_t module, name; /* mangled */
    int32_t shared_limit_bytes, carveout;
    uint8_t large_clusters; /* it may be launched in clusters beyond the portable size */
};

enum region_kind {
    REGION_DEVICE,  /* replayed at its address */
    REGION_PINNED,  /* host memory that the GPU can reach; it moves in a replay */
    REGION_GLOBAL,  /* a module's variable; it moves too */
    REGION_FOREIGN, /* managed, imported or another GPU's: an op that names it is opaque */
    REGION_KINDS
};

/* An allocation. Two overlap only if one was freed before the other was made. */
struct region {
    uint64_t address;
    int64_t size_bytes;
    uint64_t reach;         /* the highest end of this and all earlier regions; not stored */
    uint32_t before, after; /* blobs of its size; NONE if it did not exist then, or was not read */
    uint32_t module, name;  /* of a global; else NONE and 0 */
    uint8_t kind;           /* enum region_kind */
    /* When it was freed during the capture, or 0. If so, the blob of what it held then; or NONE. */
    int64_t freed_ns;
    uint32_t at_free;
};

enum captured_op_kind {
    CAPTURED_OP_KERNEL,
    CAPTURED_OP_COPY,
    CAPTURED_OP_SET,
    CAPTURED_OP_OPAQUE,     /* cannot be run for real; it keeps the fields that are known */
    CAPTURED_OP_COLLECTIVE, /* a replay delivers what it received: see collective_buffer */
    CAPTURED_OP_KINDS
};

/* One end of a copy or set. Address 0 stands for pageable host memory. */
struct place {
    uint64_t address;
    int64_t row_bytes, slice_bytes; /* from one row or slice to the next */
};

/* What an op did. A kernel's grid and block are in the op's shape. Start from CAPTURED_OP_BLANK. */
struct captured_op {
    uint32_t op;
    uint32_t reason; /* name: why it is opaque, as a plural noun: "collectives" */
    uint8_t kind;    /* enum captured_op_kind */
    uint32_t serial; /* its index when it was captured, for the launcher; not stored */

    /* A kernel. At `arguments` in the capture's `bytes` stand its packed arguments, and after them
     * its launch attributes other than priority and programmatic launch, which a task has. */
    uint32_t function, dynamic_shared_bytes;
    uint32_t arguments, argument_bytes, attribute_count;

    /* A copy or set of `slices` times `rows` times `width_bytes`. */
    struct place to, from;
    int64_t width_bytes, rows, slices;
    uint32_t value, value_bytes; /* that a set repeats: 1, 2 or 4 */
    uint32_t data;               /* blob: what a copy read from the host, without gaps */
    /* If the host then changed the pinned source: the start of the first host wait at which that
     * was seen, or the capture's end. The change came after the host wait before it. Else 0. */
    int64_t rewritten_ns;
    /* From its launch until this time, the host did not write the pinned memory that it names, nor
     * read what it may write. 0 if that was not watched. */
    int64_t watched_ns;
};

#define CAPTURED_OP_BLANK ((struct captured_op){.op = NONE, .function = NONE, .data = NONE})

enum {
    ACCESS_READ = 1 << 0,
    ACCESS_WRITE = 1 << 1,
    ACCESS_ATOMIC = 1 << 2, /* an atomic update, which the other two do not cover */
    ACCESS_ALL = (1 << 3) - 1,
};

/* A range of a captured op's footprint. If exact, every byte was accessed in every way that is
 * named, and in no other. If not, any byte may have been, in any of those ways. */
struct mem_access {
    uint64_t address;
    int64_t size_bytes;
    uint32_t captured_op;
    uint8_t access, exact;
};

/* The host accessed pinned memory that an op names, after that op's launch. Not every such access
 * is here: see `watched_ns`. */
struct host_access {
    int64_t time_ns;
    uint64_t address;
    int64_t size_bytes; /* of a system call's buffer; 1 for an instruction */
    uint32_t captured_op;
    uint32_t stack; /* its innermost frame in the trace, or NONE */
    uint8_t access; /* ACCESS_READ or ACCESS_WRITE */
};
typedef ARRAY(struct host_access) host_access_array;

/* A place in the program's source that led to a captured op's launch. */
struct frame {
    uint32_t captured_op;
    uint32_t function, file; /* names; without a line, the file is a module and an address in it */
    uint32_t line;           /* or 0 */
};

/* Device memory that the call of a nondeterministic kernel changed, as it was once that call's ops
 * had run. A captured op's checkpoints cover all that its call changed. */
struct checkpoint {
    uint64_t address;
    uint32_t captured_op, blob;
};

/* Device memory that a collective read or wrote. */
struct collective_buffer {
    uint64_t address;
    int64_t size_bytes;
    uint32_t captured_op;
    uint32_t data; /* blob: what it left there; NONE for a buffer that it read */
};

enum chunk_home {
    CHUNKS_IN_TRACE,
    CHUNKS_IN_SPOOL,
    CHUNKS_IN_SCRATCH, /* a spool that gives each chunk's room back once it has been saved */
};

struct capture {
    char *path; /* of the file that has its chunks */
    enum chunk_home home;
    struct names names;
    ARRAY(struct chunk) chunks;
    ARRAY(struct piece) pieces;
    ARRAY(struct blob) blobs;
    ARRAY(struct module) modules;
    ARRAY(struct function) functions;
    ARRAY(struct region) regions; /* by address */
    ARRAY(struct captured_op)
    captured_ops; /* in order of issue: by call, then by node; at least one */
    ARRAY(uint8_t) bytes;
    ARRAY(struct frame)
    frames; /* by captured op, each from the inside out; none without --stacks */
    ARRAY(struct checkpoint) checkpoints;               /* by captured op, then by address */
    ARRAY(struct collective_buffer) collective_buffers; /* by captured op */
    host_access_array host_accesses;                    /* by captured op, then by time */

    bool has_footprints;
    ARRAY(struct mem_access)
    mem_accesses; /* by captured op, then by address; those of a captured op do not overlap */
};

/* Accepts NULL or a partly built capture. */
void capture_free(struct capture *capture);

/* Fails unless every index and range of TRACE's capture is sound, and its rows are in order. */
int capture_check(const struct trace *trace, struct error *err);

/* Whether a copy or set has a sound size, and its ends lie in regions. */
bool capture_transfer_is_sound(const struct capture *capture,
                               const struct captured_op *captured_op);

/* Fails unless TRACE has a capture: with the command that makes one, or with why it is damaged. */
int capture_need(const struct trace *trace, struct error *err);

/* Sets each region's `reach`. A producer calls it once they are in order. */
void capture_index_regions(struct capture *capture);

/* The first region that holds ADDRESS, or NONE. O(log regions). */
uint32_t capture_region_at(const struct capture *capture, uint64_t address);

/* The index of CAPTURED_OP's first access; for the count of captured ops, the count of accesses.
 * O(log accesses). */
uint32_t capture_first_mem_access(const struct capture *capture, uint32_t captured_op);

/* The same for its frames, its checkpoints, and its buffers if it is a collective. */
uint32_t capture_first_frame(const struct capture *capture, uint32_t captured_op);
uint32_t capture_first_checkpoint(const struct capture *capture, uint32_t captured_op);
uint32_t capture_first_collective_buffer(const struct capture *capture, uint32_t captured_op);

/* Declares BUFFER, which visits those of the captured op at INDEX. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name takes none */
#define collective_buffer_each(buffer, capture, index)                                             \
    for (const struct collective_buffer *buffer =                                                  \
             (capture)->collective_buffers.count                                                   \
                 ? (capture)->collective_buffers.items +                                           \
                       capture_first_collective_buffer(capture, index)                             \
                 : NULL;                                                                           \
         buffer &&                                                                                 \
         array_index(&(capture)->collective_buffers, buffer) <                                     \
             (capture)->collective_buffers.count &&                                                \
         buffer->captured_op == (index);                                                           \
         buffer++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Compares two ops of TRACE by the order of their captured ops. */
int capture_op_compare(const struct trace *trace, uint32_t left, uint32_t right);

/* The bytes from a copy's or set's first to its last at PLACE, which is one of its two. */
int64_t captured_op_extent_bytes(const struct captured_op *captured_op, const struct place *place);

/* The blob of what REGION held last: when it was freed, or else after the capture. May be NONE. */
static inline uint32_t region_final_blob(const struct region *region)
{
    return region->freed_ns ? region->at_free : region->after;
}

static inline uint32_t blob_piece_count(const struct blob *blob)
{
    return (uint32_t)((blob->size_bytes + CHUNK_BYTES - 1) / CHUNK_BYTES);
}

/* The chunk that holds byte OFFSET of BLOB; NONE for zeros. */
static inline uint32_t blob_chunk(const struct capture *capture, uint32_t blob, int64_t offset)
{
    return capture->pieces.items[capture->blobs.items[blob].first_piece + offset / CHUNK_BYTES]
        .chunk;
}

static inline bool trace_has_footprints(const struct trace *trace)
{
    return trace->capture && trace->capture->has_footprints;
}

static inline const char *capture_name(const struct capture *capture, uint32_t name)
{
    return names_get(&capture->names, name);
}

static inline const uint8_t *captured_op_arguments(const struct capture *capture,
                                                   const struct captured_op *captured_op)
{
    return capture->bytes.items + captured_op->arguments;
}

static inline uint64_t mem_access_end(const struct mem_access *mem_access)
{
    return mem_access->address + (uint64_t)mem_access->size_bytes;
}

/* For qsort(): by captured op, and then by address. */
int mem_access_compare(const void *left, const void *right);

static inline bool mem_access_writes(const struct mem_access *mem_access)
{
    return mem_access->access & (ACCESS_WRITE | ACCESS_ATOMIC);
}

static inline bool mem_access_reads(const struct mem_access *mem_access)
{
    return mem_access->access & (ACCESS_READ | ACCESS_ATOMIC);
}

extern const char *const region_kind_names[REGION_KINDS];
extern const char *const captured_op_kind_names[CAPTURED_OP_KINDS];
extern const char *const access_names[3]; /* by the number of the bit */
