#include "fields.h"

#include <limits.h>
#include <string.h>

bool field_is(const bt_field *field, bt_field_class_type type) {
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

int64_t field_integer(const bt_field *field) {
    if (field_is(field, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER)) {
        return bt_field_integer_signed_get_value(field);
    }
    return field_is(field, BT_FIELD_CLASS_TYPE_INTEGER) ? (int64_t)bt_field_integer_unsigned_get_value(field) : 0;
}

double field_real(const bt_field *field) {
    return field_is(field, BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL) ? bt_field_real_single_precision_get_value(field)
                                                                      : bt_field_real_double_precision_get_value(field);
}

const char *enumeration_label(const bt_field_class *enumeration, int64_t value) {
    bt_field_class_enumeration_mapping_label_array labels = NULL;
    uint64_t count = 0;
    if (bt_field_class_get_type(enumeration) == BT_FIELD_CLASS_TYPE_SIGNED_ENUMERATION) {
        (void)bt_field_class_enumeration_signed_get_mapping_labels_for_value(enumeration, value, &labels, &count);
    } else {
        (void)bt_field_class_enumeration_unsigned_get_mapping_labels_for_value(enumeration, value, &labels, &count);
    }
    return count ? labels[0] : "";
}

const char *field_text(const bt_field *field) {
    if (field_is(field, BT_FIELD_CLASS_TYPE_STRING)) {
        return bt_field_string_get_length(field) ? bt_field_string_get_value(field) : "";
    }
    return field_is(field, BT_FIELD_CLASS_TYPE_ENUMERATION)
               ? enumeration_label(bt_field_borrow_class_const(field), field_integer(field))
               : "";
}

static uint64_t field_bytes(const bt_field *field) {
    if (field_is(field, BT_FIELD_CLASS_TYPE_INTEGER)) {
        return bt_field_class_integer_get_field_value_range(bt_field_borrow_class_const(field)) / CHAR_BIT;
    }
    if (field_is(field, BT_FIELD_CLASS_TYPE_STRING)) {
        return bt_field_string_get_length(field) + 1;
    }
    return field_is(field, BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL) ? sizeof(float) : sizeof(double);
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
