/* Which line an instruction of Python code is on, by the code's co_linetable. Instructions count in
 * units of two bytes. Any bytes are safe as a table. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The start of an entry of a table. For the first, all is 0 but `line`, which is co_firstlineno. */
struct line_cursor {
    size_t at;
    uint64_t instruction; /* the first that the entry covers */
    int64_t line;         /* that its own is relative to */
};

/* Each moves CURSOR forward to the entry of INSTRUCTION, and returns its line, or 0 for none. The
 * first reads the tables of Python 3.10, and the second those of later versions. */
uint32_t line_table_find(const uint8_t *table, size_t size, struct line_cursor *cursor,
                         uint32_t instruction);
uint32_t location_table_find(const uint8_t *table, size_t size, struct line_cursor *cursor,
                             uint32_t instruction);
