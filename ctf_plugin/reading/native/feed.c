#include "feed.h"

#include <stdlib.h>

static void open_streams(struct feed *feed, struct decoder *decoder) {
    for (size_t at = 0; at < decoder->source->cursors.count; at++) {
        struct cursor *cursor = &decoder->source->cursors.items[at];
        const int64_t number = decoder->stream_numbers[at];
        feed->streams[number] = cursor->stream;
        feed->openings[number] = (struct opening){
            cursor, cursor->event ? layouts_find(&decoder->layouts, cursor->event, cursor->stream.domain) : NULL};
    }
}

void feed_open(struct feed *feed, struct source *const *sources, size_t source_count, const int64_t *stream_numbers,
               const struct request *request) {
    for (size_t at = 0; at < source_count; at++) {
        struct decoder **added = APPEND(feed->decoders);
        *added = allocate(sizeof **added);
        **added = (struct decoder){.source = sources[at],
                                   .request = request,
                                   .stream_numbers = stream_numbers + feed->stream_count,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER};
        feed->stream_count += sources[at]->cursors.count;
    }
    feed->streams = allocate((feed->stream_count + 1) * sizeof *feed->streams);
    feed->openings = allocate((feed->stream_count + 1) * sizeof *feed->openings);
    for (size_t at = 0; at < source_count; at++) {
        open_streams(feed, feed->decoders.items[at]);
    }
}

static void refill(struct feed *feed, struct unread *unread) {
    const struct text *chunk = decoder_take(unread->decoder);
    if (chunk) {
        unread->next = chunk->bytes;
        unread->end = chunk->bytes + chunk->length;
    } else {
        *unread = feed->unread.items[--feed->unread.count];
    }
}

void feed_start(struct feed *feed, bool uses_threads) {
    for (size_t at = 0; at < feed->decoders.count; at++) {
        struct unread *unread = APPEND(feed->unread);
        unread->decoder = feed->decoders.items[at];
        unread->decoder->wants_thread = uses_threads;
        refill(feed, unread);
    }
}

const struct decoded *feed_next(struct feed *feed) {
    if (feed->given && feed->given->next == feed->given->end) {
        refill(feed, feed->given);
    }
    feed->given = NULL;
    const struct decoded *first = NULL;
    for (size_t at = 0; at < feed->unread.count; at++) {
        const struct decoded *event = (const struct decoded *)feed->unread.items[at].next;
        if (!first || stream_precedes(&event->stream, &first->stream, event->stream_number < first->stream_number)) {
            first = event;
            feed->given = &feed->unread.items[at];
        }
    }
    if (first) {
        feed->given->next += first->size;
        feed->streams[first->stream_number] = first->stream;
    }
    return first;
}

// The last decoder is NULL if memory ran out while it was added.
void feed_free(struct feed *feed) {
    for (size_t at = 0; at < feed->decoders.count && feed->decoders.items[at]; at++) {
        decoder_free(feed->decoders.items[at]);
        free(feed->decoders.items[at]);
    }
    free((void *)feed->decoders.items);
    free(feed->unread.items);
    free(feed->streams);
    free(feed->openings);
}
