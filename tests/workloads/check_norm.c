/* The norm kernels. Outputs start as NaN and lie between guard bytes; inputs end where their
 * allocation does, so that a memory checker sees a read past the last row. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "check.h"

enum {
    AREA_BYTES = 12 << 20,
    GUARD_BYTES = 4096,
    NAN_BYTE = 0xff,
    PERIOD = 7, /* inputs repeat after this many rows, so that large cases are quick to check */
    BUSY_THREADS = 1 << 16, /* enough for each thread to get all that it can hold */
};

static const float EPSILON = 1e-5f;

enum array {
    X,
    RESIDUAL,
    GAIN,
    BIAS,
    OUT,
    SUM,
    MEAN,
    RSTD,
    ARRAYS
};
enum variant {
    PLAIN,
    WITH_RESIDUAL,
    WITH_SUM,
    IN_PLACE,
    VARIANTS
};

static const char *const array_names[] = {"x",   "residual", "gain", "bias",
                                          "out", "sum",      "mean", "rstd"};

struct norm_case {
    enum norm_type type;
    enum norm_kind kind;
    enum variant variant;
    int64_t rows;
    int hidden;
    unsigned unaligned; /* a bit for each array that starts one element off a pack */
    double offset;      /* of the inputs' mean */
};

/* An array in its area, on the host and on the GPU. */
struct placed {
    char *host_area, *gpu_area;
    size_t start, size_bytes;
};

struct bench {
    struct check *check;
    struct gpu_stream stream;
    struct placed arrays[ARRAYS];
    double *gain, *bias, *sum, *out; /* a row of the reference */
};

static void *host_of(const struct bench *bench, enum array array)
{
    return bench->arrays[array].host_area + bench->arrays[array].start;
}

static void *gpu_of(const struct bench *bench, enum array array)
{
    return bench->arrays[array].gpu_area + bench->arrays[array].start;
}

static void input_place(struct bench *bench, const struct norm_case *c, enum array array)
{
    struct placed *placed = &bench->arrays[array];
    size_t bytes = norm_type_bytes(c->type), rows = array >= GAIN ? 1 : c->rows;
    size_t row_bytes = c->hidden * bytes, shift = c->unaligned >> array & 1 ? bytes : 0;

    placed->size_bytes = rows * row_bytes;
    placed->start =
        (AREA_BYTES - placed->size_bytes - shift) / NORM_PACK_BYTES * NORM_PACK_BYTES + shift;

    char *host = host_of(bench, array);

    for (size_t row = 0; row < MIN(rows, PERIOD); row++) {
        double mean = check_random(bench->check) + (array == X ? c->offset : 0);

        for (int i = 0; i < c->hidden; i++)
            value_store(c->type, host + row * row_bytes, i, mean + check_random(bench->check));
    }
    for (size_t row = PERIOD; row < rows; row++)
        memcpy(host + row * row_bytes, host + row % PERIOD * row_bytes, row_bytes);
    if (rows)
        stream_copy(&bench->stream, gpu_of(bench, array), host, placed->size_bytes);
}

static size_t guarded_bytes(const struct placed *placed)
{
    return placed->start + placed->size_bytes + GUARD_BYTES;
}

static void output_place(struct bench *bench, const struct norm_case *c, enum array array)
{
    struct placed *placed = &bench->arrays[array];
    size_t bytes = array >= MEAN ? sizeof(float) : (size_t)norm_type_bytes(c->type);

    placed->start = GUARD_BYTES + (c->unaligned >> array & 1 ? bytes : 0);
    placed->size_bytes = c->rows * (array >= MEAN ? 1 : c->hidden) * bytes;
    stream_fill(&bench->stream, placed->gpu_area, NAN_BYTE, guarded_bytes(placed));
    if (c->variant == IN_PLACE && array <= SUM && c->rows)
        stream_copy(&bench->stream, gpu_of(bench, array),
                    gpu_of(bench, array == OUT ? X : RESIDUAL), placed->size_bytes);
}

static bool case_has_bias(const struct norm_case *c)
{
    return (c->kind == NORM_LAYER) != (c->variant == IN_PLACE);
}

static bool case_writes(const struct norm_case *c, enum array array)
{
    return array == OUT || (array == SUM ? c->variant >= WITH_SUM : c->variant != WITH_RESIDUAL);
}

