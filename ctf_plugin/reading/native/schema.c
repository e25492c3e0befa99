#include "schema.h"

#include <string.h>

#include "fields.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

static const struct {
    const char *name;
    enum role role;
} ROLES[] = {
    {"hip_op_begin", OPERATION_BEGIN},
    {"hip_op_end", OPERATION_END},
    {"hsa_op_begin", OPERATION_BEGIN},
    {"hsa_op_end", OPERATION_END},
    {"kernel_event_begin", OPERATION_BEGIN},
    {"kernel_event_end", OPERATION_END},
    {"counter", COUNTER_VALUE},
    {"counter_float", COUNTER_VALUE},
    {"roctx_mark", ROCTX_MARK},
    {"roctx_push", ROCTX_PUSH},
    {"roctx_pop", ROCTX_POP},
    {"roctx_start", ROCTX_START},
    {"roctx_stop", ROCTX_STOP},
    {"process_name", NAMES_PROCESS},
    {"events_lost", COUNTS_LOSS},
};

// Only these calls are remembered, so that a polling loop cannot push a waiting launch out of memory.
static const char *const LAUNCHING_WORDS[] = {"Launch", "Memcpy", "Memset", "Prefetch", "_async_copy"};

static const char *const FIELD_NAMES[] = {
#define QUOTE(name) #name,
    KNOWN_FIELDS(QUOTE)
#undef QUOTE
};

static void classify_call(struct event_type *type, struct names *names, const char *name, const char *suffix,
                          enum role role) {
    const size_t length = strlen(name) - strlen(suffix);
    if (strlen(name) < strlen(suffix) || strcmp(name + length, suffix) != 0) {
        return;
    }
    type->role = role;
    type->function = names_intern(names, name, length);
    for (size_t at = 0; at < LENGTH(LAUNCHING_WORDS); at++) {
        type->launches |= strstr(name, LAUNCHING_WORDS[at]) != NULL;
    }
}

static void classify(struct event_type *type, struct names *names, const char *name, enum domain domain) {
    if (domain == HIP_API || domain == HSA_API || domain == KFD_API) {
        classify_call(type, names, name, domain == HIP_API ? "Begin" : "_begin", CALL_BEGIN);
        classify_call(type, names, name, domain == HIP_API ? "End" : "_end", CALL_END);
        return;
    }
    for (size_t at = 0; at < LENGTH(ROLES); at++) {
        if (strcmp(name, ROLES[at].name) == 0) {
            type->role = ROLES[at].role;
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
                    type->fields[known].is_unsigned =
                        field_is_unsigned(bt_field_structure_borrow_member_field_by_index_const(structure, index));
                    type->fields[known].scope = (uint8_t)scope;
                    type->fields[known].index = (uint16_t)index;
                }
            }
        }
    }
}

struct event_type *schema_type_of(struct schema *schema, struct names *names, const bt_event *event,
                                        enum domain domain) {
    const bt_event_class *class = bt_event_borrow_class_const(event);
    const struct key key = {domain, (uintptr_t)class};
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
    return type->fields[field].is_unsigned ? (int64_t)bt_field_integer_unsigned_get_value(found) : field_integer(found);
}
