#include "runtime/traced_queue.h"

#include <stdlib.h>

#include "core/ctf.h"
#include "runtime/agents.h"

CTF_MAP(queues, struct traced_queue *);

/* A thread mostly submits to the queue that it used last, and rings for its own packet, so that needs no lock. */
static _Atomic uint64_t changes_of_queues = 1;
static _Thread_local struct {
    uint64_t as_of;
    const struct hsa_queue *proxy;
    struct traced_queue *queue;
    struct claim claim;
} latest;

CTF_AFTER_FORK(forget_latest) { changes_of_queues++; }

struct traced_queue *traced_queue_of(const struct hsa_queue *proxy) {
    uint64_t changes = changes_of_queues;
    if (CTF_LIKELY(latest.proxy == proxy && latest.as_of == changes)) return latest.queue;
    latest = (__typeof__(latest)){.as_of = changes, .proxy = proxy};
    queues_get((uintptr_t)proxy, &latest.queue);
    return latest.queue;
}

struct traced_queue *traced_queue_new(struct hsa_queue *proxy, hsa_handle agent) {
    /* Producers reserve places before there is room, so more can be claimed than the queue holds. */
    size_t capacity = 2 * (size_t)proxy->size;
    struct traced_queue *queue = calloc(1, sizeof *queue + capacity * sizeof *queue->claims);
    if (!queue) return NULL;
    queue->proxy = proxy;
    queue->agent = agent;
    queue->agent_id = (uint32_t)agent_id_of(agent);
    queue->claim_capacity = capacity;
    pthread_mutex_init(&queue->lock, NULL);
    bool is_listed = queues_put((uintptr_t)proxy, queue);
    changes_of_queues++;
    if (is_listed) return queue;
    free(queue);
    return NULL;
}

struct traced_queue *traced_queue_take(const struct hsa_queue *proxy) {
    struct traced_queue *queue = NULL;
    queues_take((uintptr_t)proxy, &queue);
    changes_of_queues++;
    return queue;
}

struct claim claim_of_this_thread(void) {
    const struct ctf_thread *thread = ctf_recording() ? ctf_thread() : NULL;
    if (!thread) return (struct claim){0};
    return (struct claim){.correlation_id = thread->hip_correlation_id, .thread_id = thread->id, .is_recorded = true};
}

void traced_queue_add_claim(struct traced_queue *queue, struct claim claim) {
    queue->claims[queue->claim_count++ & (queue->claim_capacity - 1)] = claim;
    if (latest.queue == queue) latest.claim = claim;
}

struct claim traced_queue_find_claim(const struct traced_queue *queue, uint64_t index) {
    uint64_t high = queue->claim_count;
    uint64_t low = high > queue->claim_capacity ? high - queue->claim_capacity : 0;
    /* Unless there is a backlog, it is the latest. */
    for (uint64_t at = high - 1; low < high; at = low + (high - low) / 2) {
        const struct claim *claim = &queue->claims[at & (queue->claim_capacity - 1)];
        if (index < claim->first_index) high = at;
        else if (index >= claim->end_index) low = at + 1;
        else return *claim;
    }
    return (struct claim){.is_recorded = ctf_recording()};
}

struct claim traced_queue_claim_of(struct traced_queue *queue, uint64_t index) {
    if (CTF_LIKELY(latest.queue == queue && latest.as_of == changes_of_queues && index >= latest.claim.first_index &&
                   index < latest.claim.end_index))
        return latest.claim;
    pthread_mutex_lock(&queue->lock);
    struct claim claim = traced_queue_find_claim(queue, index);
    pthread_mutex_unlock(&queue->lock);
    return claim;
}
