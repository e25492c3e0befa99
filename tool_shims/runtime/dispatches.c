#include "runtime/dispatches.h"

#include <stdlib.h>

#include "core/ctf.h"
#include "runtime/kernel_symbols.h"
#include "runtime/pacing.h"

enum { PACKET_TYPE_MASK = 0xff, KERNEL_DISPATCH = 2, BARRIER_BIT = 1 << 8 };

void dispatches_claim(struct traced_queue *queue, uint64_t first_index, uint64_t count) {
    const struct ctf_thread *thread = ctf_thread();
    for (uint64_t index = first_index; thread && index < first_index + count; index++) {
        struct packet_owner *owner = &queue->owners[index & (queue->owner_count - 1)];
        owner->correlation_id = thread->hip_correlation_id;
        owner->thread_id = thread->id;
        atomic_store_explicit(&owner->index_plus_one, index + 1, memory_order_release);
    }
}

static void read_times(struct completion *completion) {
    hsa.amd_profiling_get_dispatch_time(completion->agent, completion->signal, &completion->times);
}

static void record(struct completion *completion) {
    ctf_record_kernel(&completion->kernel, completion->times.start, completion->times.end);
}

static void describe(struct completion *completion, struct traced_queue *queue, const struct hsa_packet *packet,
                     uint64_t index) {
    static _Atomic uint64_t dispatches;
    const struct packet_owner *owner = &queue->owners[index & (queue->owner_count - 1)];
    if (owner->index_plus_one != index + 1) dispatches_claim(queue, index, 1);
    completion->agent = queue->agent;
    completion->read_times = read_times;
    completion->record = record;
    completion->kernel = (struct ctf_kernel_event_begin){
        .agent_id = queue->agent_id,
        .queue_id = queue->id,
        .dispatch_id = ++dispatches,
        .correlation_id = owner->correlation_id,
        .queue_index = index,
        .thread_id = owner->thread_id,
        .grid_x = packet->grid[0],
        .grid_y = packet->grid[1],
        .grid_z = packet->grid[2],
        .workgroup_x = packet->workgroup[0],
        .workgroup_y = packet->workgroup[1],
        .workgroup_z = packet->workgroup[2],
        .lds_bytes = packet->lds_bytes,
        .scratch_bytes = packet->scratch_bytes,
        .kernel_object = packet->kernel_object,
        .submit_time = ctf_system_time(),
    };
    kernel_symbols_describe(&completion->kernel, queue->agent);
}

static void watch(struct traced_queue *queue, struct hsa_packet *packet, uint64_t index) {
    bool is_traced = (packet->header & PACKET_TYPE_MASK) == KERNEL_DISPATCH && ctf_recording();
    /* Any other packet's signal must not overtake one that we still have to pass on. */
    bool must_keep_order = packet->completion && queue->line.to_forward;
    queue->submitted++;
    if (!is_traced && !must_keep_order && !pacing_is_milestone(queue)) return;
    struct completion *completion = completion_new(packet->completion);
    if (!completion) return;
    completion->position = queue->last_watched = queue->submitted;
    completion->waits_for_earlier = packet->header & BARRIER_BIT;
    if (is_traced) describe(completion, queue, packet, index);
    packet->completion = completion->signal;
    completion_watch(&queue->line, completion);
}

void dispatches_intercept(const void *packets, uint64_t count, uint64_t index, void *data, hsa_packet_writer *write) {
    struct traced_queue *queue = data;
    pacing_wait_for_room(queue, count);
    queue->passed = index + count;
    struct hsa_packet only;
    struct hsa_packet *copies = count > 1 ? malloc(count * sizeof only) : &only;
    if (!copies) {
        ctf_lose(CTF_KERNEL_EVENTS, CTF_LOSS_REASON_NO_MEMORY, 2 * count);
        write(packets, count);
        return;
    }
    memcpy(copies, packets, count * sizeof only);
    for (uint64_t i = 0; i < count; i++) watch(queue, &copies[i], index + i);
    write(copies, count);
    if (copies != &only) free(copies);
}
