// What each type of event means and where its fields are, worked out once per type.
#pragma once

#include <babeltrace2/babeltrace.h>

#include "containers.h"
#include "record.h"

enum role {
    IGNORED,
    CALL_BEGIN,
    CALL_END,
    OPERATION_BEGIN,
    OPERATION_END,
    COUNTER_VALUE,
    ROCTX_MARK,
    ROCTX_PUSH,
    ROCTX_POP,
    ROCTX_START,
    ROCTX_STOP,
    NAMES_PROCESS,
    COUNTS_LOSS,
};

#define KNOWN_FIELDS(FIELD)                                                                              \
    FIELD(thread_id) FIELD(correlation_id) FIELD(agent_id) FIELD(queue_id) FIELD(op_id) FIELD(op)       \
    FIELD(kind) FIELD(bytes) FIELD(src_agent_id) FIELD(dst_agent_id) FIELD(dispatch_id) FIELD(submit_time) \
    FIELD(kernel_name) FIELD(result) FIELD(name) FIELD(value) FIELD(message) FIELD(range_id)            \
    FIELD(reason) FIELD(count) FIELD(sizeBytes) KERNEL_SHAPE(FIELD)

enum known_field {
#define DECLARE(name) FIELD_##name,
    KNOWN_FIELDS(DECLARE)
#undef DECLARE
        KNOWN_FIELD_COUNT
};

struct event_type {
    enum role role;
    int64_t function;  // The name of a call.
    bool launches;     // Whether a call can start GPU work.
    struct {
        bool known;
        int64_t value;
        int64_t name;
    } latest_result;
    struct {
        bool present;
        bool is_unsigned;
        uint8_t scope;
        uint16_t index;
    } fields[KNOWN_FIELD_COUNT];
};

struct schema {
    ARRAY(struct event_type) types;
    struct map by_class;
};

// The result holds until the next call.
struct event_type *schema_type_of(struct schema *schema, struct names *names, const bt_event *event,
                                        enum domain domain);

const bt_field *schema_field(const struct event_type *type, const bt_event *event, enum known_field field);
int64_t schema_integer(const struct event_type *type, const bt_event *event, enum known_field field);
