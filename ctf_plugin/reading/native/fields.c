#include "fields.h"

#include <limits.h>
#include <string.h>

static bool is(const bt_field *field, bt_field_class_type type) {
    return field && bt_field_class_type_is(bt_field_get_class_type(field), type);
}

const bt_field *event_scope(const bt_event *event, enum scope scope) {
    switch (scope) {
    case COMMON_CONTEXT: return bt_event_borrow_common_context_field_const(event);
    case SPECIFIC_CONTEXT: return bt_event_borrow_specific_context_field_const(event);
    default: return bt_event_borrow_payload_field_const(event);
    }
}

const bt_field *field_member(const bt_field *structure, const char *name) {
    return structure ? bt_field_structure_borrow_member_field_by_name_const(structure, name) : NULL;
}

uint64_t member_count(const bt_field *structure) {
    return structure ? bt_field_class_structure_get_member_count(bt_field_borrow_class_const(structure)) : 0;
}

const char *member_name(const bt_field *structure, uint64_t index) {
    return bt_field_class_structure_member_get_name(
        bt_field_class_structure_borrow_member_by_index_const(bt_field_borrow_class_const(structure), index));
}

bool field_is_unsigned(const bt_field *field) { return is(field, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER); }

bool field_is_signed(const bt_field *field) { return is(field, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER); }

int64_t field_integer(const bt_field *field) {
    if (field_is_signed(field)) {
        return bt_field_integer_signed_get_value(field);
    }
    return field_is_unsigned(field) ? (int64_t)bt_field_integer_unsigned_get_value(field) : 0;
}

bool field_is_real(const bt_field *field) { return is(field, BT_FIELD_CLASS_TYPE_REAL); }

double field_real(const bt_field *field) {
    return is(field, BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL) ? bt_field_real_single_precision_get_value(field)
                                                                : bt_field_real_double_precision_get_value(field);
}

const char *field_text(const bt_field *field, size_t *length) {
    if (is(field, BT_FIELD_CLASS_TYPE_STRING)) {
        *length = bt_field_string_get_length(field);
        return *length ? bt_field_string_get_value(field) : "";
    }
    bt_field_class_enumeration_mapping_label_array labels = NULL;
    uint64_t count = 0;
    if (is(field, BT_FIELD_CLASS_TYPE_UNSIGNED_ENUMERATION)) {
        (void)bt_field_enumeration_unsigned_get_mapping_labels(field, &labels, &count);
    } else if (is(field, BT_FIELD_CLASS_TYPE_SIGNED_ENUMERATION)) {
        (void)bt_field_enumeration_signed_get_mapping_labels(field, &labels, &count);
    }
    const char *label = count ? labels[0] : "";
    *length = strlen(label);
    return label;
}

static uint64_t field_bytes(const bt_field *field) {
    if (is(field, BT_FIELD_CLASS_TYPE_INTEGER)) {
        return bt_field_class_integer_get_field_value_range(bt_field_borrow_class_const(field)) / CHAR_BIT;
    }
    if (is(field, BT_FIELD_CLASS_TYPE_STRING)) {
        return bt_field_string_get_length(field) + 1;
    }
    return is(field, BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL) ? sizeof(float) : sizeof(double);
}

uint64_t event_field_bytes(const bt_event *event) {
    uint64_t bytes = 0;
    for (enum scope scope = 0; scope < SCOPE_COUNT; scope++) {
        const bt_field *structure = event_scope(event, scope);
        for (uint64_t at = 0; at < member_count(structure); at++) {
            bytes += field_bytes(bt_field_structure_borrow_member_field_by_index_const(structure, at));
        }
    }
    return bytes;
}
