#include "model/whatif/spread/temporaries.h"

#include "base/number.h"

/* Larger values stay, so that the sizes of all that move can be added up. */
#define TEMPORARY_LIMIT_BYTES (UINT64_C(1) << 34)

/* What is known of a span; and once all are gathered at the first of each value, of that value. */
struct liveness {
    uint64_t address, end, kind;
    uint32_t parent;    /* an earlier span of its value, or itself */
    uint32_t successor; /* the latest span to overwrite some of it in its region, or NONE */
    int64_t standing;   /* the cells that it wrote, and that its region did not overwrite */
    bool fixed, read, taken_over;
};

struct liveness_walk {
    const struct pointer_spans *spans;
    const uint32_t *regions; /* for each captured op */
    struct cells cells;
    uint32_t *writers; /* for each cell, its latest span or NONE */
    bool *inherited;   /* for each cell: it is read before it is written, and so outlives a step */
    struct liveness *liveness;
};

static uint32_t value_of(struct liveness *liveness, uint32_t span)
{
    while (liveness[span].parent != span)
        span = liveness[span].parent = liveness[liveness[span].parent].parent;
    return span;
}

static uint32_t region_of(const struct liveness_walk *walk, uint32_t span)
{
    return walk->regions[walk->spans->all.items[span].captured_op];
}

static void cell_visit(struct liveness_walk *walk, uint32_t cell, uint32_t span,
                       const struct mem_access *mem_access)
{
    struct liveness *liveness = walk->liveness;
    uint32_t writer = walk->writers[cell];
    bool needs_value = mem_access_reads(mem_access) || !mem_access->exact;

    if (needs_value && writer == NONE) {
        liveness[span].fixed = walk->inherited[cell] = true;
    } else if (needs_value) {
        uint32_t a = value_of(liveness, span), b = value_of(liveness, writer);

        liveness[MAX(a, b)].parent = MIN(a, b);
        liveness[span].read = true;
    }
    if (!mem_access_writes(mem_access))
        return;
    if (writer != NONE && region_of(walk, writer) == region_of(walk, span)) {
        liveness[writer].standing--;
        liveness[writer].successor = span;
    }
    liveness[span].standing++;
    walk->writers[cell] = span;
}

static void span_visit(struct liveness_walk *walk, uint32_t index,
                       const struct captured_op *captured_op)
{
    const struct pointer_span *span = &walk->spans->all.items[index];
    const struct mem_access *mem_accesses =
        &walk->spans->mem_accesses.items[span->first_mem_access];

    walk->liveness[index] = (struct liveness){
        .address = span->address,
        .end = span->end + span->end_pointer,
        .kind = hash_mix((uint64_t)captured_op->kind << 32 | (captured_op->function + 2)),
        .parent = index,
        .successor = NONE,
        .fixed = span->fixed || region_of(walk, index) == NONE,
    };
    for (const struct mem_access *mem_access = mem_accesses;
         mem_access < mem_accesses + span->mem_access_count; mem_access++) {
        uint32_t end = cell_at(&walk->cells, mem_access->address + mem_access->size_bytes);

        for (uint32_t cell = cell_at(&walk->cells, mem_access->address); cell < end; cell++)
            cell_visit(walk, cell, index, mem_access);
    }
}

static void liveness_gather(struct liveness_walk *walk)
{
    struct liveness *liveness = walk->liveness;

    for (uint32_t cell = 0; cell < walk->cells.bounds.count; cell++)
        if (walk->inherited[cell] && walk->writers[cell] != NONE)
            liveness[walk->writers[cell]].fixed = true;
    for (uint32_t i = 0; i < walk->spans->all.count; i++) {
        uint32_t first = value_of(liveness, i);
        struct liveness *value = &liveness[first], *span = &liveness[i];

        value->taken_over |=
            span->successor != NONE && value_of(liveness, span->successor) != first;
        if (first == i)
            continue;
        value->address = MIN(value->address, span->address);
        value->end = MAX(value->end, span->end);
        value->kind += span->kind;
        value->standing += span->standing;
        value->fixed |= span->fixed || region_of(walk, i) != region_of(walk, first);
        value->read |= span->read;
    }
}

/* A value that is overwritten only in part, before anything has read it, is still being filled. */
static bool is_temporary(const struct liveness *value, const struct setting *setting)
{
    bool allowed = !setting->vetted;

    array_each (kind, &setting->relocatable)
        allowed |= *kind == value->kind;
    return allowed && !value->fixed && value->taken_over && (value->read || !value->standing) &&
           value->end - value->address < TEMPORARY_LIMIT_BYTES;
}

