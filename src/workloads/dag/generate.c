/* The shapes of graphs, and their bugs. Each shape takes the value so far, which is NONE at first,
 * and returns the next. No expression draws two random numbers, as C leaves their order open. */
#include "base/random.h"
#include "workloads/dag/builder.h"

enum {
    SEEDED_STREAMS_MIN = 8,
    SEEDED_CHAIN_MAX = 1024,
    DEFAULT_NODES = 128,
};

struct dag_generator {
    struct dag_builder builder;
    struct random random;
    int streams;
    int nodes;
};

static int stream_any(struct dag_generator *generator)
{
    return (int)random_below(&generator->random, generator->streams);
}

/* A stream other than A, and other than B where there are enough. */
static int stream_other(struct dag_generator *generator, int a, int b)
{
    int stream;

    do
        stream = stream_any(generator);
    while (stream == a || (stream == b && generator->streams > 2));
    return stream;
}

static enum dag_kind upload_any(struct dag_generator *generator)
{
    return random_below(&generator->random, 2) ? DAG_PINNED_UPLOAD : DAG_PAGEABLE_UPLOAD;
}

/* A kernel that is the last to read A and B. */
static uint32_t consume(struct dag_generator *generator, int stream, uint32_t a, uint32_t b)
{
    uint32_t value = builder_kernel(&generator->builder, stream, a, b);

    builder_release(&generator->builder, a);
    builder_release(&generator->builder, b);
    return value;
}

static uint32_t chain_add(struct dag_generator *generator, uint32_t value, int length)
{
    int stream = -1;

    for (int i = 0; i < length; i++) {
        stream = stream_other(generator, stream, stream);
        value = consume(generator, stream, value, NONE);
    }
    return value;
}

static uint32_t pairs_add(struct dag_generator *generator, uint32_t value)
{
    for (int to = 0; to < generator->streams; to++)
        for (int from = 0; from < generator->streams; from++)
            if (from != to)
                value = consume(generator, to, consume(generator, from, NONE, NONE), value);
    return value;
}

static uint32_t joins_add(struct dag_generator *generator, uint32_t value)
{
    for (int nodes = 0; nodes < generator->nodes; nodes += 3) {
        int left = stream_any(generator);
        int right = stream_other(generator, left, left);
        uint32_t left_value = consume(generator, left, value, NONE);
        uint32_t right_value = consume(generator, right, NONE, NONE);

        value = consume(generator, stream_other(generator, left, right), left_value, right_value);
    }
    return value;
}

static uint32_t staging_add(struct dag_generator *generator, uint32_t value)
{
    struct dag_builder *builder = &generator->builder;
    int writer = stream_any(generator);
    int reader = stream_other(generator, writer, writer);
    enum dag_kind kind = upload_any(generator);
    uint32_t staging = builder_upload(builder, writer, kind);
    uint32_t between = builder_kernel(builder, reader, staging, value);

    builder_release(builder, value);
    builder_restage(builder, staging, kind);
    return consume(generator, reader, staging, between);
}

static uint32_t uploads_add(struct dag_generator *generator, uint32_t value)
{
    for (int nodes = 0; nodes < generator->nodes; nodes += 4)
        value = staging_add(generator, value);
    return value;
}

/* The values that a random graph can still read. */
struct value_pool {
    uint32_t values[DAG_STREAMS_MAX + 1];
    int count;
};

static uint32_t pool_take(struct dag_generator *generator, struct value_pool *pool)
{
    if (!pool->count)
        return NONE;

    uint32_t *place = &pool->values[random_below(&generator->random, pool->count)];
    uint32_t value = *place;

    *place = pool->values[--pool->count];
    return value;
}

/* After VALUE was read: frees it, or leaves it for further readers. */
static void pool_return(struct dag_generator *generator, struct value_pool *pool, uint32_t value)
{
    if (value != NONE && pool->count < generator->streams && random_below(&generator->random, 3))
        pool->values[pool->count++] = value;
    else
        builder_release(&generator->builder, value);
}

