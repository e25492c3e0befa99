#include "decoded.h"

#include <stdalign.h>

#include "fields.h"
#include "json.h"

// The chunk moves when it grows, so the event is known by its `start`.
static struct decoded *event_at(const struct text *chunk, size_t start) {
    return (struct decoded *)(chunk->bytes + start);
}

// Makes a value of what was added since `from`.
static union value end_string(struct text *chunk, size_t start, size_t from) {
    const union value value = {.string = {from - start, chunk->length - from}};
    text_add(chunk, "", 1);
    return value;
}

static union value value_of(struct text *chunk, size_t start, const bt_field *field, enum value_kind kind) {
    switch (kind) {
    case UNSIGNED: return (union value){.integer = (int64_t)bt_field_integer_unsigned_get_value(field)};
    case SIGNED: return (union value){.integer = bt_field_integer_signed_get_value(field)};
    case REAL: return (union value){.real = field_real(field)};
    case STRING: break;
    default: return (union value){0};
    }
    const size_t from = chunk->length;
    const size_t length = bt_field_string_get_length(field);
    text_add(chunk, length ? bt_field_string_get_value(field) : "", length);
    return end_string(chunk, start, from);
}

static void add_values(struct text *chunk, size_t start, const bt_event *event, const struct layout *layout) {
    const bt_field *structure = NULL;
    for (size_t at = 0; at < layout->member_count; at++) {
        const struct member *member = &layout->members[at];
        if (!at || member->scope != member[-1].scope) {
            structure = event_scope(event, member->scope);
        }
        const bt_field *field = bt_field_structure_borrow_member_field_by_index_const(structure, member->index);
        const union value value = value_of(chunk, start, field, member->kind);
        event_at(chunk, start)->values[at] = value;
    }
}

void decoded_add(struct text *chunk, const struct cursor *cursor, uint32_t stream_number, struct layout *layout,
                 bool with_arguments) {
    const size_t start = chunk->length;
    const size_t count = layout ? layout->member_count + with_arguments : 0;
    text_extend(chunk, sizeof(struct decoded) + (count * sizeof(union value)));
    if (layout) {
        add_values(chunk, start, cursor->event, layout);
    }
    if (layout && with_arguments) {
        const size_t from = chunk->length;
        json_add_members(chunk, event_scope(cursor->event, PAYLOAD));
        const union value arguments = end_string(chunk, start, from);
        event_at(chunk, start)->values[layout->member_count] = arguments;
    }
    text_extend(chunk, -chunk->length % alignof(struct decoded));
    *event_at(chunk, start) = (struct decoded){cursor->stream, layout, stream_number, chunk->length - start};
}
