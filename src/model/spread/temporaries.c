#include "model/spread/temporaries.h"

#include "base/number.h"

/* Larger values stay, so that the sizes of all that move can be added up. */
#define TEMPORARY_LIMIT_BYTES (UINT64_C(1) << 34)

/* What is known of a span; and once all are gathered at the first of each value, of that value. */
struct fate {
    uint64_t address, end, kind;
    uint32_t parent;    /* an earlier span of its value, or itself */
    uint32_t successor; /* the latest span to overwrite some of it in its stretch, or NONE */
    int64_t standing;   /* the cells that it wrote, and that its stretch did not overwrite */
    bool fixed, read, taken_over;
};

struct walk {
    const struct spans *spans;
    const uint32_t *stretches; /* for each deed */
    struct cells cells;
    uint32_t *writers; /* for each cell, its latest span or NONE */
    bool *inherited;   /* for each cell: it is read before it is written, and so outlives a step */
    struct fate *fates;
};

static uint32_t value_of(struct fate *fates, uint32_t span)
{
    while (fates[span].parent != span)
        span = fates[span].parent = fates[fates[span].parent].parent;
    return span;
}

static uint32_t stretch_of(const struct walk *walk, uint32_t span)
{
    return walk->stretches[walk->spans->all.items[span].deed];
}

static void cell_visit(struct walk *walk, uint32_t cell, uint32_t span, const struct touch *touch)
{
    struct fate *fates = walk->fates;
    uint32_t writer = walk->writers[cell];
    bool needs_value = touch_reads(touch) || !touch->exact;

    if (needs_value && writer == NONE) {
        fates[span].fixed = walk->inherited[cell] = true;
    } else if (needs_value) {
        uint32_t a = value_of(fates, span), b = value_of(fates, writer);

        fates[MAX(a, b)].parent = MIN(a, b);
        fates[span].read = true;
    }
    if (!touch_writes(touch))
        return;
    if (writer != NONE && stretch_of(walk, writer) == stretch_of(walk, span)) {
        fates[writer].standing--;
        fates[writer].successor = span;
    }
    fates[span].standing++;
    walk->writers[cell] = span;
}

static void span_visit(struct walk *walk, uint32_t index, const struct deed *deed)
{
    const struct span *span = &walk->spans->all.items[index];
    const struct touch *touches = &walk->spans->touches.items[span->first_touch];

    walk->fates[index] = (struct fate){
        .address = span->address,
        .end = span->end + span->end_pointer,
        .kind = hash_mix((uint64_t)deed->kind << 32 | (deed->function + 2)),
        .parent = index,
        .successor = NONE,
        .fixed = span->fixed || stretch_of(walk, index) == NONE,
    };
    for (const struct touch *touch = touches; touch < touches + span->touch_count; touch++) {
        uint32_t end = cell_at(&walk->cells, touch->address + touch->size_bytes);

        for (uint32_t cell = cell_at(&walk->cells, touch->address); cell < end; cell++)
            cell_visit(walk, cell, index, touch);
    }
}

static void fates_gather(struct walk *walk)
{
    struct fate *fates = walk->fates;

    for (uint32_t cell = 0; cell < walk->cells.bounds.count; cell++)
        if (walk->inherited[cell] && walk->writers[cell] != NONE)
            fates[walk->writers[cell]].fixed = true;
    for (uint32_t i = 0; i < walk->spans->all.count; i++) {
        uint32_t first = value_of(fates, i);
        struct fate *value = &fates[first], *span = &fates[i];

        value->taken_over |= span->successor != NONE && value_of(fates, span->successor) != first;
        if (first == i)
            continue;
        value->address = MIN(value->address, span->address);
        value->end = MAX(value->end, span->end);
        value->kind += span->kind;
        value->standing += span->standing;
        value->fixed |= span->fixed || stretch_of(walk, i) != stretch_of(walk, first);
        value->read |= span->read;
    }
}

