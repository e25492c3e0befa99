#include "stacks/python_lines.h"

enum { NO_LINE = -128 };
enum { STARTS_ENTRY = 0x80, SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LOCATION = 15 };
enum { DIGIT_BITS = 6, HAS_MORE_DIGITS = 1 << DIGIT_BITS };

static uint32_t known(int64_t line) { return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0; }

/* Each pair is a number of bytes of code, and the step to their line. */
uint32_t python_line_in_pairs(struct line_table table, int32_t offset) {
    int64_t line = table.first_line;
    if (offset < 0) return known(line);
    for (size_t at = 0; at + 1 < table.size; at += 2) {
        int step = table.bytes[at + 1] < 128 ? table.bytes[at + 1] : table.bytes[at + 1] - 256;
        if (step != NO_LINE) line += step;
        if ((offset -= table.bytes[at]) < 0) return step == NO_LINE ? 0 : known(line);
    }
    return 0;
}

static int64_t signed_number(struct line_table table, size_t at) {
    uint64_t number = 0;
    for (int shift = 0; at < table.size && shift < 36; at++, shift += DIGIT_BITS) {
        number |= (uint64_t)(table.bytes[at] % HAS_MORE_DIGITS) << shift;
        if (!(table.bytes[at] & HAS_MORE_DIGITS)) break;
    }
    return number & 1 ? -(int64_t)(number >> 1) : (int64_t)(number >> 1);
}

/* An entry's first byte has its form, and how many instructions of two bytes it covers. */
uint32_t python_line_in_locations(struct line_table table, int32_t offset) {
    int64_t line = table.first_line;
    if (offset < 0) return known(line);
    for (size_t at = 0; at < table.size; at++) {
        if (!(table.bytes[at] & STARTS_ENTRY)) continue;
        int form = table.bytes[at] >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM) line += signed_number(table, at + 1);
        else if (form > SAME_LINE && form < NO_COLUMNS) line += form - SAME_LINE;
        if ((offset -= 2 * (table.bytes[at] % 8 + 1)) < 0) return form == NO_LOCATION ? 0 : known(line);
    }
    return 0;
}
