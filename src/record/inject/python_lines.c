#include "record/inject/python_lines.h"

#include <stdbool.h>

/* The forms of an entry in a location table. Those below the first stay on their line. */
enum {
    FORM_SAME_LINE = 10, /* the next two go one and two lines on */
    FORM_NO_COLUMNS = 13,
    FORM_LONG = 14,
    FORM_NO_LINE = 15,
};

static uint32_t line_checked(int64_t line)
{
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

/* An entry is two bytes: how many bytes of code it covers, and the change of line. */
uint32_t line_table_find(const uint8_t *table, size_t size, struct line_cursor *cursor,
                         uint32_t instruction)
{
    for (; cursor->at + 1 < size; cursor->at += 2) {
        int change = table[cursor->at + 1] - (table[cursor->at + 1] & 0x80 ? 256 : 0);
        bool has_line = change != INT8_MIN;
        int64_t line = cursor->line + (has_line ? change : 0);
        uint64_t end = cursor->instruction + table[cursor->at] / 2;

        if (instruction < end)
            return has_line ? line_checked(line) : 0;
        cursor->instruction = end;
        cursor->line = line;
    }
    return 0;
}

/* Six bits a byte, the lowest first, while bit 6 is set. The number's lowest bit is its sign. */
static int64_t signed_varint_read(const uint8_t *at, const uint8_t *end)
{
    int64_t value = 0;

    for (int shift = 0; at < end && shift < 36; shift += 6) {
        value |= (int64_t)(*at & 0x3f) << shift;
        if (!(*at++ & 0x40))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* Only an entry's first byte has its top bit set. Below that are four bits of its form, and three
 * of the number of instructions that it covers, less one. */
uint32_t location_table_find(const uint8_t *table, size_t size, struct line_cursor *cursor,
                             uint32_t instruction)
{
    while (cursor->at < size) {
        const uint8_t *entry = table + cursor->at;
        int form = *entry >> 3 & 15;
        int64_t line = cursor->line;
        uint64_t end = cursor->instruction + (*entry & 7) + 1;

        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += signed_varint_read(entry + 1, table + size);
        else if (form >= FORM_SAME_LINE && form != FORM_NO_LINE)
            line += form - FORM_SAME_LINE;
        if (instruction < end)
            return form == FORM_NO_LINE ? 0 : line_checked(line);
        cursor->instruction = end;
        cursor->line = line;
        while (++cursor->at < size && !(table[cursor->at] & 0x80))
            continue;
    }
    return 0;
}
