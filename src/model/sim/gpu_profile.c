#include "model/sim/gpu_profile.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/embed.h"
#include "base/number.h"
#include "base/text.h"
#include "base/time.h"

EMBED(gpu_profile_h100, "../profiles/h100.profile");
EMBED(gpu_profile_h200, "../profiles/h200.profile");
extern const char gpu_profile_h100[], gpu_profile_h200[];

/* The first also stands in for unknown GPUs. */
static const char *const shipped[] = {gpu_profile_h100, gpu_profile_h200};

enum {
    FILE_BYTES = 16384,
    /* What a streaming kernel reaches of the bandwidth that a GPU claims. */
    REACHED_PERCENT = 90,
};

#define NO_BREAK_SPACE "\xc2\xa0"
#define UTF8_BOM "\xef\xbb\xbf"

#define SLOWEST_BYTES_PER_S INT64_C(1000000)
#define FASTEST_BYTES_PER_S INT64_C(1000000000000000)

/* clang-format off */
#define FIELD(key, low, high) {#key, offsetof(struct gpu_profile, key), low, high}
#define TIME(field) FIELD(field, 0, NS_PER_S)
#define RATE(field) FIELD(field, SLOWEST_BYTES_PER_S, FASTEST_BYTES_PER_S)
#define HOST(key, field, low, high) {key, offsetof(struct gpu_profile, host.field), low, high}
/* clang-format on */

static const struct profile_field {
    const char *key;
    size_t offset;
    int64_t low, high;
} fields[] = {
    TIME(launch_ns),
    TIME(record_ns),
    TIME(stream_wait_ns),
    TIME(graph_launch_ns),
    TIME(graph_launch_node_ns),
    TIME(round_trip_ns),
    TIME(contention_ns),
    TIME(kernel_gap_ns),
    TIME(wide_kernel_gap_ns),
    TIME(graph_gap_ns),
    TIME(hop_ns),
    FIELD(time_slice_ns, 10 * NS_PER_US, NS_PER_S),
    TIME(idle_turn_ns),
    TIME(switch_ns),
    FIELD(launch_queue_depth, 1, 1 << 24),
    RATE(memory_bytes_per_s),
    RATE(upload_bytes_per_s),
    RATE(download_bytes_per_s),
    RATE(duplex_bytes_per_s),
    RATE(pageable_upload_bytes_per_s),
    RATE(pageable_download_bytes_per_s),
    TIME(copy_latency_ns),
    HOST(CONTENTION_CPUS_KEY, cpus, 1, 1 << 20),
    HOST(CONTENTION_KEY(2), percent[0], 100, 10000),
    HOST(CONTENTION_KEY(4), percent[1], 100, 10000),
    HOST(CONTENTION_KEY(8), percent[2], 100, 10000),
};

