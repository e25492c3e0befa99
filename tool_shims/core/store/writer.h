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

/* Inlining all of barectf into a writer makes it a few stores. Under a sanitizer it only slows the build. */
#ifdef __SANITIZE_ADDRESS__
#define CTF_FLATTEN
#else
#define CTF_FLATTEN __attribute__((flatten))
#endif
