// One stream file, as it stands at one of its events.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stream {
    int64_t time; // It stays at the last event once the stream has ended.
    uint64_t cycles;
    int64_t pid;
    int64_t rank;
    int32_t folder;
    int32_t domain;
    uint32_t thread_id; // 0 where no thread is meant.
    bool is_compact;    // Its packets name a thread, in place of its events.
};

// `is_listed_first` decides between two streams of one domain.
static inline bool stream_precedes(const struct stream *one, const struct stream *other, bool is_listed_first) {
    if (one->time != other->time) {
        return one->time < other->time;
    }
    return one->domain != other->domain ? one->domain < other->domain : is_listed_first;
}
