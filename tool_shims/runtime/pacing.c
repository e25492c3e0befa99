#include "runtime/pacing.h"

#include "core/ctf.h"

/* For another thread to write a packet whose place it has claimed. */
static const uint64_t PATIENCE = 2 * CTF_SECOND;

void pacing_wait_for_room(struct traced_queue *queue, uint64_t count) {
    uint64_t usable = queue->size - queue->size / 16 - 2;
    if (queue->submitted + count <= queue->line.reached + usable) return;
    queue->is_full = true;
    completions_wait_for(&queue->line, queue->submitted + count - usable);
    queue->is_full = false;
}

bool pacing_is_milestone(const struct traced_queue *queue) {
    return queue->submitted - queue->last_watched > queue->size / 32;
}

void pacing_wait_at_ring_end(const struct traced_queue *queue, uint64_t first_index, uint64_t count) {
    uint64_t ring_start = (first_index + count - 1) & ~(queue->size - 1);
    uint64_t needed = ring_start < first_index ? ring_start : first_index;
    uint64_t deadline = 0;
    for (uint64_t oldest; (oldest = queue->passed) < needed; ctf_sleep(20 * CTF_MICROSECOND)) {
        /* A thread may ring once for several of its own packets. */
        const struct packet_owner *owner = &queue->owners[oldest & (queue->owner_count - 1)];
        if (!ctf_current_thread || (owner->index_plus_one == oldest + 1 && owner->thread_id == ctf_current_thread->id))
            return;
        if (!deadline || queue->is_full) deadline = ctf_system_time() + PATIENCE;
        if (ctf_system_time() > deadline) return;
    }
}
