#include "record/inject/capture/uploads.h"

#include <string.h>

#include "base/digest.h"

static bool is_packed(const struct captured_op *captured_op)
{
    return captured_op_extent_bytes(captured_op, &captured_op->from) ==
           captured_op->width_bytes * captured_op->rows * captured_op->slices;
}

int upload_save(struct spooled_blob *data, const struct captured_op *captured_op,
                const char *source, struct error *err)
{
    int64_t size_bytes = captured_op->width_bytes * captured_op->rows * captured_op->slices;

    if (is_packed(captured_op))
        return chunk_writer_add(data, source, (size_t)size_bytes, err);

    char *packed = malloc((size_t)size_bytes);

    if (!packed)
        return error_memory(err);
    for (int64_t row = 0; row < captured_op->rows * captured_op->slices; row++)
        memcpy(packed + row * captured_op->width_bytes,
               source + row / captured_op->rows * captured_op->from.slice_bytes +
                   row % captured_op->rows * captured_op->from.row_bytes,
               (size_t)captured_op->width_bytes);

    int rc = chunk_writer_add(data, packed, (size_t)size_bytes, err);

    free(packed);
    return rc;
}

static uint64_t source_hash(const struct upload *upload)
{
    return digest_of((const void *)upload->address, (size_t)upload->size_bytes).low;
}

/* The gaps of a source with rows are the host's to change, so each row is watched. */
int uploads_watch(upload_array *uploads, const struct capture *capture, uint32_t captured_op)
{
    const struct captured_op *copy = &capture->captured_ops.items[captured_op];
    int64_t rows = is_packed(copy) ? 1 : copy->rows * copy->slices;

    for (int64_t row = 0; row < rows; row++) {
        struct upload upload = {
            .address = copy->from.address + (uint64_t)(row / copy->rows * copy->from.slice_bytes +
                                                       row % copy->rows * copy->from.row_bytes),
            .size_bytes = copy->width_bytes * copy->rows * copy->slices / rows,
            .captured_op = captured_op,
        };

        upload.hash = source_hash(&upload);
        if (array_try_push(uploads, upload))
            return -1;
    }
    return 0;
}

void uploads_check(upload_array *uploads, struct capture *capture, int64_t time_ns)
{
    for (uint32_t i = uploads->count; i--;) {
        struct upload *upload = &uploads->items[i];
        int64_t *rewritten_ns = &capture->captured_ops.items[upload->captured_op].rewritten_ns;

        if (!*rewritten_ns && source_hash(upload) != upload->hash)
            *rewritten_ns = time_ns;
        if (*rewritten_ns)
            *upload = uploads->items[--uploads->count];
    }
}

void uploads_forget(upload_array *uploads, uint64_t address, int64_t size_bytes)
{
    for (uint32_t i = uploads->count; i--;) {
        struct upload *upload = &uploads->items[i];

        if (upload->address < address + (uint64_t)size_bytes &&
            address < upload->address + (uint64_t)upload->size_bytes)
            *upload = uploads->items[--uploads->count];
    }
}
