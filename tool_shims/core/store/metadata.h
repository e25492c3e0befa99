/* The `metadata` file. Declarations are only ever added, by replacing it whole. Hold the folder's lock. */
#pragma once
#include "core/base/text.h"
#include "core/store/trace.h"

bool ctf_metadata_create(struct ctf_trace *trace, const struct ctf_trace_settings *settings);
bool ctf_metadata_read(const struct ctf_trace *trace, struct ctf_text *text);
bool ctf_metadata_replace(struct ctf_trace *trace, struct ctf_text *text);

/* Events that are declared together. If another process has declared the same, its ids are used. */
struct ctf_event_set {
    /* Appends their declarations, numbered from `id`, and returns the next free id. */
    uint64_t (*add)(struct ctf_text *text, uint64_t id, void *data);
    void *data;
    const char *const *types; /* TSDL that they need, up to a null. May be null. */
    uint64_t first_id;        /* This and the next are the outcome. */
    bool is_new;
};

bool ctf_metadata_declare(struct ctf_trace *trace, struct ctf_event_set *set);

/* An event's layout goes between these. Its name is `pattern` with `name` in place of %s. */
void ctf_open_declaration(struct ctf_text *text, enum ctf_stream_type type, uint64_t id, const char *pattern,
                          const char *name);
void ctf_close_declaration(struct ctf_text *text);
