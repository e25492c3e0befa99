// An event copied out of libbabeltrace2's objects, so that another thread can read it from one place in memory.
#pragma once

#include "layouts.h"
#include "source.h"

union value {
    int64_t integer; // An unsigned value keeps its bits.
    double real;
    struct {
        uint32_t offset; // From the start of the event.
        uint32_t length; // A NUL follows.
    } string;
};

struct decoded {
    struct stream stream;
    struct layout *layout; // NULL if the stream has ended.
    uint32_t stream_number;
    uint32_t size;
    union value values[]; // One for each member of the layout, then one for the arguments if they were asked for.
};

// Adds the cursor's event, or its end, to `chunk`. The arguments are members of a JSON object.
void decoded_add(struct text *chunk, const struct cursor *cursor, uint32_t stream_number, struct layout *layout,
                 bool with_arguments);

static inline const char *decoded_string(const struct decoded *event, size_t member, size_t *length) {
    *length = event->values[member].string.length;
    return (const char *)event + event->values[member].string.offset;
}