static int case_run(struct bench *bench, const struct norm_case *c)
{
    for (enum array array = 0; array < ARRAYS; array++)
        (array < OUT ? input_place : output_place)(bench, c, array);

    struct norm_args args = {.kind = c->kind,
                             .type = c->type,
                             .rows = c->rows,
                             .hidden = c->hidden,
                             .epsilon = EPSILON,
                             .x = gpu_of(bench, c->variant == IN_PLACE ? OUT : X),
                             .gain = gpu_of(bench, GAIN),
                             .bias = case_has_bias(c) ? gpu_of(bench, BIAS) : NULL,
                             .out = gpu_of(bench, OUT),
                             .sum = case_writes(c, SUM) ? gpu_of(bench, SUM) : NULL,
                             .mean = case_writes(c, MEAN) ? gpu_of(bench, MEAN) : NULL,
                             .rstd = case_writes(c, RSTD) ? gpu_of(bench, RSTD) : NULL};

    if (c->variant != PLAIN)
        args.residual = gpu_of(bench, c->variant == IN_PLACE ? SUM : RESIDUAL);
    stream_norm(&bench->stream, &args);
    for (const struct placed *out = &bench->arrays[OUT]; out < bench->arrays + ARRAYS; out++)
        stream_copy(&bench->stream, out->host_area, out->gpu_area, guarded_bytes(out));
    return stream_finish(&bench->stream);
}

static bool untouched(const char *bytes, size_t count)
{
    return !count || (bytes[0] == (char)NAN_BYTE && !memcmp(bytes, bytes + 1, count - 1));
}

/* What is wrong with the guards of an output, or with its rows after the first PERIOD; or NULL. */
static const char *layout_fault(const struct bench *bench, const struct norm_case *c,
                                enum array array)
{
    const struct placed *placed = &bench->arrays[array];
    const char *host = host_of(bench, array);
    size_t period_bytes = c->rows > PERIOD ? placed->size_bytes / c->rows * PERIOD : 0;

    if (!case_writes(c, array))
        return untouched(placed->host_area, guarded_bytes(placed)) ? NULL : "was written unasked";
    if (!untouched(placed->host_area, placed->start))
        return "was written before its start";
    if (!untouched(host + placed->size_bytes, GUARD_BYTES))
        return "was written past its end";
    if (period_bytes && memcmp(host, host + period_bytes, placed->size_bytes - period_bytes) != 0)
        return "differs between rows with the same input";
    return NULL;
}

/* The first output that is wrong in ROW, or ARRAYS. */
static enum array row_fault(const struct bench *bench, const struct norm_case *c, size_t row)
{
    size_t start = row * c->hidden;
    double largest = 0;

    for (int i = 0; i < c->hidden; i++) {
        float sum = (float)value_load(c->type, host_of(bench, X), start + i), rounded;

        if (c->variant != PLAIN)
            sum += (float)value_load(c->type, host_of(bench, RESIDUAL), start + i);
        value_store(c->type, &rounded, 0, sum);
        bench->sum[i] = value_load(c->type, &rounded, 0);
        largest = fmax(largest, fabs(bench->sum[i]));
        if (case_writes(c, SUM) &&
            value_load(c->type, host_of(bench, SUM), start + i) != bench->sum[i])
            return SUM;
    }

    struct row_statistics want =
        reference_norm(bench->out, c->kind, bench->sum, bench->gain,
                       case_has_bias(c) ? bench->bias : NULL, c->hidden, EPSILON);
    /* What fp32 may lose in a sum, and how much of that reaches the result. */
    double mean_slack = 1e-6 * largest, slack = 2e-6 + 2 * mean_slack * want.rstd;
    const float *mean = host_of(bench, MEAN), *rstd = host_of(bench, RSTD);

    if (case_writes(c, MEAN) && !(fabs(mean[row] - want.mean) <= mean_slack))
        return MEAN;
    if (case_writes(c, RSTD) && !(fabs(rstd[row] / want.rstd - 1) <= slack))
        return RSTD;
    for (int i = 0; i < c->hidden; i++)
        if (!(fabs(value_load(c->type, host_of(bench, OUT), start + i) - bench->out[i]) <=
              slack + type_rounding(c->type) * fabs(bench->out[i])))
            return OUT;
    return ARRAYS;
}

