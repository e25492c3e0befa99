#include "layouts.h"

#include <stdlib.h>

#include "fields.h"

static const char *const FIELD_NAMES[] = {
#define QUOTE(name, type) #name,
    KNOWN_FIELDS(QUOTE)
#undef QUOTE
};

enum known_field known_field_named(const char *name) {
    enum known_field known = 0;
    while (known < KNOWN_FIELD_COUNT && strcmp(name, FIELD_NAMES[known]) != 0) {
        known++;
    }
    return known;
}

static enum value_kind kind_of(const bt_field *field) {
    if (field_is(field, BT_FIELD_CLASS_TYPE_INTEGER)) {
        return field_is(field, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER) ? SIGNED : UNSIGNED;
    }
    if (field_is(field, BT_FIELD_CLASS_TYPE_REAL)) {
        return REAL;
    }
    return field_is(field, BT_FIELD_CLASS_TYPE_STRING) ? STRING : NO_VALUE;
}

// A context's field wins over an argument of the same name.
static void locate_fields(struct layout *layout, const bt_event *event) {
    memset(layout->member_of, -1, sizeof layout->member_of);
    for (enum scope scope = 0; scope < SCOPE_COUNT; scope++) {
        const bt_field *structure = event_scope(event, scope);
        for (uint64_t index = 0; index < member_count(structure); index++) {
            const enum known_field known = known_field_named(member_name(structure, index));
            if (known == KNOWN_FIELD_COUNT || layout->member_of[known] >= 0) {
                continue;
            }
            const bt_field *field = bt_field_structure_borrow_member_field_by_index_const(structure, index);
            const bool has_labels = field_is(field, BT_FIELD_CLASS_TYPE_ENUMERATION);
            layout->member_of[known] = (int8_t)layout->member_count;
            layout->members[layout->member_count++] =
                (struct member){has_labels ? bt_field_borrow_class_const(field) : NULL, index, scope, kind_of(field)};
        }
    }
}

struct layout *layouts_find(struct layouts *layouts, const bt_event *event, int32_t domain) {
    const bt_event_class *class = bt_event_borrow_class_const(event);
    const struct key key = {domain, (uintptr_t)class};
    const size_t known = map_get(&layouts->by_class, key);
    if (known != NOWHERE) {
        return layouts->all.items[known];
    }
    struct layout **added = APPEND(layouts->all);
    struct layout *layout = *added = allocate(sizeof *layout);
    const char *name = bt_event_class_get_name(class);
    layout->event_name = name ? name : "";
    locate_fields(layout, event);
    map_put(&layouts->by_class, key, layouts->all.count - 1);
    return layout;
}

void layouts_free(struct layouts *layouts) {
    for (size_t at = 0; at < layouts->all.count; at++) {
        free(layouts->all.items[at]);
    }
    free((void *)layouts->all.items);
    free(layouts->by_class.slots);
}
