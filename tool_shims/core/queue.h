/* The merger's priority queue: a four-way heap of records, by the time of their next event. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The earlier event comes first in `bytes`. A lone event has second_size 0 and both times the same. */
struct ctf_record {
    uint64_t second_time;
    uint64_t order; /* of arrival; once open, of being opened */
    uint32_t first_size, second_size;
    bool is_open, is_lost; /* what became of its first event */
    uint8_t bytes[];
};

struct ctf_entry {
    uint64_t time;
    struct ctf_record *record;
};

struct ctf_queue {
    struct ctf_entry *entries; /* the next to write is the first */
    size_t count, capacity;
};

bool ctf_queue_push(struct ctf_queue *queue, struct ctf_entry entry);
void ctf_queue_replace_first(struct ctf_queue *queue, struct ctf_entry entry);
void ctf_queue_pop(struct ctf_queue *queue);
