// The last events of each stream. The others are decoded, which cannot be avoided, but never put into JSON.
#include <stdio.h>
#include <stdlib.h>

#include "fields.h"
#include "json.h"
#include "source.h"

// Each item is its cursor as it was at one event, whose message we hold.
struct held {
    struct cursor cursor;
    const bt_message *message;
};

struct tail {
    ARRAY(struct held) ring;
    size_t oldest;
};

static void hold(struct tail *tail, const struct cursor *cursor, size_t most) {
    struct held *place = NULL;
    if (tail->ring.count < most) {
        place = APPEND(tail->ring);
    } else {
        place = &tail->ring.items[tail->oldest];
        tail->oldest = (tail->oldest + 1) % most;
    }
    bt_message_put_ref(place->message);
    *place = (struct held){*cursor, cursor->messages[cursor->next_message - 1]};
    bt_message_get_ref(place->message);
}

// The event's JSON has only the label of an enumeration.
static void add_result(struct text *json, const bt_event *event) {
    const bt_field *result = field_member(bt_event_borrow_payload_field_const(event), "result");
    char number[32] = "null";
    if (result) {
        (void)snprintf(number, sizeof number, "%ld", (long)field_integer(result));
    }
    json_add(json, number);
}

static void add_and_release(struct text *json, struct tail *tail) {
    json_add(json, "[");
    for (size_t at = 0; at < tail->ring.count; at++) {
        const struct held *held = &tail->ring.items[(tail->oldest + at) % tail->ring.count];
        const bt_event *event = held->cursor.event;
        const char *name = bt_event_class_get_name(bt_event_borrow_class_const(event));
        json_add(json, "[");
        json_add_event(json, &held->cursor, name ? name : "");
        add_result(json, event);
        json_add(json, "],");
        bt_message_put_ref(held->message);
    }
    json_close(json, "],");
    free(tail->ring.items);
}

// An array for each stream, of up to `most` pairs of an event and its `result` as a number.
EXPORT const char *ctf_source_read_tails(struct source *source, size_t most) {
    GUARD(NULL)
    struct tail *tails = allocate((source->cursors.count + 1) * sizeof *tails);
    for (const struct cursor *cursor = NULL; (cursor = source_next(source));) {
        if (cursor->event) {
            hold(&tails[cursor - source->cursors.items], cursor, most);
        }
    }
    struct text *json = &source->json;
    json->length = 0;
    json_add(json, "[");
    for (size_t at = 0; at < source->cursors.count; at++) {
        add_and_release(json, &tails[at]);
    }
    json_close(json, "]");
    free(tails);
    return json->bytes;
}
