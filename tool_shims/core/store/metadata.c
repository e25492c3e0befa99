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

/* Each set of declarations ends in a comment: this, a hash, its first id and the next free id. */
static const char SET_MARK[] = "/* declared ";

static bool replace(struct ctf_trace *trace, struct ctf_text *text) {
    static const char draft[] = ".metadata";
    ctf_file_remove(trace, draft);
    errno = ENOMEM;
    bool replaced = !text->out_of_memory && ctf_file_put(trace, draft, text->chars, text->length) &&
                    ctf_file_rename(trace, draft, "metadata");
    if (!replaced) ctf_file_remove(trace, draft);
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
    ctf_text_add(&text, ctf_metadata_head);
    ctf_text_string(&text, "\thostname = ", settings->hostname ? settings->hostname : own_host);
    ctf_text_printf(&text, ";\n%s};\n\n", settings->env);
    add_clock(&text, settings);
    ctf_text_add(&text, ctf_metadata_streams);
    bool written = replace(trace, &text);
    trace->size += text.length;
    ctf_text_free(&text);
    return written;
}

static bool read_metadata(const struct ctf_trace *trace, struct ctf_text *text) {
    int fd = ctf_file_open(trace, "metadata", O_RDONLY);
    char block[8192];
    ssize_t size = -1;
    while (fd >= 0 && (size = read(fd, block, sizeof block)) > 0) ctf_text_append(text, block, (size_t)size);
    ctf_file_close(fd);
    return size == 0 && !text->out_of_memory;
}

static void add_event(struct ctf_text *text, enum ctf_stream_type type, uint64_t id, const char *pattern,
                      const char *function, const struct ctf_call_event *event) {
    struct ctf_text name;
    ctf_text_init(&name);
    ctf_text_printf(&name, pattern, function);
    ctf_text_unsigned(text, "event { stream_id = ", type);
    ctf_text_unsigned(text, "; id = ", id);
    ctf_text_string(text, "; name = ", name.chars);
    ctf_text_printf(text, "; %s };\n", event->layout);
    ctf_text_free(&name);
}

/* Returns the next free id. */
static uint64_t number_and_add(struct ctf_text *text, enum ctf_stream_type type, struct ctf_probe *probes, size_t count,
                               uint64_t id) {
    for (struct ctf_probe *probe = probes; probe < probes + count; probe++) {
        if (!probe->begin.write) continue;
        probe->event_id = (uint16_t)id;
        add_event(text, type, id++, ctf_stream_names[type].begin_pattern, probe->name, &probe->begin);
        add_event(text, type, id++, ctf_stream_names[type].end_pattern, probe->name, &probe->end);
    }
    return id;
}

/* The first id of the set with this hash, or else the next free id. */
static uint64_t find_first_id(const char *metadata, uint64_t hash, bool *is_new) {
    uint64_t next = 0;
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

static bool declare(struct ctf_trace *trace, struct ctf_text *metadata, const struct ctf_api *api,
                    struct ctf_probe *probes, size_t count, bool *is_new) {
    size_t old_length = metadata->length;
    number_and_add(metadata, api->stream_type, probes, count, 0);
    uint64_t hash = ctf_hash(metadata->chars + old_length, metadata->length - old_length);
    metadata->chars[metadata->length = old_length] = '\0';

    uint64_t first = find_first_id(metadata->chars, hash, is_new);
    for (const char *const *type = api->types; type && *type; type++)
        if (!strstr(metadata->chars, *type)) ctf_text_add(metadata, *type);
    uint64_t next = number_and_add(metadata, api->stream_type, probes, count, first);
    ctf_text_printf(metadata, "%s%016" PRIx64 " %" PRIu64 " %" PRIu64 " */\n", SET_MARK, hash, first, next);
    errno = metadata->out_of_memory ? ENOMEM : EOVERFLOW;
    if (metadata->out_of_memory || next > UINT16_MAX) return false;
    trace->size += *is_new ? metadata->length - old_length : 0;
    return !*is_new || replace(trace, metadata);
}

bool ctf_metadata_declare(struct ctf_trace *trace, const struct ctf_api *api, struct ctf_probe *probes, size_t count,
                          bool *is_new) {
    struct ctf_text metadata;
    ctf_text_init(&metadata);
    bool declared = read_metadata(trace, &metadata) && declare(trace, &metadata, api, probes, count, is_new);
    ctf_text_free(&metadata);
    return declared;
}
