// The events of chosen stream files, decoded by libbabeltrace2 and merged by time.
//
// Babeltrace's own muxer is left out. It looks at every stream for every event, and it refuses clocks
// that differ between folders.
#pragma once

#include <babeltrace2/babeltrace.h>

#include "containers.h"

// What reading has shown of a file so far. library.py mirrors it.
struct stream_status {
    uint64_t events;
    char *error; // Why the stream ended early, or NULL.
};

struct stream {
    struct stream_status status;
    int64_t folder;
    int64_t domain; // Of two events at one time, the lower domain's comes first.
    int64_t pid;
    int64_t rank;
    bool is_compact;       // Its packets name a thread, in place of its events.
    uint32_t thread_id;    // 0 where no thread is meant.
    const bt_event *event; // NULL once the stream has ended; `time` then stays at its last event.
    int64_t time;
    uint64_t cycles;
    uint64_t least_cycles; // What the next message may have.

    bt_message_iterator *iterator;
    bt_message_array_const messages;
    uint64_t message_count;
    uint64_t next_message;
};

// Whose times must be in order. source.py mirrors it.
enum scrutiny { OF_NOTHING, OF_EVENTS, OF_EVENTS_AND_PACKETS };

struct port {
    const bt_port_output *output;
    int64_t folder;
};

struct source {
    const bt_plugin *plugin;
    bt_graph *graph;
    int64_t folder_count;
    ARRAY(struct port) ports;
    ARRAY(struct stream) streams;
    ARRAY(struct stream *) heap;
    bool top_was_given;
    enum scrutiny scrutiny;
    uint64_t packets;
    uint64_t failed_streams;
    char *error;
    struct text json;
};

// Gives the stream that holds the next event, and gives each stream once more when it has ended.
// NULL follows the last. An event is valid until the next call.
struct stream *source_next(struct source *source);

// Ends a stream early.
void source_drop(struct stream *stream);
