// What each type of event means, worked out once per type.
#pragma once

#include "layouts.h"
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

struct event_type {
    enum subject subject;
    bool is_end;
    enum effect effect;
    bool waits;       // For the GPU, as a copy that is not asynchronous does too.
    bool pins_memory; // Or unpins it.
    int32_t function; // The name of a call.
    const struct memory_function *memory_function;
};

struct schema {
    ARRAY(struct event_type *) types;
    struct map labels; // The name of an enumeration's value, for which libbabeltrace2 would search each time.
};

void schema_learn(struct schema *schema, struct names *names, struct layout *layout, const struct domain *domain);
void schema_free(struct schema *schema);
