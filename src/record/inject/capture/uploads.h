/* What copies read from the host, and whether the host changes it while they may still be reading.
 * The caller keeps other threads out. */
#pragma once

#include "kernels/driver.h"
#include "record/inject/capture/chunk_writer.h"

struct upload {
    uint64_t address, hash;
    int64_t size_bytes;
    uint32_t captured_op;
};
typedef ARRAY(struct upload) upload_array;

/* Saves the rows that CAPTURED_OP reads from SOURCE, without their gaps. */
int upload_save(struct spooled_blob *data, const struct captured_op *captured_op,
                const char *source, struct error *err);

/* Starts to watch the pinned source of CAPTURED_OP of CAPTURE. Returns -1 when out of memory. */
int uploads_watch(upload_array *uploads, const struct capture *capture, uint32_t captured_op);

/* Gives each captured op whose source has changed TIME_NS as its `rewritten_ns`, and stops watching
 * it. */
void uploads_check(upload_array *uploads, struct capture *capture, int64_t time_ns);

/* Stops watching those that overlap a range, which is freed or which the GPU may write. */
void uploads_forget(upload_array *uploads, uint64_t address, int64_t size_bytes);
