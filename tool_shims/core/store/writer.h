/* Where an event is serialised: a stream's open packet, or a merger's scratch space. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "core/base/compiler.h"

enum { CTF_EVENT_HEADER_SIZE = 10, CTF_EVENT_TIME_OFFSET = 2, CTF_MAX_EVENT_SIZE = 64 << 20 };

/* Sizes are in bits. A reader that sees a new content_size then reads a timestamp_end at least as new. */
struct ctf_packet {
    uint32_t magic, stream_type;
    _Atomic uint64_t packet_size, content_size;
    uint64_t timestamp_begin;
    _Atomic uint64_t timestamp_end;
    uint64_t events_discarded;
    uint32_t pid;
    int32_t rank;
};

struct ctf_writer {
    uint8_t *at, *end;
    struct ctf_packet *packet;
    _Atomic uint64_t *events;
    /* Makes room for `size` bytes, or counts one lost event and returns false. */
    bool (*grow)(struct ctf_writer *writer, size_t size, uint64_t time);
};

static inline bool ctf_never_grow(struct ctf_writer *writer, size_t size, uint64_t time) {
    (void)writer, (void)size, (void)time;
    return false;
}

static inline bool ctf_reserve(struct ctf_writer *writer, size_t size, uint64_t time) {
    return CTF_LIKELY(size <= (uintptr_t)writer->end - (uintptr_t)writer->at) || writer->grow(writer, size, time);
}

/* Makes the event at `writer->at` part of the packet. The packet is valid before, between and after. */
static inline void ctf_publish(struct ctf_writer *writer, size_t size, uint64_t time) {
    struct ctf_packet *packet = writer->packet;
    _Atomic uint64_t *events = writer->events;
    uint8_t *end = writer->at += size;
    atomic_store_explicit(&packet->timestamp_end, time, memory_order_relaxed);
    atomic_store_explicit(&packet->content_size, (uint64_t)(end - (uint8_t *)packet) * 8, memory_order_release);
    atomic_store_explicit(events, atomic_load_explicit(events, memory_order_relaxed) + 1, memory_order_relaxed);
}

/* Events get their ids when they are declared in a trace, so barectf's own id is replaced. */
static inline void ctf_commit(struct ctf_writer *writer, size_t size, uint16_t id, uint64_t time) {
    memcpy(writer->at, &id, sizeof id);
    ctf_publish(writer, size, time);
}

static inline uint32_t ctf_f32_bits(float value) { return CTF_LOAD(uint32_t, &value, 0); }
static inline uint64_t ctf_f64_bits(double value) { return CTF_LOAD(uint64_t, &value, 0); }
static inline const char *ctf_or_empty(const char *text) { return text ? text : ""; }
/* For a field that is often empty. babeltrace 2.0 would show it with the text of an earlier event. */
static inline const char *ctf_or_dash(const char *text) { return text && *text ? text : "-"; }

/* Another thread may change a string while we record it. So it is measured once, and barectf is given this. */
struct ctf_measured {
    const char *chars;
    size_t length;
};

static inline struct ctf_measured ctf_measure(const char *chars) { return (struct ctf_measured){chars, strlen(chars)}; }

static inline size_t ctf_measured_length(const char *text) { return ((const struct ctf_measured *)text)->length; }

/* The field has the measured length whatever became of the string: at worst its text is garbled. */
static inline void ctf_copy_measured(uint8_t *field, const char *text) {
    const struct ctf_measured *measured = (const struct ctf_measured *)text;
    size_t length = measured->length;
    memcpy(field, measured->chars, length);
    field[length] = '\0';
    size_t kept = strlen((const char *)field);
    if (!CTF_LIKELY(kept == length)) memset(field + kept, ' ', length - kept);
}

/* Inlining all of barectf into a writer makes it a few stores. Under a sanitizer it only slows the build. */
#ifdef __SANITIZE_ADDRESS__
#define CTF_FLATTEN
#else
#define CTF_FLATTEN __attribute__((flatten))
#endif
