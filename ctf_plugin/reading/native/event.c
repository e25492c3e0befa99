#include "event.h"

#include "fields.h"
#include "processes.h"

int32_t event_name(const struct event *event, const bt_field *field) {
    size_t length = 0;
    const char *text = field_text(field, &length);
    return length ? names_intern(event->names, text, length) : 0;
}

int32_t event_optional_name(const struct event *event, const bt_field *field) {
    size_t length = 0;
    const char *text = field_text(field, &length);
    return !length || (length == 1 && *text == '-') ? 0 : names_intern(event->names, text, length);
}

int32_t event_kernel_name(const struct event *event) {
    const bt_field *field = FIELD(event, kernel_name);
    if (!event->type->fields[FIELD_kernel_name].is_unsigned) {
        return event_optional_name(event, field);
    }
    // The compact layout has an enumeration, all of whose labels libbabeltrace2 would search each time.
    const struct key key = {event->type - event->schema->types.items, bt_field_integer_unsigned_get_value(field)};
    size_t name = map_get(&event->schema->kernel_names, key);
    if (name == NOWHERE) {
        name = (size_t)event_optional_name(event, field);
        map_put(&event->schema->kernel_names, key, name);
    }
    return (int32_t)name;
}

void event_start_record(const struct event *event, enum table table, struct record *record) {
    *record = (struct record){.table = table,
                              .domain = (uint8_t)event->stream->domain,
                              .process = event->process->number,
                              .begin = event->time,
                              .end = event->time,
                              .launch_time = ABSENT,
                              .launch_return = ABSENT,
                              .last_wait = ABSENT,
                              .stream_id = ABSENT,
                              .result = ABSENT};
}
