/* Joins columns into rows of bytes, as JSON or as protocol buffers. __init__.py describes the kinds of piece. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum kind { TEXT, SIGNED, UNSIGNED, MICROSECONDS, VARINT, FIXED_RUN, OPEN, CLOSE, NO_COMMA };
enum { DEEPEST = 8 };

struct piece {
    int64_t kind;
    const bool *where;      /* Null for all rows. */
    const int64_t *values;  /* For TEXT, which of the texts; null for the first. */
    const int64_t *offsets; /* Of the texts. */
    const int64_t *counts;
    const uint8_t *texts;
};

static uint8_t *decimal(uint8_t *at, uint64_t value, int least_digits) {
    uint8_t digits[20];
    int count = 0;
    for (; value || count < least_digits; value /= 10) digits[count++] = (uint8_t)('0' + value % 10);
    while (count) *at++ = digits[--count];
    return at;
}

static uint8_t *varint(uint8_t *at, uint64_t value) {
    for (; value > 0x7f; value >>= 7) *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* One byte was left for the length, which nearly always is enough. */
static uint8_t *close_message(uint8_t *content, uint8_t *at) {
    uint8_t length[10];
    const size_t size = (size_t)(at - content), width = (size_t)(varint(length, size) - length);
    if (width > 1) memmove(content + width - 1, content, size);
    memcpy(content - 1, length, width);
    return at + width - 1;
}

static uint8_t *write_value(uint8_t *at, const struct piece *piece, int64_t row) {
    const int64_t value = piece->values ? piece->values[row] : 0;
    if (piece->kind == TEXT) {
        const size_t size = (size_t)(piece->offsets[value + 1] - piece->offsets[value]);
        return (uint8_t *)memcpy(at, piece->texts + piece->offsets[value], size) + size;
    }
    if (piece->kind == VARINT) return varint(at, (uint64_t)value);
    if (piece->kind == FIXED_RUN) {
        const size_t size = (size_t)piece->offsets[1];
        for (int64_t next = value; next < value + piece->counts[row]; next++, at += size + sizeof next) {
            memcpy(at, piece->texts, size);
            memcpy(at + size, &next, sizeof next);
        }
        return at;
    }
    const bool is_negative = piece->kind != UNSIGNED && value < 0;
    const uint64_t magnitude = is_negative ? -(uint64_t)value : (uint64_t)value;
    if (is_negative) *at++ = '-';
    if (piece->kind != MICROSECONDS) return decimal(at, magnitude, 1);
    at = decimal(at, magnitude / 1000, 1);
    *at++ = '.';
    return decimal(at, magnitude % 1000, 3);
}

/* `ends` gets the offset after each row. */
void ctf_join(const struct piece *pieces, int64_t piece_count, int64_t rows, uint8_t *output, int64_t *ends) {
    uint8_t *at = output, *open[DEEPEST];
    for (int64_t row = 0; row < rows; row++) {
        int depth = 0;
        for (const struct piece *piece = pieces; piece < pieces + piece_count; piece++) {
            if (piece->where && !piece->where[row]) continue;
            if (piece->kind < OPEN) at = write_value(at, piece, row);
            else if (piece->kind == OPEN && depth < DEEPEST) open[depth++] = ++at;
            else if (piece->kind == CLOSE && depth) at = close_message(open[--depth], at);
            else if (piece->kind == NO_COMMA && at[-1] == ',') at--;
        }
        ends[row] = at - output;
    }
}