static void temporaries_list(struct temporaries *temporaries, struct liveness *liveness,
                             const struct setting *setting)
{
    uint32_t *of_spans = temporaries->of_spans, count = temporaries->spans.all.count;

    for (uint32_t i = 0; i < count; i++) {
        const struct liveness *value = &liveness[i];

        if (value->parent != i) {
            of_spans[i] = of_spans[value->parent];
        } else if (is_temporary(value, setting)) {
            of_spans[i] = temporaries->all.count;
            array_push(&temporaries->all,
                       (struct temporary){value->address, value->end, value->kind, NONE});
        }
    }
    for (uint32_t i = count; i--;) {
        if (of_spans[i] != NONE) {
            uint32_t *first = &temporaries->all.items[of_spans[i]].first_span;

            temporaries->next_spans[i] = *first;
            *first = i;
        }
    }
}

void temporaries_find(struct temporaries *temporaries, const struct capture *capture,
                      const struct fork_regions *regions, const struct setting *setting)
{
    const struct pointer_spans *spans = &temporaries->spans;
    struct liveness_walk walk = {.spans = spans, .regions = regions->of_captured_ops};
    struct capture view = *capture;

    spans_find(&temporaries->spans, capture);
    temporaries->of_spans = indexes_new(spans->all.count);
    temporaries->next_spans = indexes_new(spans->all.count);
    view.mem_accesses = spans->mem_accesses;
    cells_cut(&walk.cells, &view);
    walk.writers = indexes_new(walk.cells.bounds.count);
    walk.inherited = zeroed_new(walk.cells.bounds.count, sizeof *walk.inherited);
    walk.liveness = zeroed_new(spans->all.count, sizeof *walk.liveness);
    for (uint32_t i = 0; i < spans->all.count; i++)
        span_visit(&walk, i, &capture->captured_ops.items[spans->all.items[i].captured_op]);
    liveness_gather(&walk);
    temporaries_list(temporaries, walk.liveness, setting);
    cells_free(&walk.cells);
    free(walk.writers);
    free(walk.inherited);
    free(walk.liveness);
}

void temporaries_free(struct temporaries *temporaries)
{
    spans_free(&temporaries->spans);
    array_free(&temporaries->all);
    free(temporaries->of_spans);
    free(temporaries->next_spans);
}

/* Appends the accesses of a span to VIEW. A temporary's lie beyond all real addresses. */
static void span_show(struct capture *view, const struct temporaries *temporaries, uint32_t index)
{
    const struct pointer_span *span = &temporaries->spans.all.items[index];
    uint32_t owner = temporaries->of_spans[index];
    uint64_t shift = 0;

    if (owner != NONE)
        shift =
            ADDRESS_LIMIT + owner * TEMPORARY_LIMIT_BYTES - temporaries->all.items[owner].address;
    for (uint32_t i = 0; i < span->mem_access_count; i++) {
        struct mem_access mem_access =
            temporaries->spans.mem_accesses.items[span->first_mem_access + i];

        mem_access.address += shift;
        array_push(&view->mem_accesses, mem_access);
    }
}

void temporaries_dependences(dependence_array *dependences, const struct temporaries *temporaries,
                             const struct fork_regions *regions, uint32_t region)
{
    const struct pointer_spans *spans = &temporaries->spans;
    const struct fork_region *own = &regions->captured.items[region];
    /* The view counts the captured ops from the region's first, so that its size is the region's.
     */
    struct capture view = {.captured_ops.count = own->last - own->first + 1,
                           .has_footprints = true};
    uint32_t known = dependences->count;

    fork_region_each (captured_op, own, regions)
        for (uint32_t i = LEADING(spans->all.count, spans->all.items[at].captured_op < captured_op);
             i < spans->all.count && spans->all.items[i].captured_op == captured_op; i++)
            span_show(&view, temporaries, i);
    array_each (mem_access, &view.mem_accesses)
        mem_access->captured_op -= own->first;
    array_sort(&view.mem_accesses, mem_access_compare);
    dependences_find(dependences, &view);
    for (uint32_t i = known; i < dependences->count; i++) {
        dependences->items[i].src += own->first;
        dependences->items[i].dst += own->first;
    }
    array_free(&view.mem_accesses);
}