/* Makes one new value. The pool grows only while it has no more values than there are streams. */
static uint32_t random_step(struct dag_generator *generator, struct value_pool *pool)
{
    struct dag_builder *builder = &generator->builder;
    int stream = stream_any(generator);
    uint32_t choice = random_below(&generator->random, 16);

    if (choice < 2 && pool->count <= generator->streams)
        return builder_upload(builder, stream, upload_any(generator));

    uint32_t a = pool_take(generator, pool);

    if (choice == 2)
        return staging_add(generator, a);

    uint32_t b = choice == 3 ? NONE : pool_take(generator, pool);
    uint32_t value =
        choice == 3 ? builder_copy(builder, stream, a) : builder_kernel(builder, stream, a, b);

    pool_return(generator, pool, a);
    pool_return(generator, pool, b);
    return value;
}

static uint32_t random_add(struct dag_generator *generator, uint32_t value)
{
    struct dag_builder *builder = &generator->builder;
    uint32_t end = builder->dag->nodes.count + generator->nodes;
    struct value_pool pool = {0};

    builder->reuse_waits = true;
    value = staging_add(generator, value); /* so that either bug has a place */
    while (builder->dag->nodes.count + pool.count < end) {
        pool.values[pool.count++] = value;
        value = random_step(generator, &pool);
    }
    while (pool.count) {
        int stream = stream_any(generator);

        value = consume(generator, stream, value, pool_take(generator, &pool));
    }
    builder->reuse_waits = false;
    return value;
}

static void shapes_add(struct dag_generator *generator, const struct dag_options *options)
{
    bool all = options->shape == DAG_SHAPE_ALL;
    int seeded_length = 2 + (int)random_below(&generator->random, SEEDED_CHAIN_MAX - 1);
    uint32_t value = NONE;

    if (all || options->shape == DAG_SHAPE_CHAIN)
        value = chain_add(generator, value, options->nodes ? options->nodes : seeded_length);
    if (all || options->shape == DAG_SHAPE_PAIRS)
        value = pairs_add(generator, value);
    if (all || options->shape == DAG_SHAPE_JOINS)
        value = joins_add(generator, value);
    if (all || options->shape == DAG_SHAPE_UPLOADS)
        value = uploads_add(generator, value);
    if (all || options->shape == DAG_SHAPE_RANDOM)
        value = random_add(generator, value);
    builder_download(&generator->builder, value);
}

/* A copy can write what its buffer held already, and then a race with it would change nothing. */
static bool wait_suits(const struct dag *dag, const struct dag_wait *wait, enum dag_bug bug)
{
    if (bug == DAG_BUG_STAGING)
        return wait->guards_staging;
    return dag->nodes.items[wait->from].kind != DAG_COPY &&
           dag->nodes.items[wait->to].kind != DAG_COPY;
}

static int bug_plant(struct dag *dag, struct random *random, struct error *err)
{
    uint32_t seen = 0;

    array_each (wait, &dag->waits)
        if (wait_suits(dag, wait, dag->options.bug) && !random_below(random, ++seen))
            dag->omitted = array_index(&dag->waits, wait);
    if (!seen)
        return error_set(err, STATUS_INPUT,
                         "this graph has no place for the bug: use --shape random or uploads");
    return 0;
}

int dag_generate(struct dag *dag, const struct dag_options *options, struct error *err)
{
    struct dag_generator generator = {.builder = {.dag = dag},
                                      .random = {options->seed},
                                      .nodes = options->nodes ? options->nodes : DEFAULT_NODES};
    uint32_t more_streams =
        random_below(&generator.random, DAG_STREAMS_MAX - SEEDED_STREAMS_MIN + 1);

    generator.streams =
        options->streams ? options->streams : SEEDED_STREAMS_MIN + (int)more_streams;
    *dag = (struct dag){.options = *options, .omitted = NONE};
    dag->options.streams = generator.streams;
    shapes_add(&generator, options);
    builder_free(&generator.builder);
    return options->bug == DAG_BUG_NONE ? 0 : bug_plant(dag, &generator.random, err);
}

void dag_free(struct dag *dag)
{
    array_free(&dag->nodes);
    array_free(&dag->waits);
    array_free(&dag->buffer_devices);
}
