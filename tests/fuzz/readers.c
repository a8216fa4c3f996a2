/* Feeds the readers mutants of a sound file: fuzz-readers SAMPLE MUTANT SEED RUNS
 *
 * SAMPLE is a PyTorch profile, an export of Nsight Systems or weir, or a weir trace. Each mutant is
 * written to the path MUTANT, where the one that crashed stays. It must be refused with a message,
 * or give a trace that passes the checks, merges with the sample and can be written. Build with
 * sanitizers.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/number.h"
#include "base/random.h"
#include "model/graph/steps/steps.h"
#include "support/must.h"
#include "trace/import/import.h"
#include "trace/store/store.h"

#define PICK(random, list) ((list)[random_below(random, LENGTH(list))])

enum {
    PATIENCE_S = 20,
    SPLICE_BYTES = 600
};

typedef ARRAY(char) byte_array;

/* Valid in both JSON and SQL. */
static const char *const numbers[] = {
    "0",
    "1",
    "2",
    "7",
    "13",
    "-1",
    "255",
    "65536",
    "2147483648",
    "4294967295",
    "null",
    "1e300",
    "0.5",
    "1e-9",
    "4611686018427387",
    "99999999999999999",
    "9223372036854775807",
    "-9223372036854775807",
};

static const char *const pieces[] = {
    "\"",
    "\\",
    "\\u",
    "\\ud83d",
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    "\n",
    "\xff",
    "nan",
    "},{\"ph\":",
    "\"cat\": \"kernel\",",
    "\"cat\": \"gpu_memcpy\",",
    "\"cat\": \"cuda_driver\",",
    "Graph",
    "nccl",
    "\"Process Group Name\": \"0\",",
    "\"traceEvents\": [",
};

static void bytes_replace(byte_array *bytes, uint32_t at, uint32_t size, const char *text,
                          uint32_t text_size)
{
    size = MIN(size, bytes->count - at);
    array_reserve(bytes, text_size);
    memmove(bytes->items + at + text_size, bytes->items + at + size, bytes->count - at - size);
    memcpy(bytes->items + at, text, text_size);
    bytes->count += text_size - size;
}

static uint32_t run_length(const byte_array *bytes, uint32_t at, const char *set, bool inside)
{
    uint32_t end = at;

    while (end < bytes->count && (strchr(set, bytes->items[end]) != NULL) == inside)
        end++;
    return end - at;
}

/* Most changes keep the syntax, so that they reach what follows the parser. */
static void text_mutate(byte_array *bytes, struct random *random)
{
    uint32_t at = random_below(random, bytes->count + 1), choice = random_below(random, 16);
    const char *text = choice < 5 ? PICK(random, numbers) : PICK(random, pieces);
    char copy[SPLICE_BYTES];

    if (choice < 10) {
        at += run_length(bytes, at, "0123456789", false);

        uint32_t size = run_length(bytes, at, "0123456789.", true);

        if (choice < 5)
            bytes_replace(bytes, at, size, text, strlen(text));
        else if (size)
            bytes->items[at + size - 1 - random_below(random, MIN(size, 4))] =
                '0' + choice * at % 10;
    } else if (choice < 13) {
        /* Drops a line, and may put it back elsewhere twice. */
        at += run_length(bytes, at, "\n", false);

        uint32_t size =
            MIN(at < bytes->count ? 1 + run_length(bytes, at + 1, "\n", false) : 0, SPLICE_BYTES);

        memcpy(copy, bytes->items + at, size);
        bytes_replace(bytes, at, size, "", 0);
        for (uint32_t i = 10; i < choice; i++) {
            at = random_below(random, bytes->count + 1);
            bytes_replace(bytes, at + run_length(bytes, at, "\n", false), 0, copy, size);
        }
    } else if (choice < 15) {
        bytes_replace(bytes, at, random_below(random, 3), text, strlen(text));
    } else {
        bytes->count = at;
    }
}

static void bits_flip(byte_array *bytes, struct random *random)
{
    for (uint32_t i = 1 + random_below(random, 8); i && bytes->count; i--) {
        uint32_t at = random_below(random, bytes->count);

        /* Most of a small database is empty space. */
        while (at + 1 < bytes->count && !bytes->items[at])
            at++;
        bytes->items[at] ^= (char)(1 << random_below(random, 8));
    }
}

static void bytes_deflate(byte_array *bytes)
{
    z_stream zip = {.next_in = (Bytef *)bytes->items, .avail_in = bytes->count};
    byte_array packed = {0};

    must(deflateInit2(&zip, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) == Z_OK);
    array_reserve(&packed, deflateBound(&zip, bytes->count));
    zip.next_out = (Bytef *)packed.items;
    zip.avail_out = packed.capacity;
    must(deflate(&zip, Z_FINISH) == Z_STREAM_END);
    packed.count = zip.total_out;
    deflateEnd(&zip);
    array_free(bytes);
    *bytes = packed;
}

