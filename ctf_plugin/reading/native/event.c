#include "event.h"

#include "fields.h"
#include "processes.h"

int32_t event_name(const struct event *event, const bt_field *field) {
    size_t length = 0;
    const char *text = field_text(field, &length);
    return length ? names_intern(event->names, text, length) : 0;
}

// A dash stands for no name.
int32_t event_kernel_name(const struct event *event) {
    size_t length = 0;
    const char *text = field_text(FIELD(event, kernel_name), &length);
    return !length || (length == 1 && *text == '-') ? 0 : names_intern(event->names, text, length);
}

void event_start_record(const struct event *event, enum table table, struct record *record) {
    *record = (struct record){.table = table,
                              .domain = (uint8_t)event->stream->domain,
                              .process = event->process->number,
                              .begin = event->time,
                              .end = event->time,
                              .launch_time = ABSENT,
                              .launch_return = ABSENT,
                              .stream_id = ABSENT,
                              .result = ABSENT};
}
