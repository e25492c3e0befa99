// The event at hand, and its fields by name.
#pragma once

#include "record.h"
#include "schema.h"
#include "source.h"

struct event {
    const struct stream *stream;
    const struct domain *domain;
    struct event_type *type;
    struct names *names;
    struct schema *schema;
    struct process *process;
    int64_t time;
};

#define FIELD(of, name) schema_field((of)->type, (of)->stream->event, FIELD_##name)
#define INTEGER(of, name) schema_integer((of)->type, (of)->stream->event, FIELD_##name)
#define NAME(of, name) event_name(of, FIELD(of, name))

static inline uint32_t event_thread_id(const struct event *event) {
    return event->type->fields[FIELD_thread_id].present ? INTEGER(event, thread_id) : event->stream->thread_id;
}

int32_t event_name(const struct event *event, const bt_field *field);
// A dash stands for no name.
int32_t event_optional_name(const struct event *event, const bt_field *field);
int32_t event_kernel_name(const struct event *event);

// Starts a row that begins and ends at the event.
void event_start_record(const struct event *event, enum table table, struct record *record);
