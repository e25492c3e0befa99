// Values of libbabeltrace2's fields. An absent field, or one of another type, reads as 0 or "".
#pragma once

#include <babeltrace2/babeltrace.h>

#include "containers.h"

enum scope { COMMON_CONTEXT, SPECIFIC_CONTEXT, PAYLOAD, SCOPE_COUNT };

const bt_field *event_scope(const bt_event *event, enum scope scope);
const bt_field *field_member(const bt_field *structure, const char *name);
uint64_t member_count(const bt_field *structure);
const char *member_name(const bt_field *structure, uint64_t index);

bool field_is(const bt_field *field, bt_field_class_type type);
int64_t field_integer(const bt_field *field); // An unsigned value keeps its bits.
double field_real(const bt_field *field);
const char *field_text(const bt_field *field); // A string, or an enumeration's label.
const char *enumeration_label(const bt_field_class *enumeration, int64_t value);

// How many bytes the event's fields take in its file, where each starts on a byte.
uint64_t event_field_bytes(const bt_event *event);
