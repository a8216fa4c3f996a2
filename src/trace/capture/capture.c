#include "trace/capture/capture.h"

#include "base/number.h"

const char *const region_kind_names[] = {"device", "pinned", "global", "foreign"};
const char *const deed_kind_names[] = {"kernel", "copy", "set", "opaque"};
const char *const access_names[] = {"read", "write", "atomic"};

void capture_free(struct capture *capture)
{
    if (!capture)
        return;
    free(capture->path);
    names_free(&capture->names);
    array_free(&capture->chunks);
    array_free(&capture->pieces);
    array_free(&capture->blobs);
    array_free(&capture->modules);
    array_free(&capture->functions);
    array_free(&capture->regions);
    array_free(&capture->deeds);
    array_free(&capture->bytes);
    array_free(&capture->frames);
    array_free(&capture->touches);
    free(capture);
}

int capture_need(const struct trace *trace, struct error *err)
{
    if (trace->capture)
        return 0;
    if (trace->capture_damage)
        return error_set(err, STATUS_INPUT, "%s", trace->capture_damage);
    return error_set(err, STATUS_INPUT,
                     "the trace has no capture: make one with `weir record --capture -o TRACE -- "
                     "PROGRAM`");
}

uint32_t capture_region_at(const struct capture *capture, uint64_t address)
{
    const struct region *regions = capture->regions.items;
    /* The first region to reach beyond ADDRESS is the first whose `reach` does. */
    uint32_t first = LEADING(capture->regions.count, regions[at].reach <= address);

    return first < capture->regions.count && regions[first].address <= address ? first : NONE;
}

void capture_index_regions(struct capture *capture)
{
    uint64_t reach = 0;

    array_each (region, &capture->regions) {
        uint64_t end = region->address + (uint64_t)region->size_bytes;

        region->reach = reach = MAX(reach, end);
    }
}

uint32_t capture_first_touch(const struct capture *capture, uint32_t deed)
{
    return LEADING(capture->touches.count, capture->touches.items[at].deed < deed);
}

uint32_t capture_first_frame(const struct capture *capture, uint32_t deed)
{
    return LEADING(capture->frames.count, capture->frames.items[at].deed < deed);
}

int64_t deed_extent_bytes(const struct deed *deed, const struct place *place)
{
    return (deed->slices - 1) * place->slice_bytes + (deed->rows - 1) * place->row_bytes +
           deed->width_bytes;
}

int capture_op_compare(const struct trace *trace, uint32_t left, uint32_t right)
{
    const struct op *a = &trace->ops.items[left], *b = &trace->ops.items[right];

    if (a->call != b->call)
        return COMPARE(a->call, b->call);
    return a->node != b->node ? COMPARE(a->node, b->node) : COMPARE(left, right);
}

int touch_compare(const void *left, const void *right)
{
    const struct touch *a = left, *b = right;

    return a->deed != b->deed ? COMPARE(a->deed, b->deed) : COMPARE(a->address, b->address);
}
