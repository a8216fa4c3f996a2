#include "model/graph/data_flow.h"

#include "base/number.h"

static int bound_compare(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

void cells_cut(struct cells *cells, const struct capture *capture)
{
    uint32_t kept = 0;

    array_each (access, &capture->mem_accesses) {
        array_push(&cells->bounds, access->address);
        array_push(&cells->bounds, mem_access_end(access));
    }
    array_sort(&cells->bounds, bound_compare);
    array_each (bound, &cells->bounds)
        if (!kept || cells->bounds.items[kept - 1] != *bound)
            cells->bounds.items[kept++] = *bound;
    cells->bounds.count = kept;
}

void cells_free(struct cells *cells)
{
    array_free(&cells->bounds);
}

uint32_t cell_at(const struct cells *cells, uint64_t address)
{
    return LEADING(cells->bounds.count, cells->bounds.items[at] < address);
}

/* One of the captured ops that have read a cell since it was written. Cells with the same readers
 * share their list, so an access adds few links however many cells it has. */
struct cell_reader {
    uint32_t captured, earlier;
    uint32_t extended; /* the latest link to have this one as its `earlier` */
    uint32_t visited;  /* the latest captured op to have been made to follow it */
};

struct data_flow {
    dependence_array *dependences;
    uint32_t *writers, *newest_readers; /* for each cell */
    ARRAY(struct cell_reader) readers;  /* the first is the end of every list */
    uint32_t *latest;                   /* for each captured op, the latest dependence on it */
};

static void dependence_add(struct data_flow *flow, uint32_t src, uint32_t dst, uint8_t needs)
{
    if (src == NONE)
        return;
    if (flow->latest[src] != NONE && flow->dependences->items[flow->latest[src]].dst == dst) {
        flow->dependences->items[flow->latest[src]].needs |= needs;
        return;
    }
    flow->latest[src] = flow->dependences->count;
    array_push(flow->dependences, (struct dependence){src, dst, needs});
}

static void cell_read(struct data_flow *flow, uint32_t cell, uint32_t captured)
{
    uint32_t earlier = flow->newest_readers[cell], link = flow->readers.items[earlier].extended;

    if (link == NONE || flow->readers.items[link].captured != captured) {
        link = flow->readers.items[earlier].extended = flow->readers.count;
        array_push(&flow->readers, (struct cell_reader){captured, earlier, NONE, NONE});
    }
    flow->newest_readers[cell] = link;
    dependence_add(flow, flow->writers[cell], captured, DEPENDS_ON_VALUE);
}

static void cell_write(struct data_flow *flow, uint32_t cell, const struct mem_access *access)
{
    uint32_t link = flow->newest_readers[cell], writer = flow->writers[cell];
    uint32_t captured = access->captured_op;
    bool keeps = mem_access_reads(access) || !access->exact;

    flow->writers[cell] = captured;
    flow->newest_readers[cell] = 0;
    /* Readers follow the writer already. */
    if (keeps || !link)
        dependence_add(flow, writer, captured,
                       keeps ? DEPENDS_ON_VALUE | DEPENDS_ON_STORAGE : DEPENDS_ON_STORAGE);
    for (; link && flow->readers.items[link].visited != captured;
         link = flow->readers.items[link].earlier) {
        flow->readers.items[link].visited = captured;
        dependence_add(flow, flow->readers.items[link].captured, captured, DEPENDS_ON_STORAGE);
    }
}

void dependences_find(dependence_array *dependences, const struct capture *capture)
{
    struct cells cells = {0};

    cells_cut(&cells, capture);

    struct data_flow flow = {
        .dependences = dependences,
        .writers = indexes_new(cells.bounds.count),
        .newest_readers = zeroed_new(cells.bounds.count, sizeof(uint32_t)),
        .latest = indexes_new(capture->captured_ops.count),
    };

    array_push(&flow.readers, (struct cell_reader){NONE, NONE, NONE, NONE});
    array_each (access, &capture->mem_accesses) {
        uint32_t end = cell_at(&cells, mem_access_end(access));

        for (uint32_t cell = cell_at(&cells, access->address); cell < end; cell++) {
            if (mem_access_writes(access))
                cell_write(&flow, cell, access);
            else
                cell_read(&flow, cell, access->captured_op);
        }
    }
    cells_free(&cells);
    free(flow.writers);
    free(flow.newest_readers);
    free(flow.latest);
    array_free(&flow.readers);
}
