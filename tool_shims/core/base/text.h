/* A string that grows. Short ones stay on the stack. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ctf_text {
    char *chars; /* always terminated */
    size_t length, capacity;
    bool out_of_memory;
    char first[1024];
};

struct ctf_label {
    const char *name;
    int64_t value;
};

void ctf_text_init(struct ctf_text *text);
void ctf_text_free(struct ctf_text *text);
void ctf_text_append(struct ctf_text *text, const char *chars, size_t length);
void ctf_text_add(struct ctf_text *text, const char *chars);
__attribute__((format(printf, 2, 3))) void ctf_text_printf(struct ctf_text *text, const char *format, ...);

/* The string converters' steps: each adds `prefix`, then a value. */
void ctf_text_unsigned(struct ctf_text *text, const char *prefix, uint64_t value);
void ctf_text_signed(struct ctf_text *text, const char *prefix, int64_t value);
void ctf_text_address(struct ctf_text *text, const char *prefix, uint64_t value);
void ctf_text_real(struct ctf_text *text, const char *prefix, double value);
void ctf_text_label(struct ctf_text *text, const char *prefix, int64_t value, const struct ctf_label *labels);
/* In quotes, with the escapes that C and TSDL share. */
void ctf_text_string(struct ctf_text *text, const char *prefix, const char *value);

uint64_t ctf_hash(const void *bytes, size_t length);

/* A line on stderr, with no allocation. */
void ctf_say(const char *line);
