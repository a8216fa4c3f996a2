/* Writing chunks into a trace: a batch at a time, compressed on all cores where that pays. A chunk
 * is compressed if its data is shorter than its size. */
#include <zstd.h>

#include "base/number.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "trace/capture/chunk_reader.h"
#include "trace/capture/store.h"
#include "trace/store/database.h"
#include "trace/store/tables.h"

enum {
    BATCH_CHUNKS = 64,
    LEVEL = 1, /* higher ones take up to four times as long, and gain a few percent at most */
    /* Packing is slower than a disk, so it must halve a chunk, and first a sample of it. */
    GAIN = 2,
    SAMPLE_BYTES = 8 << 10,
};

struct slot {
    size_t size_bytes, packed_bytes; /* the second is 0 where it did not pay */
    char plain[CHUNK_BYTES], packed[CHUNK_BYTES / GAIN];
};

/* The size of the packed bytes, or 0. */
static size_t slot_try(struct slot *slot, size_t offset, size_t size_bytes)
{
    size_t packed_bytes =
        ZSTD_compress(slot->packed, size_bytes / GAIN, slot->plain + offset, size_bytes, LEVEL);

    return ZSTD_isError(packed_bytes) ? 0 : packed_bytes;
}

static int slot_pack(void *slots, size_t index, struct error *err)
{
    struct slot *slot = (struct slot *)slots + index;
    size_t size = slot->size_bytes;

    (void)err;
    slot->packed_bytes = 0;
    if (size < 4UL * SAMPLE_BYTES || slot_try(slot, size / 4, SAMPLE_BYTES) ||
        slot_try(slot, size - SAMPLE_BYTES, SAMPLE_BYTES))
        slot->packed_bytes = slot_try(slot, 0, size);
    return 0;
}

static int batch_write(struct chunk_reader *reader, const struct capture *capture,
                       sqlite3_stmt *insert, struct slot *slots, uint32_t first, struct error *err)
{
    sqlite3 *db = sqlite3_db_handle(insert);
    uint32_t count = MIN(capture->chunks.count - first, BATCH_CHUNKS);

    for (uint32_t i = 0; i < count; i++) {
        slots[i].size_bytes = capture->chunks.items[first + i].size_bytes;
        if (chunk_read(reader, first + i, slots[i].plain, err))
            return -1;
        chunk_reader_discard(reader, first + i);
    }
    if (parallel_run(slot_pack, slots, count, BATCH_CHUNKS, err))
        return -1;
    for (const struct slot *slot = slots; slot < slots + count; slot++) {
        if (sqlite3_bind_int64(insert, 1, first++) ||
            sqlite3_bind_blob64(insert, 2, slot->packed_bytes ? slot->packed : slot->plain,
                                slot->packed_bytes ? slot->packed_bytes : slot->size_bytes,
                                SQLITE_STATIC))
            return database_fail(db, err);
        if (statement_run(db, insert, err))
            return -1;
    }
    return 0;
}

int chunks_write(const struct capture *capture, sqlite3 *db, struct error *err)
{
    if (database_run(db, "create table stored_chunk_data (id integer primary key, data blob)", err))
        return -1;

    struct progress progress = progress_new();
    struct slot *slots = zeroed_new(MIN(capture->chunks.count, BATCH_CHUNKS), sizeof *slots);
    sqlite3_stmt *insert = insert_prepare(db, "stored_chunk_data", 1, 1, err);
    struct chunk_reader *reader = capture->chunks.count ? chunk_reader_open(capture, err) : NULL;
    int rc = insert && (reader || !capture->chunks.count) ? 0 : -1;

    progress.verb = "storing";
    progress.what = "the capture";
    for (uint32_t first = 0; !rc && first < capture->chunks.count; first += BATCH_CHUNKS) {
        progress_update(&progress, first, capture->chunks.count);
        rc = batch_write(reader, capture, insert, slots, first, err);
    }
    progress_clear(&progress);
    chunk_reader_close(reader);
    sqlite3_finalize(insert);
    free(slots);
    return rc;
}
