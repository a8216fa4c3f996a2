/* Chooses the stretches that represent the others. Those with one signature are split at the mean
 * of the measure in which they differ most, until they hardly differ in any. */
#include <math.h>

#include "base/number.h"
#include "model/sim/excerpt.h"
#include "model/sim/excerpt/stretches.h"

/* The part by which the stretches of a cluster may differ in a total. Their longest steps scatter
 * more, and matter only to the percentiles. */
#define TOTAL_SPREAD 0.04
#define LONGEST_STEP_SPREAD 0.10

enum {
    /* Even alike stretches get this many representatives, so that percentiles have enough steps. */
    LEAST_CLUSTERS = 3,
    SMALL_CLUSTER = 40, /* stretches; it is not split for that */
    MOST_FINENESS = 8,
};

struct stretch_cluster {
    struct stretch **members;
    uint32_t count;
};

struct cluster_measures {
    double means_ns[MEASURES];
    enum measure widest;
    double width; /* of that, over what is allowed */
};

/* What an error in MEASURE is a part of. Pauses are often tiny and then scatter widely, but they
 * matter only beside the ops that are left when all launching is taken away. */
static double scale_ns(const double measures_ns[MEASURES], enum measure measure)
{
    double ops_ns = fmin(measures_ns[MEASURE_OPS], measures_ns[MEASURE_INTERVAL]);

    return fmax(measures_ns[measure] + (measure == MEASURE_PAUSES ? ops_ns : 0), 1);
}

static double allowed_ns(const struct cluster_measures *measures, enum measure measure)
{
    return scale_ns(measures->means_ns, measure) *
           (measure < TOTALS ? TOTAL_SPREAD : LONGEST_STEP_SPREAD);
}

static struct cluster_measures cluster_measure(struct stretch_cluster cluster)
{
    struct cluster_measures measures = {0};

    for (enum measure measure = 0; measure < MEASURES; measure++) {
        double least_ns = INFINITY, most_ns = 0;

        for (uint32_t i = 0; i < cluster.count; i++) {
            double own_ns = cluster.members[i]->measures_ns[measure];

            measures.means_ns[measure] += own_ns / cluster.count;
            least_ns = fmin(least_ns, own_ns);
            most_ns = fmax(most_ns, own_ns);
        }

        double width = (most_ns - least_ns) / allowed_ns(&measures, measure);

        if (width > measures.width) {
            measures.width = width;
            measures.widest = measure;
        }
    }
    return measures;
}

static double distance_of(const struct stretch *stretch, const struct cluster_measures *measures)
{
    double distance = 0;

    for (enum measure measure = 0; measure < MEASURES; measure++)
        distance = hypot(distance, (stretch->measures_ns[measure] - measures->means_ns[measure]) /
                                       allowed_ns(measures, measure));
    return distance;
}

static void representative_choose(struct stretches *stretches, struct stretch_cluster cluster,
                                  const struct cluster_measures *measures)
{
    struct stretch *nearest = cluster.members[0];

    for (uint32_t i = 1; i < cluster.count; i++)
        if (distance_of(cluster.members[i], measures) < distance_of(nearest, measures))
            nearest = cluster.members[i];
    for (uint32_t i = 0; i < cluster.count; i++)
        cluster.members[i]->representative = (uint32_t)(nearest - stretches->items);
    nearest->kept = true;
    if (nearest > stretches->items)
        nearest[-1].kept = true;
}

/* Moves the members that are below the mean in the widest measure to the front, and counts them. */
static uint32_t cluster_partition(struct stretch_cluster cluster,
                                  const struct cluster_measures *measures)
{
    uint32_t below = 0;

    for (uint32_t i = 0; i < cluster.count; i++) {
        struct stretch *member = cluster.members[i];

        if (member->measures_ns[measures->widest] < measures->means_ns[measures->widest]) {
            cluster.members[i] = cluster.members[below];
            cluster.members[below++] = member;
        }
    }
    return below;
}

/* Clusters get FINENESS times as narrow and as small as they would by default. */
static void cluster_settle(struct stretches *stretches, struct stretch_cluster alike,
                           uint32_t fineness)
{
    ARRAY(struct stretch_cluster) pending = {0};

    array_push(&pending, alike);
    while (pending.count) {
        struct stretch_cluster cluster = pending.items[--pending.count];
        struct cluster_measures measures = cluster_measure(cluster);
        bool coarse =
            measures.width * fineness > 1 ||
            cluster.count * fineness > MAX(stretches->count / LEAST_CLUSTERS, SMALL_CLUSTER);
        uint32_t below = coarse ? cluster_partition(cluster, &measures) : 0;

        if (below && below < cluster.count) {
            array_push(&pending, (struct stretch_cluster){cluster.members, below});
            array_push(&pending,
                       (struct stretch_cluster){cluster.members + below, cluster.count - below});
        } else {
            representative_choose(stretches, cluster, &measures);
        }
    }
    array_free(&pending);
}

static int signature_compare(const void *left, const void *right)
{
    const struct stretch *a = *(struct stretch *const *)left, *b = *(struct stretch *const *)right;

    return a->signature != b->signature ? COMPARE(a->signature, b->signature) : COMPARE(a, b);
}

/* Returns how many stretches are kept. */
static uint32_t clusters_find(struct stretches *stretches, uint32_t fineness)
{
    struct stretch **sorted = zeroed_new(stretches->count, sizeof(struct stretch *));
    uint32_t kept = 0;

    for (uint32_t i = 0; i < stretches->count; i++) {
        sorted[i] = &stretches->items[i];
        sorted[i]->kept = false;
    }
    qsort(sorted, stretches->count, sizeof(struct stretch *), signature_compare);
    for (uint32_t first = 0, end = 0; first < stretches->count; first = end) {
        while (end < stretches->count && sorted[end]->signature == sorted[first]->signature)
            end++;
        cluster_settle(stretches, (struct stretch_cluster){sorted + first, end - first}, fineness);
    }
    for (uint32_t i = 0; i < stretches->count; i++)
        kept += stretches->items[i].kept;
    free(sorted);
    return kept;
}

/* Only the stretches that others represent count, so that a long set-up hides no miss. */
static bool totals_are_met(const struct stretches *stretches)
{
    double totals_ns[MEASURES] = {0}, represented_ns[MEASURES] = {0};

    for (uint32_t i = 0; i < stretches->count; i++) {
        const struct stretch *stretch = &stretches->items[i];

        for (enum measure measure = 0; stretch->representative != i && measure < TOTALS;
             measure++) {
            totals_ns[measure] += stretch->measures_ns[measure];
            represented_ns[measure] +=
                stretches->items[stretch->representative].measures_ns[measure];
        }
    }
    for (enum measure measure = 0; measure < TOTALS; measure++)
        if (fabs(represented_ns[measure] - totals_ns[measure]) >
            EXCERPT_TOLERANCE * scale_ns(totals_ns, measure))
            return false;
    return true;
}

bool stretches_choose(struct stretches *stretches)
{
    for (uint32_t fineness = 1; fineness <= MOST_FINENESS; fineness++) {
        if (2 * clusters_find(stretches, fineness) > stretches->count)
            return false;
        if (totals_are_met(stretches))
            return true;
    }
    return false;
}
