/* Decodes a code object's `co_linetable`. Python's own function for that reads caches which other threads change. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct line_table {
    const uint8_t *bytes;
    size_t size;
    int32_t first_line;
};

/* The line of the instruction at this offset in bytes, or 0 if it has none. */
uint32_t python_line_in_pairs(struct line_table table, int32_t offset);     /* 3.10 */
uint32_t python_line_in_locations(struct line_table table, int32_t offset); /* from 3.11 */
