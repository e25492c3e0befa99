// The events of all decoders, merged by time. Their order does not depend on how the streams are shared out.
#pragma once

#include "decoder.h"

// What a stream holds at first, before any is decoded further.
struct opening {
    struct cursor *cursor;
    struct layout *layout; // NULL if it has no event.
};

// What is left of a decoder's chunk.
struct unread {
    struct decoder *decoder;
    const char *next;
    const char *end;
};

struct feed {
    ARRAY(struct decoder *) decoders;
    ARRAY(struct unread) unread; // Of each decoder that has more.
    struct unread *given;
    size_t stream_count;
    struct stream *streams; // Each as it stands at the last event that was given of it.
    struct opening *openings;
};

// `stream_numbers` has a number for each cursor of each source. It rises within a source.
void feed_open(struct feed *feed, struct source *const *sources, size_t source_count, const int64_t *stream_numbers,
               const struct request *request);

// After this, the openings are void.
void feed_start(struct feed *feed, bool uses_threads);

// Gives each stream's end after its last event, and NULL after all. An event is valid until the next call.
const struct decoded *feed_next(struct feed *feed);

void feed_free(struct feed *feed);
