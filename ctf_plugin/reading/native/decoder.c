#include "decoder.h"

#include <signal.h>
#include <stdlib.h>

enum { CHUNK_BYTES = 1 << 16 };

// False if nothing was left.
__attribute__((noinline)) static bool fill(struct decoder *decoder, struct text *chunk) {
    chunk->length = 0;
    for (const struct cursor *cursor = NULL; chunk->length < CHUNK_BYTES && (cursor = source_next(decoder->source));) {
        const int32_t domain = cursor->stream.domain;
        struct layout *layout = cursor->event ? layouts_find(&decoder->layouts, cursor->event, domain) : NULL;
        const bool with_arguments = decoder->request->with_arguments && decoder->request->domains[domain].begin_suffix;
        decoded_add(chunk, cursor, decoder->stream_numbers[cursor - decoder->source->cursors.items], layout,
                    with_arguments);
    }
    return chunk->length > 0;
}

// False if the thread is to stop.
static bool await_room(struct decoder *decoder) {
    pthread_mutex_lock(&decoder->lock);
    while (!decoder->must_stop && decoder->filled - decoder->taken == CHUNKS_PER_DECODER - 1) {
        pthread_cond_wait(&decoder->changed, &decoder->lock);
    }
    const bool goes_on = !decoder->must_stop;
    pthread_mutex_unlock(&decoder->lock);
    return goes_on;
}

static void hand_over(struct decoder *decoder, enum progress progress) {
    pthread_mutex_lock(&decoder->lock);
    decoder->progress = progress;
    decoder->filled += progress == DECODING;
    pthread_cond_signal(&decoder->changed);
    pthread_mutex_unlock(&decoder->lock);
}

static void decode_chunk(struct decoder *decoder) {
    hand_over(decoder, fill(decoder, &decoder->chunks[decoder->filled % CHUNKS_PER_DECODER]) ? DECODING : FINISHED);
}

static void *decode_ahead(void *data) {
    struct decoder *decoder = data;
    if (setjmp(out_of_memory)) {
        hand_over(decoder, SHORT_OF_MEMORY);
    }
    while (decoder->progress == DECODING && await_room(decoder)) {
        decode_chunk(decoder);
    }
    return NULL;
}

static void start_thread(struct decoder *decoder) {
    // Signals are for the program's own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    decoder->must_stop = false;
    decoder->wants_thread = decoder->has_thread = pthread_create(&decoder->thread, NULL, decode_ahead, decoder) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

const struct text *decoder_take(struct decoder *decoder) {
    if (decoder->wants_thread && !decoder->has_thread) {
        start_thread(decoder);
    }
    if (!decoder->has_thread && decoder->progress == DECODING && decoder->filled == decoder->taken) {
        decoder->filled = decoder->taken = 0; // One chunk will do, and stays in the cache.
        decode_chunk(decoder);
    }
    pthread_mutex_lock(&decoder->lock);
    while (decoder->progress == DECODING && decoder->filled == decoder->taken) {
        pthread_cond_wait(&decoder->changed, &decoder->lock);
    }
    const struct text *chunk =
        decoder->filled > decoder->taken ? &decoder->chunks[decoder->taken++ % CHUNKS_PER_DECODER] : NULL;
    const bool has_failed = decoder->progress == SHORT_OF_MEMORY;
    // Waking the thread for each chunk would cost more than it gains.
    if (decoder->filled - decoder->taken <= CHUNKS_PER_DECODER * 3 / 4) {
        pthread_cond_signal(&decoder->changed);
    }
    pthread_mutex_unlock(&decoder->lock);
    if (has_failed) {
        longjmp(out_of_memory, 1);
    }
    return chunk;
}

void decoder_stop_thread(struct decoder *decoder) {
    if (!decoder->has_thread) {
        return;
    }
    pthread_mutex_lock(&decoder->lock);
    decoder->must_stop = true;
    pthread_cond_signal(&decoder->changed);
    pthread_mutex_unlock(&decoder->lock);
    pthread_join(decoder->thread, NULL);
    decoder->has_thread = false;
}

void decoder_free(struct decoder *decoder) {
    decoder_stop_thread(decoder);
    for (size_t at = 0; at < CHUNKS_PER_DECODER; at++) {
        free(decoder->chunks[at].bytes);
    }
    layouts_free(&decoder->layouts);
}
