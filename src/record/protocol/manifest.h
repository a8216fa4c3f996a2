/* A capture as the injected library hands it to the launcher: its captured ops have no ops yet, but
 * tags by which to find them. Both sides are built together, so this is no public format. */
#pragma once

#include "trace/capture/capture.h"

struct tag {
    uint64_t node; /* CUPTI's id, in a graph launch; 0 outside one, or inside a child graph */
    uint32_t correlation;
    uint32_t grid[3], block[3];
};

struct manifest {
    struct capture *capture;   /* owned; times count from 1970 */
    ARRAY(struct tag) tags;    /* for each captured op */
    int64_t from_ns, until_ns; /* the calls that start within these are captured */
    int64_t pid;
};

/* Writes PATH, which gets its name only when it is complete. */
int manifest_write(const struct manifest *manifest, const char *path, struct error *err);

/* Fills a zeroed MANIFEST, which the caller frees either way. Its rows are not checked. */
int manifest_read(struct manifest *manifest, const char *path, struct error *err);

void manifest_free(struct manifest *manifest);
