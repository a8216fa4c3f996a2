#include "record/protocol/manifest.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "record/protocol/limit.h"

/* Applies X to each array of a manifest, in the file's order. */
#define MANIFEST_ARRAYS(X, manifest)                                                               \
    (X(&(manifest)->tags) && X(&(manifest)->capture->chunks) && X(&(manifest)->capture->pieces) && \
     X(&(manifest)->capture->blobs) && X(&(manifest)->capture->modules) &&                         \
     X(&(manifest)->capture->functions) && X(&(manifest)->capture->regions) &&                     \
     X(&(manifest)->capture->captured_ops) && X(&(manifest)->capture->bytes) &&                    \
     X(&(manifest)->capture->checkpoints) && X(&(manifest)->capture->host_accesses) &&             \
     X(&(manifest)->capture->collective_buffers))

struct heading {
    int64_t from_ns, until_ns, pid, name_count;
};

static bool items_put(FILE *file, const void *items, uint32_t count, size_t size)
{
    return file_may_reach(ftell(file) + (int64_t)(sizeof count + count * size)) &&
           fwrite(&count, sizeof count, 1, file) == 1 &&
           (!count || fwrite(items, size, count, file) == count);
}

#define ARRAY_PUT(a) items_put(file, (a)->items, (a)->count, sizeof *(a)->items)

#define ARRAY_GET(a)                                                                               \
    (fread(&count, sizeof count, 1, file) == 1 && !array_try_reserve(a, count) &&                  \
     ((a)->count = (uint32_t)fread((a)->items, sizeof *(a)->items, count, file)) == count)

int manifest_write(const struct manifest *manifest, const char *path, struct error *err)
{
    const struct names *names = &manifest->capture->names;
    struct heading heading = {manifest->from_ns, manifest->until_ns, manifest->pid,
                              names->texts.count};
    char partial[PATH_MAX];

    snprintf(partial, sizeof partial, "%s.part", path);

    FILE *file = fopen(partial, "we");
    bool written = file && fwrite(&heading, sizeof heading, 1, file) == 1 &&
                   MANIFEST_ARRAYS(ARRAY_PUT, manifest);

    array_each (text, &names->texts)
        written = written && items_put(file, *text, (uint32_t)strlen(*text), 1);
    if (file && !fclose(file) && written && !rename(partial, path))
        return 0;
    error_system(err, errno, "cannot write %s", path);
    unlink(partial);
    return -1;
}

int manifest_read(struct manifest *manifest, const char *path, struct error *err)
{
    if (!(manifest->capture = zeroed_try_new(1, sizeof *manifest->capture)))
        return error_memory(err);

    FILE *file = fopen(path, "re");
    struct heading heading = {0};
    ARRAY(char) text = {0};
    uint32_t count;

    if (!file)
        return error_system(err, errno, "cannot read %s", path);

    bool read = fread(&heading, sizeof heading, 1, file) == 1 &&
                MANIFEST_ARRAYS(ARRAY_GET, manifest) &&
                manifest->tags.count == manifest->capture->captured_ops.count;

    for (int64_t name = 1; read && name <= heading.name_count; name++) {
        text.count = 0;
        read = ARRAY_GET(&text) &&
               names_try_add_bytes(&manifest->capture->names, text.items, text.count) == name;
    }
    array_free(&text);
    fclose(file);
    manifest->from_ns = heading.from_ns;
    manifest->until_ns = heading.until_ns;
    manifest->pid = heading.pid;
    return read ? 0 : error_set(err, STATUS_INPUT, "%s is damaged", path);
}

void manifest_free(struct manifest *manifest)
{
    capture_free(manifest->capture);
    array_free(&manifest->tags);
    *manifest = (struct manifest){0};
}
