/* What the kernels of marks.cu and the patches of patches.cu share with the host. Addresses are the
 * GPU's. */
#pragma once

#include <stdint.h>

enum {
    MARK_PAGE_BYTES = 32 << 10,
    MARK_PAGE_WORDS = MARK_PAGE_BYTES / 32, /* of a bitmap, which has a bit for each byte */
    MARK_THREADS = 256,                     /* in a block of any of the kernels */
};

/* The same numbers as an access's access. */
enum {
    MARK_READ = 1 << 0,
    MARK_WRITE = 1 << 1,
    MARK_ATOMIC = 1 << 2,
};

/* The bytes that one kernel has accessed, as two hash tables. A key is a page's address plus one
 * kind of access; 0 is none. A fine slot has a bitmap. Pages that find no fine slot get a coarse
 * one, and count as a whole. So the room that this takes follows the kernel, not the capture. */
struct marks {
    uint64_t keys;                     /* the fine slots, then the coarse ones */
    uint64_t bitmaps;                  /* one for each fine slot */
    uint64_t tally;                    /* a struct mark_tally */
    uint32_t fine_count, coarse_count; /* with no fine slots, nothing is marked */
};

struct mark_tally {
    uint32_t runs;       /* that were found, including those there was no room for */
    uint32_t coarse;     /* a coarse slot is in use */
    uint32_t lost;       /* an access found no slot at all */
    uint32_t influenced; /* a probe's result differs from the true one */
};

struct mark_run {
    uint64_t address;
    uint32_t size_bytes;
    uint8_t access, exact;
};

/* For a thread on each slot. */
struct collect_arguments {
    struct marks marks;
    uint64_t runs; /* `capacity` of struct mark_run, filled in any order */
    uint32_t capacity;
    uint32_t page_run_limit; /* a page with more gives one run, which is not exact */
};

/* Memory that a probed kernel may write, and where its copies are kept. */
struct output_range {
    uint64_t address, offset;
    uint32_t size_bytes;
};

/* For a block on each output range. */
struct probe_arguments {
    struct marks marks;
    uint64_t outputs;
    uint64_t before, after; /* copies of the output ranges around the kernel's true run */
};
