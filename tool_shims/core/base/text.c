#include "core/base/text.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

void ctf_text_init(struct ctf_text *text) {
    text->chars = text->first;
    text->length = 0;
    text->capacity = sizeof text->first;
    text->out_of_memory = false;
    text->first[0] = '\0';
}

void ctf_text_free(struct ctf_text *text) {
    if (text->chars != text->first) free(text->chars);
}

static bool make_room(struct ctf_text *text, size_t length) {
    if (text->length + length < text->capacity) return true;
    size_t capacity = 2 * (text->length + length);
    char *chars = malloc(capacity);
    if (!chars) {
        text->out_of_memory = true;
        return false;
    }
    memcpy(chars, text->chars, text->length + 1);
    ctf_text_free(text);
    text->chars = chars;
    text->capacity = capacity;
    return true;
}

void ctf_text_append(struct ctf_text *text, const char *chars, size_t length) {
    if (!make_room(text, length)) return;
    memcpy(text->chars + text->length, chars, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

void ctf_text_add(struct ctf_text *text, const char *chars) { ctf_text_append(text, chars, strlen(chars)); }

void ctf_text_printf(struct ctf_text *text, const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *chars = NULL;
    int length = vasprintf(&chars, format, values);
    va_end(values);
    if (length < 0) {
        text->out_of_memory = true;
        return;
    }
    ctf_text_append(text, chars, (size_t)length);
    free(chars);
}

/* printf would cost more than the rest of a traced call. */
static inline void add_digits(struct ctf_text *text, uint64_t value, unsigned base) {
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = "0123456789abcdef"[value % base];
        value /= base;
    } while (value);
    ctf_text_append(text, digits + first, sizeof digits - first);
}

void ctf_text_unsigned(struct ctf_text *text, const char *prefix, uint64_t value) {
    ctf_text_add(text, prefix);
    add_digits(text, value, 10);
}

void ctf_text_signed(struct ctf_text *text, const char *prefix, int64_t value) {
    ctf_text_add(text, prefix);
    ctf_text_unsigned(text, value < 0 ? "-" : "", value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void ctf_text_address(struct ctf_text *text, const char *prefix, uint64_t value) {
    ctf_text_add(text, prefix);
    ctf_text_add(text, "0x");
    add_digits(text, value, 16);
}

void ctf_text_real(struct ctf_text *text, const char *prefix, double value) {
    ctf_text_printf(text, "%s%g", prefix, value);
}

void ctf_text_label(struct ctf_text *text, const char *prefix, int64_t value, const struct ctf_label *labels) {
    while (labels->name && labels->value != value) labels++;
    if (!labels->name) {
        ctf_text_signed(text, prefix, value);
        return;
    }
    ctf_text_add(text, prefix);
    ctf_text_add(text, labels->name);
}

void ctf_text_string(struct ctf_text *text, const char *prefix, const char *value) {
    ctf_text_add(text, prefix);
    if (!value) {
        ctf_text_add(text, "NULL");
        return;
    }
    ctf_text_add(text, "\"");
    for (; *value; value++) {
        if (*value == '"' || *value == '\\') ctf_text_add(text, "\\");
        if ((unsigned char)*value < ' ') ctf_text_printf(text, "\\%03o", *value);
        else ctf_text_append(text, value, 1);
    }
    ctf_text_add(text, "\"");
}

/* Eight bytes a step, because kernel names run to kilobytes. */
uint64_t ctf_hash(const void *bytes, size_t length) {
    const uint64_t multiplier = 0x9e3779b97f4a7c15;
    const uint8_t *at = bytes;
    uint64_t hash = length;
    uint64_t word = 0;
    for (; length >= sizeof word; length -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = (hash ^ word) * multiplier;
        hash ^= hash >> 29;
    }
    for (word = 0; length; length--) word = word << 8 | *at++;
    hash = (hash ^ word) * multiplier;
    return hash ^ hash >> 32;
}

/* If nobody reads stderr any more, the SIGPIPE that we cause must not reach the program. */
void ctf_say(const char *line) {
    int error = errno;
    sigset_t broken_pipe;
    sigset_t before;
    sigset_t pending;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    sigpending(&pending);
    struct iovec parts[] = {{"ctf-plugin: ", strlen("ctf-plugin: ")}, {(void *)line, strlen(line)}, {"\n", 1}};
    bool is_unread = writev(STDERR_FILENO, parts, sizeof parts / sizeof *parts) < 0 && errno == EPIPE;
    if (is_unread && !sigismember(&pending, SIGPIPE)) sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
}
