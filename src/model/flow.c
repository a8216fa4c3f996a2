#include "model/flow.h"

#include "base/number.h"

static int bound_compare(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

int cells_cut(struct cells *cells, const struct capture *capture)
{
    uint32_t kept = 0;

    array_each (touch, &capture->touches)
        if (array_push(&cells->bounds, touch->address) ||
            array_push(&cells->bounds, touch_end(touch)))
            return -1;
    array_sort(&cells->bounds, bound_compare);
    array_each (bound, &cells->bounds)
        if (!kept || cells->bounds.items[kept - 1] != *bound)
            cells->bounds.items[kept++] = *bound;
    cells->bounds.count = kept;
    return 0;
}

void cells_free(struct cells *cells)
{
    array_free(&cells->bounds);
}

uint32_t cell_at(const struct cells *cells, uint64_t address)
{
    return LEADING(cells->bounds.count, cells->bounds.items[at] < address);
}

/* One of the deeds that have read a cell since it was written. Cells with the same readers share
 * their list, so a touch adds few links however many cells it has. */
struct reader {
    uint32_t deed, earlier;
    uint32_t extended; /* the latest link to have this one as its `earlier` */
    uint32_t visited;  /* the latest deed to have been made to follow it */
};

struct flow {
    dependence_array *dependences;
    uint32_t *writers, *newest_readers; /* for each cell */
    ARRAY(struct reader) readers;       /* the first is the end of every list */
    uint32_t *latest;                   /* for each deed, the latest dependence on it */
};

static int dependence_add(struct flow *flow, uint32_t src, uint32_t dst, uint8_t needs)
{
    if (src == NONE)
        return 0;
    if (flow->latest[src] != NONE && flow->dependences->items[flow->latest[src]].dst == dst) {
        flow->dependences->items[flow->latest[src]].needs |= needs;
        return 0;
    }
    flow->latest[src] = flow->dependences->count;
    return array_push(flow->dependences, (struct dependence){src, dst, needs});
}

static int cell_read(struct flow *flow, uint32_t cell, uint32_t deed)
{
    uint32_t earlier = flow->newest_readers[cell], link = flow->readers.items[earlier].extended;

    if (link == NONE || flow->readers.items[link].deed != deed) {
        link = flow->readers.items[earlier].extended = flow->readers.count;
        if (array_push(&flow->readers, (struct reader){deed, earlier, NONE, NONE}))
            return -1;
    }
    flow->newest_readers[cell] = link;
    return dependence_add(flow, flow->writers[cell], deed, NEEDS_VALUE);
}

static int cell_write(struct flow *flow, uint32_t cell, const struct touch *touch)
{
    uint32_t link = flow->newest_readers[cell], writer = flow->writers[cell], deed = touch->deed;
    bool keeps = touch_reads(touch) || !touch->exact;

    flow->writers[cell] = deed;
    flow->newest_readers[cell] = 0;
    /* Readers follow the writer already. */
    if ((keeps || !link) &&
        dependence_add(flow, writer, deed, keeps ? NEEDS_VALUE | NEEDS_ROOM : NEEDS_ROOM))
        return -1;
    for (; link && flow->readers.items[link].visited != deed;
         link = flow->readers.items[link].earlier) {
        flow->readers.items[link].visited = deed;
        if (dependence_add(flow, flow->readers.items[link].deed, deed, NEEDS_ROOM))
            return -1;
    }
    return 0;
}

int dependences_find(dependence_array *dependences, const struct capture *capture)
{
    struct cells cells = {0};
    bool failed = cells_cut(&cells, capture);
    struct flow flow = {
        .dependences = dependences,
        .writers = indexes_new(cells.bounds.count),
        .newest_readers = zeroed_new(cells.bounds.count, sizeof(uint32_t)),
        .latest = indexes_new(capture->deeds.count),
    };

    failed = failed || !flow.writers || !flow.newest_readers || !flow.latest ||
             array_push(&flow.readers, (struct reader){NONE, NONE, NONE, NONE});
    array_each (touch, &capture->touches) {
        uint32_t end = cell_at(&cells, touch_end(touch));

        for (uint32_t cell = cell_at(&cells, touch->address); !failed && cell < end; cell++)
            failed = touch_writes(touch) ? cell_write(&flow, cell, touch)
                                         : cell_read(&flow, cell, touch->deed);
    }
    cells_free(&cells);
    free(flow.writers);
    free(flow.newest_readers);
    free(flow.latest);
    array_free(&flow.readers);
    return failed ? -1 : 0;
}
