#include "core/queue.h"

#include <stdlib.h>

#include "core/writer.h"

enum { WAYS = 4, FIRST_CAPACITY = 64 };

static bool wins_tie(const struct ctf_record *a, const struct ctf_record *b) {
    if (a->is_open != b->is_open) return a->is_open;
    if (a->is_open) return a->order > b->order;
    if (a->second_time != b->second_time) return a->second_time > b->second_time;
    return a->order < b->order;
}

static inline bool precedes(struct ctf_entry a, struct ctf_entry b) {
    return CTF_LIKELY(a.time != b.time) ? a.time < b.time : wins_tie(a.record, b.record);
}

static inline void sift_up(struct ctf_entry *entries, size_t hole, struct ctf_entry entry) {
    for (; hole && precedes(entry, entries[(hole - 1) / WAYS]); hole = (hole - 1) / WAYS)
        entries[hole] = entries[(hole - 1) / WAYS];
    entries[hole] = entry;
}

/* Which child is earliest cannot be predicted, so the usual case is written without branches. */
static inline size_t earliest_child(const struct ctf_queue *queue, size_t first) {
    const struct ctf_entry *entries = queue->entries;
    if (CTF_LIKELY(first + WAYS <= queue->count)) {
        size_t left = first + precedes(entries[first + 1], entries[first]);
        size_t right = first + 2 + precedes(entries[first + 3], entries[first + 2]);
        return left + (right - left) * precedes(entries[right], entries[left]);
    }
    size_t best = first;
    for (size_t child = first + 1; child < queue->count; child++)
        if (precedes(entries[child], entries[best])) best = child;
    return best;
}

bool ctf_queue_push(struct ctf_queue *queue, struct ctf_entry entry) {
    if (queue->count == queue->capacity) {
        size_t capacity = queue->capacity ? 2 * queue->capacity : FIRST_CAPACITY;
        struct ctf_entry *entries = realloc(queue->entries, capacity * sizeof *entries);
        if (!entries) return false;
        queue->entries = entries;
        queue->capacity = capacity;
    }
    sift_up(queue->entries, queue->count++, entry);
    return true;
}

void ctf_queue_replace_first(struct ctf_queue *queue, struct ctf_entry entry) {
    size_t hole = 0;
    while (hole * WAYS + 1 < queue->count) {
        size_t child = earliest_child(queue, hole * WAYS + 1);
        if (!precedes(queue->entries[child], entry)) break;
        queue->entries[hole] = queue->entries[child];
        hole = child;
    }
    queue->entries[hole] = entry;
}

void ctf_queue_pop(struct ctf_queue *queue) {
    if (--queue->count) ctf_queue_replace_first(queue, queue->entries[queue->count]);
    /* Memory that one queue no longer needs is what lets the next one grow. */
    if (queue->capacity > FIRST_CAPACITY && queue->count < queue->capacity / 4) {
        struct ctf_entry *entries = realloc(queue->entries, queue->capacity / 2 * sizeof *entries);
        if (!entries) return;
        queue->entries = entries;
        queue->capacity /= 2;
    }
}