/* A value that is overwritten only in part, before anything has read it, is still being filled. */
static bool is_temporary(const struct fate *value, const struct setting *setting)
{
    bool allowed = !setting->vetted;

    array_each (kind, &setting->relocatable)
        allowed |= *kind == value->kind;
    return allowed && !value->fixed && value->taken_over && (value->read || !value->standing) &&
           value->end - value->address < TEMPORARY_LIMIT_BYTES;
}

static int temporaries_list(struct temporaries *temporaries, struct fate *fates,
                            const struct setting *setting)
{
    uint32_t *of_spans = temporaries->of_spans, count = temporaries->spans.all.count;

    for (uint32_t i = 0; i < count; i++) {
        const struct fate *value = &fates[i];

        if (value->parent != i) {
            of_spans[i] = of_spans[value->parent];
        } else if (is_temporary(value, setting)) {
            of_spans[i] = temporaries->all.count;
            if (array_push(&temporaries->all,
                           (struct temporary){value->address, value->end, value->kind, NONE}))
                return -1;
        }
    }
    for (uint32_t i = count; i--;) {
        if (of_spans[i] != NONE) {
            uint32_t *first = &temporaries->all.items[of_spans[i]].first_span;

            temporaries->next_spans[i] = *first;
            *first = i;
        }
    }
    return 0;
}

int temporaries_find(struct temporaries *temporaries, const struct capture *capture,
                     const struct stretches *stretches, const struct setting *setting)
{
    const struct spans *spans = &temporaries->spans;
    struct walk walk = {.spans = spans, .stretches = stretches->of_deeds};
    struct capture view = *capture;
    int rc = -1;

    temporaries->capture = capture;
    if (spans_find(&temporaries->spans, capture))
        return -1;
    view.touches = spans->touches;
    if (!cells_cut(&walk.cells, &view) && (walk.writers = indexes_new(walk.cells.bounds.count)) &&
        (walk.inherited = zeroed_new(walk.cells.bounds.count, sizeof *walk.inherited)) &&
        (walk.fates = zeroed_new(spans->all.count, sizeof *walk.fates)) &&
        (temporaries->of_spans = indexes_new(spans->all.count)) &&
        (temporaries->next_spans = indexes_new(spans->all.count))) {
        for (uint32_t i = 0; i < spans->all.count; i++)
            span_visit(&walk, i, &capture->deeds.items[spans->all.items[i].deed]);
        fates_gather(&walk);
        rc = temporaries_list(temporaries, walk.fates, setting);
    }
    cells_free(&walk.cells);
    free(walk.writers);
    free(walk.inherited);
    free(walk.fates);
    return rc;
}

void temporaries_free(struct temporaries *temporaries)
{
    spans_free(&temporaries->spans);
    array_free(&temporaries->all);
    free(temporaries->of_spans);
    free(temporaries->next_spans);
}

/* Appends the touches of a span to VIEW. A temporary's lie beyond all real addresses. */
static int span_show(struct capture *view, const struct temporaries *temporaries, uint32_t index)
{
    const struct span *span = &temporaries->spans.all.items[index];
    uint32_t owner = temporaries->of_spans[index];
    uint64_t shift = 0;

    if (owner != NONE)
        shift =
            ADDRESS_LIMIT + owner * TEMPORARY_LIMIT_BYTES - temporaries->all.items[owner].address;
    for (uint32_t i = 0; i < span->touch_count; i++) {
        struct touch touch = temporaries->spans.touches.items[span->first_touch + i];

        touch.address += shift;
        if (array_push(&view->touches, touch))
            return -1;
    }
    return 0;
}

int temporaries_dependences(dependence_array *dependences, const struct temporaries *temporaries,
                            const struct stretches *stretches, uint32_t stretch)
{
    const struct spans *spans = &temporaries->spans;
    struct capture view = {.deeds = temporaries->capture->deeds, .has_footprints = true};
    int rc = 0;

    for (uint32_t i = 0; !rc && i < spans->all.count; i++)
        if (stretches->of_deeds[spans->all.items[i].deed] == stretch)
            rc = span_show(&view, temporaries, i);
    array_sort(&view.touches, touch_compare);
    if (!rc)
        rc = dependences_find(dependences, &view);
    array_free(&view.touches);
    return rc;
}
