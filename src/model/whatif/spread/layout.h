/* Where more streams put the work of a captured step: what a user needs to make the same change. */
#pragma once

#include "model/whatif/change.h"

/* Ops of one range that follow each other on a stream, with waits only before the first and a
 * record only after the last. One with no ops is waits that no op follows directly. */
struct layout_piece {
    int64_t stream_id;
    int64_t duration_ns; /* of its ops, each alone */
    uint32_t op, op_count;
    /* The innermost range's name, or NONE; which of the step's ranges of that name it is, and which
     * of that range's ops is the first, both from 1. */
    uint32_t range, instance, position;
    uint32_t first_wait, wait_count; /* in `waits` */
    bool added_stream;
};

struct layout_wait {
    uint32_t piece; /* NONE for the work before the step */
    bool added;     /* and not the program's own */
};

/* A temporary that got memory of its own. */
struct relocated_value {
    uint64_t kind; /* for a setting's `relocatable` */
    int64_t size_bytes;
    uint32_t op; /* the first to write it */
};

/* A zeroed one says that footprints had no part in the setting. */
struct stream_layout {
    bool found;
    bool unapplied; /* it would gain nothing, and so the setting leaves the streams as they are */
    uint32_t step;
    uint32_t added_streams, added_events, added_waits;
    ARRAY(struct layout_piece) pieces; /* in order of issue */
    ARRAY(struct layout_wait) waits;

    ARRAY(struct relocated_value) relocated; /* of all captured steps */
    int64_t relocated_bytes;

    /* Two ops that share bytes and that --independent leaves unordered, in words; else empty. */
    char conflict[640];
};

/* Fills a zeroed LAYOUT, which the caller frees either way, by applying SETTING. */
int layout_find(struct stream_layout *layout, const struct setting *setting,
                const struct model *model, struct error *err);

/* Fills the pieces and counts of LAYOUT from GRAPH, whose new streams start at OLD_STREAM_COUNT. */
void layout_describe(struct stream_layout *layout, const struct graph *graph,
                     uint32_t old_stream_count);

void layout_free(struct stream_layout *layout);