static void case_check(struct bench *bench, struct norm_case c)
{
    const char *fault = case_run(bench, &c) ? "was not computed" : NULL;
    enum array wrong = OUT;

    for (int i = 0; i < c.hidden; i++) {
        bench->gain[i] = value_load(c.type, host_of(bench, GAIN), i);
        bench->bias[i] = value_load(c.type, host_of(bench, BIAS), i);
    }
    for (enum array array = OUT; !fault && array < ARRAYS; array++)
        fault = layout_fault(bench, &c, wrong = array);
    for (int row = 0; !fault && row < MIN(c.rows, PERIOD); row++)
        if ((wrong = row_fault(bench, &c, row)) != ARRAYS)
            fault = "differs from the reference";
    check_expect(bench->check, !fault,
                 "type %d, kind %d, variant %d, %" PRId64 " rows of %d, unaligned %#x: %s %s",
                 c.type, c.kind, c.variant, c.rows, c.hidden, c.unaligned,
                 fault ? array_names[wrong] : "", fault ? fault : "");
}

/* A case of a kind and variant picked at random. */
static void size_check(struct bench *bench, enum norm_type type, int64_t rows, int hidden,
                       unsigned unaligned)
{
    uint32_t pick = random_below(&bench->check->random, 2 * VARIANTS);

    case_check(bench, (struct norm_case){type, pick % 2, pick / 2, rows, hidden, unaligned, 0});
}

/* The sizes on both sides of each change of launch shape, for ROWS or else for very many rows. */
static void boundaries_check(struct bench *bench, enum norm_type type, int64_t rows, bool packed)
{
    int step = packed ? NORM_PACK_BYTES / norm_type_bytes(type) : 1;
    char *pointer = bench->arrays[X].gpu_area + (packed ? 0 : norm_type_bytes(type));
    struct norm_args args = {.type = type,
                             .rows = rows ? rows : INT32_MAX,
                             .x = pointer,
                             .gain = pointer,
                             .out = pointer};
    struct norm_shape before = {0}, shape;

    for (args.hidden = step; args.hidden <= NORM_HIDDEN_MAX; args.hidden += step, before = shape) {
        if (norm_shape_choose(&args, &shape, bench->check->gpu.err))
            return;
        if (shape.row_threads == before.row_threads)
            continue;
        if (before.row_threads)
            size_check(bench, type, rows ? rows : BUSY_THREADS / before.row_threads + 1,
                       args.hidden - step, !packed);
        size_check(bench, type, rows ? rows : BUSY_THREADS / shape.row_threads + 1, args.hidden,
                   !packed);
    }
}

static void type_check(struct bench *bench, enum norm_type type)
{
    static const int row_counts[] = {0, 1, 9, 13, 17, 33};
    static const int large_sizes[] = {1025, 4097, 8200, NORM_HIDDEN_MAX - 1, NORM_HIDDEN_MAX};
    bool thorough = bench->check->thorough;

    for (int hidden = 1; hidden <= (thorough ? 1100 : 130); hidden++)
        size_check(bench, type, row_counts[hidden % 5 + 1], hidden, 0);
    for (size_t i = 0; i < LENGTH(large_sizes); i++)
        size_check(bench, type, 2, large_sizes[i], 0);
    for (size_t i = 0; i < LENGTH(row_counts) * 2 * VARIANTS; i++)
        case_check(bench, (struct norm_case){type, i % 2, i / 2 % VARIANTS,
                                             row_counts[i / 2 / VARIANTS], 72, 0, 0});
    for (enum array array = 0; array < ARRAYS; array++)
        case_check(bench, (struct norm_case){type, NORM_LAYER, WITH_SUM, 9, 64, 1u << array, 0});
    /* A variance from the sum of squares would lose its digits here. */
    case_check(bench, (struct norm_case){type, NORM_LAYER, PLAIN, 3, 512, 0, 1000});
    for (int packed = 0; packed < 2; packed++) {
        boundaries_check(bench, type, 1, packed);
        if (thorough)
            boundaries_check(bench, type, 0, packed);
    }
}

void check_norm(struct check *check)
{
    struct bench bench = {.check = check,
                          .gain = check_memory(check, NORM_HIDDEN_MAX, sizeof(double)),
                          .bias = check_memory(check, NORM_HIDDEN_MAX, sizeof(double)),
                          .sum = check_memory(check, NORM_HIDDEN_MAX, sizeof(double)),
                          .out = check_memory(check, NORM_HIDDEN_MAX, sizeof(double))};

    stream_open(&bench.stream, &check->gpu);
    for (enum array array = 0; array < ARRAYS; array++) {
        bench.arrays[array].host_area = gpu_pinned_memory(&check->gpu, AREA_BYTES);
        bench.arrays[array].gpu_area = gpu_memory(&check->gpu, AREA_BYTES);
    }
    for (enum norm_type type = 0; type < NORM_TYPES && !gpu_status(&check->gpu); type++)
        type_check(&bench, type);
}
