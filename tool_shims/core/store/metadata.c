#include "core/store/metadata.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/identity.h"
#include "core/store/files.h"
#include "core/store/ring.h"

/* Each set of declarations ends in a comment: this, a hash, its first id and the next free id. */
static const char SET_MARK[] = "/* declared ";
enum { MAX_FIXED_EVENTS = 16 };

bool ctf_metadata_replace(struct ctf_trace *trace, struct ctf_text *text) {
    static const char draft[] = ".metadata";
    ctf_file_remove(trace, draft);
    /* For a moment there are two. */
    uint64_t twice = ctf_is_ring(trace) ? text->length : 0;
    trace->size += twice;
    ctf_ring_make_room(trace);
    errno = ENOMEM;
    bool replaced = !text->out_of_memory && ctf_file_put(trace, draft, text->chars, text->length) &&
                    ctf_file_rename(trace, draft, "metadata");
    if (!replaced) ctf_file_remove(trace, draft);
    trace->size -= twice;
    return replaced;
}

/* LTTng gives its clock this id. Trace Compass takes clocks with one id to have the same raw values. */
static void add_boot_id(struct ctf_text *text) {
    char id[CTF_BOOT_ID_SIZE];
    ctf_boot_id(id);
    if (id[0] && !ctf_time_suspended()) ctf_text_printf(text, "\tuuid = \"%s\";\n", id);
}

static void add_clock(struct ctf_text *text, const struct ctf_trace_settings *settings) {
    bool is_live = settings->clock_frequency == 0;
    uint64_t frequency = is_live ? CTF_SECOND : settings->clock_frequency;
    uint64_t offset = is_live ? ctf_epoch_offset() : settings->clock_offset_ns;
    ctf_text_add(text, "clock {\n\tname = rocm;\n");
    if (is_live) add_boot_id(text);
    ctf_text_unsigned(text, "\tfreq = ", frequency);
    ctf_text_unsigned(text, ";\n\toffset_s = ", offset / CTF_SECOND);
    ctf_text_unsigned(text, ";\n\toffset = ", offset % CTF_SECOND * frequency / CTF_SECOND);
    ctf_text_add(text, ";\n\tabsolute = true;\n};\n\n");
}

bool ctf_metadata_create(struct ctf_trace *trace, const struct ctf_trace_settings *settings) {
    char own_host[HOST_NAME_MAX + 1] = "";
    gethostname(own_host, sizeof own_host - 1);
    struct ctf_text text;
    ctf_text_init(&text);
    ctf_text_add(&text, ctf_metadata_parts[trace->is_compact].head);
    ctf_text_string(&text, "\thostname = ", settings->hostname ? settings->hostname : own_host);
    ctf_text_printf(&text, ";\n%s%s};\n\n", settings->env, ctf_is_ring(trace) ? "\tring = 1;\n" : "");
    add_clock(&text, settings);
    ctf_text_add(&text, ctf_metadata_parts[trace->is_compact].streams);
    bool written = ctf_metadata_replace(trace, &text);
    trace->size += text.length;
    ctf_text_free(&text);
    return written;
}

bool ctf_metadata_read(const struct ctf_trace *trace, struct ctf_text *text) {
    int fd = ctf_file_open(trace, "metadata", O_RDONLY);
    char block[8192];
    ssize_t size = -1;
    while (fd >= 0 && (size = read(fd, block, sizeof block)) > 0) ctf_text_append(text, block, (size_t)size);
    ctf_file_close(fd);
    return size == 0 && !text->out_of_memory;
}

void ctf_open_declaration(struct ctf_text *text, enum ctf_stream_type type, uint64_t id, const char *pattern,
                          const char *name) {
    struct ctf_text event;
    ctf_text_init(&event);
    ctf_text_printf(&event, pattern, name);
    ctf_text_unsigned(text, "event { stream_id = ", type);
    ctf_text_unsigned(text, "; id = ", id);
    ctf_text_string(text, "; name = ", event.chars);
    ctf_text_add(text, "; ");
    ctf_text_free(&event);
}

void ctf_close_declaration(struct ctf_text *text) { ctf_text_add(text, " };\n"); }

/* The first id of the set with this hash, or else the next free id. */
static uint64_t find_first_id(const char *metadata, uint64_t hash, uint64_t next, bool *is_new) {
    /* Users' text has no raw line ends, so it cannot pass for a mark. */
    for (const char *mark = metadata; (mark = strstr(mark + 1, SET_MARK));) {
        if (mark[-1] != '\n') continue;
        char *rest = NULL;
        uint64_t found = strtoull(mark + strlen(SET_MARK), &rest, 16);
        uint64_t first = strtoull(rest, &rest, 10);
        *is_new = found != hash;
        if (!*is_new) return first;
        next = strtoull(rest, NULL, 10);
    }
    *is_new = true;
    return next;
}

static bool add_set(struct ctf_trace *trace, struct ctf_text *metadata, struct ctf_event_set *set) {
    size_t old_length = metadata->length;
    set->add(metadata, 0, set->data);
    uint64_t hash = ctf_hash(metadata->chars + old_length, metadata->length - old_length);
    metadata->chars[metadata->length = old_length] = '\0';

    /* In the compact layout, sets also add to streams whose fixed events have the first ids. */
    set->first_id = find_first_id(metadata->chars, hash, trace->is_compact ? MAX_FIXED_EVENTS : 0, &set->is_new);
    for (const char *const *type = set->types; type && *type; type++)
        if (!strstr(metadata->chars, *type)) ctf_text_add(metadata, *type);
    uint64_t next = set->add(metadata, set->first_id, set->data);
    ctf_text_printf(metadata, "%s%016" PRIx64 " %" PRIu64 " %" PRIu64 " */\n", SET_MARK, hash, set->first_id, next);
    errno = metadata->out_of_memory ? ENOMEM : EOVERFLOW;
    if (metadata->out_of_memory || next > UINT16_MAX) return false;
    trace->size += set->is_new ? metadata->length - old_length : 0;
    return !set->is_new || ctf_metadata_replace(trace, metadata);
}

bool ctf_metadata_declare(struct ctf_trace *trace, struct ctf_event_set *set) {
    struct ctf_text metadata;
    ctf_text_init(&metadata);
    bool declared = ctf_metadata_read(trace, &metadata) && add_set(trace, &metadata, set);
    ctf_text_free(&metadata);
    return declared;
}
