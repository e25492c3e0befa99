/* What we keep of a queue whose packets pass through us. */
#pragma once
#include <pthread.h>

#include "runtime/completions.h"

/* Who reserved places in the queue. Threads share queues, and any of them may ring for another's packet. */
struct claim {
    uint64_t first_index, end_index, correlation_id;
    uint32_t thread_id;
    bool is_recorded;
};

struct traced_queue {
    struct hsa_queue *proxy; /* the program's ring, from which HSA copies to the GPU's */
    hsa_handle agent;
    uint32_t agent_id;
    struct completion_line line;
    uint64_t last_watched; /* a position. HSA calls one interceptor at a time. */
    struct traced_queue *next;

    pthread_mutex_t lock;           /* of the rest. It is never held across a call of HSA's. */
    uint64_t withheld, expected_to; /* backlog.c's */
    uint64_t claim_count;
    size_t claim_capacity; /* a power of two */
    struct claim claims[]; /* the latest, as a ring */
};

/* Null if the queue is not traced. */
struct traced_queue *traced_queue_of(const struct hsa_queue *proxy);
/* Null if there is no memory. */
struct traced_queue *traced_queue_new(struct hsa_queue *proxy, hsa_handle agent);
/* From here on traced_queue_of does not find it, and the caller must free it. */
struct traced_queue *traced_queue_take(const struct hsa_queue *proxy);

/* The calling thread's, as a claim to no place. */
struct claim claim_of_this_thread(void);
/* Both need the queue's lock. A GPU that writes packets itself makes no claim. */
void traced_queue_add_claim(struct traced_queue *queue, struct claim claim);
struct claim traced_queue_find_claim(const struct traced_queue *queue, uint64_t index);
/* The same for a caller that does not hold the lock. */
struct claim traced_queue_claim_of(struct traced_queue *queue, uint64_t index);