/* Text that was copied from a web page may have no-break spaces. */
static char *trim(char *text)
{
    for (char *at = text; (at = strstr(at, NO_BREAK_SPACE));) {
        memmove(at, at + 1, strlen(at));
        *at = ' ';
    }

    char *end = text + strlen(text);

    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static char *unquote(char *text)
{
    size_t size = strlen(text);

    if (size < 2 || *text != '"' || text[size - 1] != '"')
        return text;
    text[size - 1] = '\0';
    return text + 1;
}

static int line_parse(struct gpu_profile *profile, char *line, struct error *err)
{
    char *equals = strchr(line, '=');

    if (!equals)
        return error_set(err, STATUS_INPUT, "expected `key = value`");
    *equals = '\0';

    const char *key = trim(line), *text = unquote(trim(equals + 1));

    if (!strcasecmp(key, "name")) {
        snprintf(profile->name, sizeof profile->name, "%s", text);
        return 0;
    }
    for (const struct profile_field *field = fields; field < fields + LENGTH(fields); field++) {
        int64_t value;

        if (strcasecmp(key, field->key) != 0)
            continue;
        if (!integer_parse(text, field->low, field->high, &value))
            return error_set(err, STATUS_INPUT,
                             "%s must be a whole number from %" PRId64 " to %" PRId64, key,
                             field->low, field->high);
        memcpy((char *)profile + field->offset, &value, sizeof value);
        return 0;
    }
    return error_set(err, STATUS_INPUT, "unknown key `%.60s`", key);
}

/* Sets the fields that TEXT, of less than FILE_BYTES, names. */
static int text_parse(struct gpu_profile *profile, const char *text, struct error *err)
{
    char copy[FILE_BYTES], *rest = copy;

    snprintf(copy, sizeof copy, "%s", text + (text_starts(text, UTF8_BOM) ? strlen(UTF8_BOM) : 0));
    for (int number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");

        line = trim(strsep(&line, "#"));
        if (*line && line_parse(profile, line, err)) {
            error_prefix(err, "line %d", number);
            return -1;
        }
    }
    return 0;
}

static void shipped_parse(struct gpu_profile *profile, const char *text)
{
    struct error err = {0};

    text_parse(profile, text, &err);
    assert(err.status == STATUS_OK);
}

void gpu_profile_builtin(struct gpu_profile *profile, const char *name, const struct device *device)
{
    struct gpu_profile fallback = {0};

    shipped_parse(&fallback, shipped[0]);
    for (size_t i = 0; i < LENGTH(shipped); i++) {
        *profile = fallback;
        shipped_parse(profile, shipped[i]);
        profile->measured = !strcmp(profile->name, name);
        if (profile->measured)
            return;
    }
    *profile = fallback;
    snprintf(profile->name, sizeof profile->name, "%s", name);
    if (device && device->memory_bytes_per_s > 0)
        profile->memory_bytes_per_s = CLAMP(device->memory_bytes_per_s / 100 * REACHED_PERCENT,
                                            SLOWEST_BYTES_PER_S, FASTEST_BYTES_PER_S);
}

int gpu_profile_read(struct gpu_profile *profile, const char *path, struct error *err)
{
    FILE *file = fopen(path, "re");
    char text[FILE_BYTES];

    if (!file)
        return error_system(err, errno, "cannot open %s", path);

    size_t size = fread(text, 1, sizeof text - 1, file);
    int errnum = ferror(file) ? errno : 0;

    fclose(file);
    if (errnum)
        return error_system(err, errnum, "cannot read %s", path);
    text[size] = '\0';

    /* The name comes first, as it chooses the costs that the file leaves out. */
    struct gpu_profile named = {0};

    if (size == sizeof text - 1 || strlen(text) < size)
        error_fill(err, STATUS_INPUT, 0, "not a profile from `weir calibrate`");
    else if (!text_parse(&named, text, err) && !named.name[0])
        error_fill(err, STATUS_INPUT, 0, "names no GPU; `weir calibrate` writes such files");
    if (err->status != STATUS_OK) {
        error_prefix(err, "%s", path);
        return -1;
    }
    gpu_profile_builtin(profile, named.name, NULL);
    profile->measured = true;
    return text_parse(profile, text, err);
}

void gpu_profile_add_host(struct gpu_profile *profile, const struct trace *trace)
{
    if (profile->host.cpus)
        return;
    for (const struct profile_field *field = fields; field < fields + LENGTH(fields); field++) {
        const char *text = trace_meta(trace, field->key);
        int64_t value;

        if (field->offset >= offsetof(struct gpu_profile, host) && text &&
            integer_parse(text, field->low, field->high, &value))
            memcpy((char *)profile + field->offset, &value, sizeof value);
    }
}

void gpu_profile_write(const struct gpu_profile *profile, FILE *out)
{
    fprintf(out, "name = %.*s\n", (int)strcspn(profile->name, "\n"), profile->name);
    for (const struct profile_field *field = fields; field < fields + LENGTH(fields); field++) {
        int64_t value;

        memcpy(&value, (const char *)profile + field->offset, sizeof value);
        if (value > 0)
            fprintf(out, "%s = %" PRId64 "\n", field->key, CLAMP(value, field->low, field->high));
    }
}
