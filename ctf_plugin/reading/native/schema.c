#include "schema.h"

#include <stdlib.h>
#include <string.h>

#include "memory.h"

static const struct {
    enum subject subject;
    const char *begin;
    const char *end;
} EVENTS[] = {
    {HIP_OPERATION, "hip_op_begin", "hip_op_end"},
    {HSA_COPY, "hsa_op_begin", "hsa_op_end"},
    {KERNEL_EVENT, "kernel_event_begin", "kernel_event_end"},
    {MEMORY_OP, "memory_op_begin", "memory_op_end"},
    {COUNTER, "counter", NULL},
    {COUNTER, "counter_float", NULL},
    {MARK, "roctx_mark", NULL},
    {PUSHED_RANGE, "roctx_push", "roctx_pop"},
    {STARTED_RANGE, "roctx_start", "roctx_stop"},
    {PUSHED_RANGE, "record_function_begin", "record_function_end"},
    {OPERATOR, "operator_begin", "operator_end"},
    {COLLECTIVE, "collective_begin", "collective_end"},
    {PROCESS_NAME, "process_name", NULL},
};

// The first word that a function's name holds decides.
static const struct {
    const char *word;
    enum effect effect;
} EFFECTS[] = {
    {"LaunchHostFunc", NO_EFFECT},
    {"Node", NO_EFFECT},
    {"GetAllocation", NO_EFFECT},
    {"RetainAllocation", NO_EFFECT},
    {"GraphLaunch", LAUNCHES_GRAPH},
    {"Launch", LAUNCHES_KERNEL},
    {"Memcpy", MOVES_DATA},
    {"Memset", MOVES_DATA},
    {"Prefetch", MOVES_DATA},
    {"_async_copy", MOVES_DATA},
    {"BeginCapture", BEGINS_CAPTURE},
    {"EndCapture", ENDS_CAPTURE},
    {"Synchronize", WAITS},
    {"Malloc", ALLOCATES},
    {"Alloc", ALLOCATES},
    {"HostRegister", ALLOCATES},
    {"Free", RELEASES},
    {"HostUnregister", RELEASES},
    {"ModuleLoad", LOADS_CODE},
    {"LibraryLoad", LOADS_CODE},
    {"hiprtc", LOADS_CODE},
    {"FuncGetAttribute", INSPECTS_KERNEL},
    {"FuncSetAttribute", INSPECTS_KERNEL},
    {"Occupancy", INSPECTS_KERNEL},
    {"ModuleGetFunction", INSPECTS_KERNEL},
};

static enum effect effect_of(const char *name) {
    for (size_t at = 0; at < LENGTH(EFFECTS); at++) {
        if (strstr(name, EFFECTS[at].word)) {
            return EFFECTS[at].effect;
        }
    }
    return NO_EFFECT;
}

static void classify_call(struct event_type *type, struct names *names, const char *name, const char *suffix,
                          bool is_end) {
    const size_t length = strlen(name) - strlen(suffix);
    if (strlen(name) >= strlen(suffix) && strcmp(name + length, suffix) == 0) {
        type->subject = CALL;
        type->is_end = is_end;
        type->function = names_intern(names, name, length);
        type->effect = effect_of(name);
        type->memory_function = memory_function_named(names->strings.items[type->function]);
        const bool copies = type->effect == MOVES_DATA && strstr(name, "Memcpy");
        type->waits = type->effect == WAITS || (copies && !strstr(name, "Async"));
        // Managed memory is not pinned, but copies from it are not staged either.
        type->pins_memory = (type->effect == ALLOCATES && (strstr(name, "Host") || strstr(name, "Managed"))) ||
                            type->effect == RELEASES;
    }
}

static void classify(struct event_type *type, struct names *names, const char *name, const struct domain *domain) {
    if (domain->begin_suffix) {
        classify_call(type, names, name, domain->begin_suffix, false);
        classify_call(type, names, name, domain->end_suffix, true);
        return;
    }
    for (size_t at = 0; at < LENGTH(EVENTS) && !type->subject; at++) {
        type->is_end = EVENTS[at].end && strcmp(name, EVENTS[at].end) == 0;
        if (type->is_end || strcmp(name, EVENTS[at].begin) == 0) {
            type->subject = EVENTS[at].subject;
        }
    }
}

void schema_learn(struct schema *schema, struct names *names, struct layout *layout, const struct domain *domain) {
    struct event_type **added = APPEND(schema->types);
    *added = allocate(sizeof **added);
    classify(*added, names, layout->event_name, domain);
    layout->type = *added;
}

void schema_free(struct schema *schema) {
    for (size_t at = 0; at < schema->types.count; at++) {
        free(schema->types.items[at]);
    }
    free((void *)schema->types.items);
    free(schema->labels.slots);
}
