#include "schema.h"

#include <stdlib.h>
#include <string.h>

#include "fields.h"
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

static const char *const FIELD_NAMES[] = {
#define QUOTE(name, type) #name,
    KNOWN_FIELDS(QUOTE)
#undef QUOTE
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

// A context's field wins over an argument of the same name.
static void locate_fields(struct event_type *type, const bt_event *event) {
    for (enum scope scope = 0; scope < SCOPE_COUNT; scope++) {
        const bt_field *structure = event_scope(event, scope);
        for (uint64_t index = 0; index < member_count(structure); index++) {
            for (size_t known = 0; known < KNOWN_FIELD_COUNT; known++) {
                if (!type->fields[known].present && strcmp(member_name(structure, index), FIELD_NAMES[known]) == 0) {
                    type->fields[known].present = true;
                    const bt_field *field = bt_field_structure_borrow_member_field_by_index_const(structure, index);
                    type->fields[known].is_unsigned = field_is_unsigned(field);
                    type->fields[known].is_signed = field_is_signed(field);
                    type->fields[known].scope = (uint8_t)scope;
                    type->fields[known].index = (uint16_t)index;
                }
            }
        }
    }
}

struct event_type *schema_type_of(struct schema *schema, struct names *names, const bt_event *event,
                                  const struct domain *domain) {
    const bt_event_class *class = bt_event_borrow_class_const(event);
    const struct key key = {(uintptr_t)domain, (uintptr_t)class};
    const size_t known = map_get(&schema->by_class, key);
    if (known != NOWHERE) {
        return &schema->types.items[known];
    }
    map_put(&schema->by_class, key, schema->types.count);
    struct event_type *type = APPEND(schema->types);
    const char *name = bt_event_class_get_name(class);
    classify(type, names, name ? name : "", domain);
    locate_fields(type, event);
    return type;
}

const bt_field *schema_field(const struct event_type *type, const bt_event *event, enum known_field field) {
    if (!type->fields[field].present) {
        return NULL;
    }
    return bt_field_structure_borrow_member_field_by_index_const(event_scope(event, type->fields[field].scope),
                                                                 type->fields[field].index);
}

int64_t schema_integer(const struct event_type *type, const bt_event *event, enum known_field field) {
    const bt_field *found = schema_field(type, event, field);
    // Asking the library for a field's type costs more than asking for its value.
    if (type->fields[field].is_unsigned) {
        return (int64_t)bt_field_integer_unsigned_get_value(found);
    }
    return type->fields[field].is_signed ? bt_field_integer_signed_get_value(found) : 0;
}

void schema_free(struct schema *schema) {
    free(schema->types.items);
    free(schema->by_class.slots);
    free(schema->kernel_names.slots);
}