/* Sets or deletes some rows of one column. A statement may well break a constraint and fail. */
static void cells_mutate(sqlite3 *db, struct random *random)
{
    sqlite3_stmt *pick;
    char *sql = NULL;

    must(!sqlite3_prepare_v2(db,
                             "with c as (select t.name, c.name from sqlite_master t,"
                             " pragma_table_info(t.name) c where t.type = 'table')"
                             " select * from c limit 1 offset ? % (select count(*) from c)",
                             -1, &pick, NULL));
    must(!sqlite3_bind_int(pick, 1, random_below(random, 1 << 20)));
    must(sqlite3_step(pick) == SQLITE_ROW);

    const unsigned char *table = sqlite3_column_text(pick, 0),
                        *column = sqlite3_column_text(pick, 1);
    uint32_t period = 1 + random_below(random, 8), phase = random_below(random, period);

    if (random_below(random, 8))
        sql = sqlite3_mprintf("update \"%w\" set \"%w\" = %s where rowid %% %u = %u", table, column,
                              PICK(random, numbers), period, phase);
    else
        sql = sqlite3_mprintf("delete from \"%w\" where rowid %% %u = %u", table, period, phase);
    sqlite3_finalize(pick);
    must(sql);
    sqlite3_exec(db, sql, NULL, NULL, NULL);
    sqlite3_free(sql);
}

static void file_write(const char *path, const byte_array *bytes)
{
    FILE *out = fopen(path, "wb");

    must(out && fwrite(bytes->items, 1, bytes->count, out) == bytes->count && !fclose(out));
}

static void mutant_write(const byte_array *sample, const char *path, struct random *random)
{
    bool is_database = sample->count > 6 && !memcmp(sample->items, "SQLite", 6);
    bool flips = !random_below(random, is_database ? 3 : 20);
    uint32_t changes = 1 + random_below(random, 6);
    byte_array bytes = {0};
    sqlite3 *db;

    bytes_replace(&bytes, 0, 0, sample->items, sample->count);
    for (uint32_t i = 0; !is_database && i < changes; i++)
        text_mutate(&bytes, random);
    if (!is_database && !random_below(random, 8))
        bytes_deflate(&bytes);
    if (flips)
        bits_flip(&bytes, random);
    file_write(path, &bytes);
    array_free(&bytes);
    if (!is_database || flips)
        return;
    must(!sqlite3_open(path, &db));
    must(
        !sqlite3_exec(db, "pragma journal_mode = off; pragma synchronous = off", NULL, NULL, NULL));
    while (changes--)
        cells_mutate(db, random);
    must(!sqlite3_close(db));
}

/* Returns whether PATHS were accepted. */
static bool files_try(const char *const *paths, bool may_be_unsound)
{
    struct error err = {0};
    struct trace *trace = trace_import(paths, NULL, &err);
    sqlite3 *db;

    if (!trace) {
        must(err.status == STATUS_INPUT && *err.text);
        must(may_be_unsound || !strstr(err.text, "the trace is damaged"));
        return false;
    }
    must(!trace_check(trace, &err));
    if (!steps_find(trace, NULL, NULL, &err)) {
        must(!trace_check(trace, &err));
        must(!sqlite3_open(":memory:", &db) && !trace_write(trace, db, &err) && !sqlite3_close(db));
    }
    trace_free(trace);
    return true;
}

int main(int argc, char **argv)
{
    byte_array sample = {0};
    int64_t seed, runs, accepted = 0;
    FILE *in;

    if (argc != 5 || !integer_parse(argv[3], 0, INT64_MAX, &seed) ||
        !integer_parse(argv[4], 1, INT64_MAX, &runs) || !(in = fopen(argv[1], "rb"))) {
        fputs("Usage: fuzz-readers SAMPLE MUTANT SEED RUNS\n", stderr);
        return STATUS_INPUT;
    }
    for (int byte; (byte = fgetc(in)) != EOF;)
        array_push(&sample, (char)byte);
    must(!fclose(in) && sample.count);

    struct random random = {seed};
    /* These hold their rows as they are, so a mutant's need not make sense. */
    bool stored = trace_is_stored(argv[1]) || memmem(sample.items, sample.count, "stored_op", 9);

    for (int64_t run = 0; run < runs; run++) {
        alarm(PATIENCE_S);
        mutant_write(&sample, argv[2], &random);
        if (!files_try((const char *[]){argv[2], NULL}, stored))
            continue;
        accepted++;
        if (run % 4 == 0)
            files_try((const char *[]){argv[1], argv[2], NULL}, stored);
    }
    printf("%" PRId64 " of %" PRId64 " mutants accepted\n", accepted, runs);
    array_free(&sample);
    return 0;
}
