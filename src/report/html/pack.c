/* A number takes a byte for each seven bits, the lowest first, with the top bit set in all bytes
 * but the last. Its lowest bit is the sign; a negative number is stored as its complement. */
#include "report/html/pack.h"

#include <zlib.h>

enum {
    NUMBER_BYTES = 10, /* at most */
    DEFLATE_LEVEL = 3, /* higher levels take several times as long to save a tenth */
    EXACT_BITS = 51,   /* JavaScript holds the differences of such numbers exactly */
};

static int64_t cell_get(const struct stored_table *table, const struct column *column,
                        const void *rows, uint32_t row)
{
    int64_t value;

    return column_get(column, (const char *)rows + row * table->row_bytes, &value) ? value : -1;
}

static void number_append(struct pack *pack, int64_t value)
{
    uint64_t bits = value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1;

    array_reserve(&pack->bytes, NUMBER_BYTES);
    for (; bits >= 0x80; bits >>= 7)
        pack->bytes.items[pack->bytes.count++] = (uint8_t)(bits | 0x80);
    pack->bytes.items[pack->bytes.count++] = (uint8_t)bits;
}

/* Each row holds its difference from the last, unless rounding errors would add up. */
static void column_append(struct pack *pack, struct json *json, const struct stored_table *table,
                          const struct column *column, const void *rows, uint32_t count)
{
    const int64_t exact = INT64_C(1) << EXACT_BITS;
    bool differences = true;
    int64_t last = 0;

    for (uint32_t row = 0; differences && row < count; row++) {
        int64_t value = cell_get(table, column, rows, row);

        differences = -exact < value && value < exact;
    }
    json_open_object(json, column->name);
    json_integer(json, "offset", pack->bytes.count);
    json_boolean(json, "differences", differences);
    json_close_object(json);
    for (uint32_t row = 0; row < count; row++) {
        int64_t value = cell_get(table, column, rows, row);

        number_append(pack, value - last);
        last = differences ? value : 0;
    }
}

void pack_table(struct pack *pack, struct json *json, const char *name,
                const struct stored_table *table, const void *rows, uint32_t count)
{
    json_open_object(json, name);
    json_integer(json, "length", count);
    json_open_object(json, "columns");
    for (int i = 0; i < table->column_count; i++)
        column_append(pack, json, table, &table->columns[i], rows, count);
    json_close_object(json);
    json_close_object(json);
}

static void base64_write(const uint8_t *bytes, size_t size, FILE *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;

        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < size ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            fputc_unlocked(at + i <= size ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

void pack_write(const struct pack *pack, FILE *out)
{
    uLongf size = compressBound(pack->bytes.count);
    uint8_t *deflated = zeroed_new(size, 1);

    memory_check(compress2(deflated, &size, pack->bytes.items, pack->bytes.count, DEFLATE_LEVEL) !=
                 Z_OK);
    base64_write(deflated, size, out);
    free(deflated);
}

void pack_free(struct pack *pack)
{
    array_free(&pack->bytes);
}
