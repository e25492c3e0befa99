/* Turns the packets of one intercepted queue into kernel events. */
#pragma once
#include "runtime/completions.h"

/* Who reserved a place in the queue. Threads share queues, and any of them may ring for another's packet. */
struct packet_owner {
    _Atomic uint64_t index_plus_one;
    uint64_t correlation_id;
    uint32_t thread_id;
};

struct traced_queue {
    hsa_handle agent;
    uint32_t agent_id, id;
    struct completion_line line;
    uint64_t size, submitted, last_watched; /* in packets. HSA calls one interceptor at a time. */
    _Atomic uint64_t passed;                /* the index of the next packet to reach us */
    _Atomic bool is_full;
    size_t owner_count; /* a power of two */
    struct packet_owner owners[];
};

void dispatches_claim(struct traced_queue *queue, uint64_t first_index, uint64_t count);
hsa_interceptor dispatches_intercept;
