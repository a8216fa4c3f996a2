/* check-workloads norm|train|decode [--thorough] */
#include "check.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    DESCRIBED_MAX = 40
};

void check_expect(struct check *check, bool good, const char *format, ...)
{
    va_list arguments;

    check->passed += good;
    if (good || ++check->failed > DESCRIBED_MAX)
        return;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

void *check_memory(struct check *check, size_t count, size_t item_bytes)
{
    void *memory = gpu_host_memory(&check->gpu, count * item_bytes);

    if (!memory) {
        fprintf(stderr, "%s\n", check->gpu.err->text);
        abort();
    }
    return memory;
}

double check_random(struct check *check)
{
    return 2 * random_real(&check->random) - 1;
}

double *check_download(struct check *check, struct gpu_stream *stream, enum norm_type type,
                       const void *from, size_t count)
{
    void *raw = check_memory(check, count, norm_type_bytes(type));

    stream_copy(stream, raw, from, count * norm_type_bytes(type));
    stream_finish(stream);

    double *values = check_memory(check, count, sizeof *values);

    for (size_t i = 0; i < count; i++)
        values[i] = value_load(type, raw, i);
    return values;
}

static double dot(const double *a, const double *b, int count)
{
    double sum = 0;

    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

void reference_linear(double *out, const double *x, const double *weight, const double *bias,
                      int inputs, int outputs)
{
    for (int i = 0; i < outputs; i++)
        out[i] = dot(weight + (size_t)i * inputs, x, inputs) + (bias ? bias[i] : 0);
}

struct row_statistics reference_norm(double *out, enum norm_kind kind, const double *x,
                                     const double *gain, const double *bias, int hidden,
                                     double epsilon)
{
    double mean = 0, variance = 0;

    for (int i = 0; kind == NORM_LAYER && i < hidden; i++)
        mean += x[i] / hidden;
    for (int i = 0; i < hidden; i++)
        variance += (x[i] - mean) * (x[i] - mean) / hidden;

    double rstd = 1 / sqrt(variance + epsilon);

    for (int i = 0; i < hidden; i++)
        out[i] = (x[i] - mean) * rstd * gain[i] + (bias ? bias[i] : 0);
    return (struct row_statistics){mean, rstd};
}

void reference_attend(double *out, const double *q, const double *keys, const double *values,
                      size_t stride, int count, int width)
{
    double total = 0;

    memset(out, 0, width * sizeof *out);
    for (int token = 0; token < count; token++) {
        double weight = exp(dot(q, keys + token * stride, width) / sqrt(width));

        total += weight;
        for (int i = 0; i < width; i++)
            out[i] += weight * values[token * stride + i];
    }
    for (int i = 0; i < width; i++)
        out[i] /= total;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(struct check *check);
    } checks[] = {{"norm", check_norm}, {"train", check_train}, {"decode", check_decode}};
    struct check check = {.thorough = argc > 2 && !strcmp(argv[2], "--thorough")};
    struct error err = {0};

    setlinebuf(stdout);
    for (size_t i = 0; argc > 1 && i < LENGTH(checks); i++)
        if (!strcmp(argv[1], checks[i].name) && !gpu_open(&check.gpu, 0, &err))
            checks[i].run(&check);
    gpu_close(&check.gpu);
    if (err.status)
        fprintf(stderr, "%s\n", err.text);
    printf("%d passed, %d failed\n", check.passed, check.failed);
    return err.status || check.failed || !check.passed;
}
