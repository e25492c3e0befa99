// What each type of event means and where its fields are, worked out once per type.
#pragma once

#include <babeltrace2/babeltrace.h>

#include "containers.h"
#include "record.h"
#include "request.h"

enum subject {
    NOTHING,
    CALL,
    HIP_OPERATION,
    HSA_COPY,
    KERNEL_EVENT,
    MEMORY_OP,
    COUNTER,
    MARK,
    PUSHED_RANGE,
    STARTED_RANGE,
    OPERATOR,
    COLLECTIVE,
    PROCESS_NAME
};

// What a call does, as far as its name tells. Effect of tables.py.
enum effect {
    NO_EFFECT,
    LAUNCHES_KERNEL,
    LAUNCHES_GRAPH,
    MOVES_DATA,
    BEGINS_CAPTURE,
    ENDS_CAPTURE,
    WAITS,
    ALLOCATES,
    RELEASES,
    LOADS_CODE,
    INSPECTS_KERNEL
};

// clang-format off
#define KNOWN_FIELDS(F) \
    F(thread_id,) F(correlation_id,) F(agent_id,) F(queue_id,) F(op_id,) F(op,) F(kind,) F(bytes,) \
    F(src_agent_id,) F(dst_agent_id,) F(dispatch_id,) F(submit_time,) F(kernel_name,) F(result,) F(name,) \
    F(value,) F(message,) F(range_id,) F(sizeBytes,) F(args,) F(operation,) F(location,) \
    F(stack_id,) F(ptr,) F(dev_ptr,) F(hostPtr,) F(size,) F(src,) F(dst,) KERNEL_SHAPE(F) \
    F(shapes,) F(data_type,) F(reduction,) COLLECTIVE_NUMBERS(F)

enum known_field {
#define DECLARE(name, type) FIELD_##name,
    KNOWN_FIELDS(DECLARE)
#undef DECLARE
    KNOWN_FIELD_COUNT
};
// clang-format on

struct event_type {
    enum subject subject;
    bool is_end;
    enum effect effect;
    bool waits;       // For the GPU, as a copy that is not asynchronous does too.
    bool pins_memory; // Or unpins it.
    int32_t function; // The name of a call.
    const struct memory_function *memory_function;
    struct {
        bool known;
        int64_t value;
        int32_t name;
    } latest_result;
    struct {
        bool present;
        bool is_unsigned;
        bool is_signed;
        uint8_t scope;
        uint16_t index;
    } fields[KNOWN_FIELD_COUNT];
};

struct schema {
    ARRAY(struct event_type) types;
    struct map by_class;
    struct map kernel_names; // By type and value, where they are labels of an enumeration.
};

// The result holds until the next call.
struct event_type *schema_type_of(struct schema *schema, struct names *names, const bt_event *event,
                                  const struct domain *domain);

const bt_field *schema_field(const struct event_type *type, const bt_event *event, enum known_field field);
int64_t schema_integer(const struct event_type *type, const bt_event *event, enum known_field field);
void schema_free(struct schema *schema);
