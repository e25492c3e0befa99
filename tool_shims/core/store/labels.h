/* Kernel names in the compact layout: each is in the metadata once, as a label of an enumeration.
 *
 * Readers choke on a large enumeration, so labels come in pages, and an event that carries a name has one class for
 * each page. All processes of a folder share the pages. A label is in the file before its first event is.
 */
#pragma once
#include "core/store/trace.h"

enum { CTF_MAX_LABEL_PAGES = 2048 };

struct ctf_named_event {
    enum ctf_stream_type type;
    const char *name, *layout; /* The layout has %s for the type of the label. */
    uint16_t unnamed_id;
    _Atomic uint16_t ids[CTF_MAX_LABEL_PAGES]; /* 0 until declared */
};

struct ctf_kernel_label {
    uint16_t event_id;
    uint8_t value;
};

/* `name` may be null, and must last as long as the process. One that has been seen takes no lock. */
struct ctf_kernel_label ctf_label_kernel(struct ctf_trace *trace, struct ctf_named_event *event, const char *name);
