#include "runtime/dispatches.h"

#include <stdlib.h>

#include "core/ctf.h"
#include "runtime/kernel_symbols.h"
#include "runtime/traced_queue.h"

enum { PACKET_TYPE_MASK = 0xff, VENDOR = 0, INVALID = 1, KERNEL_DISPATCH = 2, BARRIER_BIT = 1 << 8 };
enum { EXTENDED_DISPATCH = 3, TOOLS_MARKER = 0xfe };

static bool is_vendors(const struct hsa_packet *packet, uint8_t format) {
    return (packet->header & PACKET_TYPE_MASK) == VENDOR && packet->vendor_format == format;
}

bool packet_is_written(const struct hsa_packet *packet) {
    return (__atomic_load_n(&packet->header, __ATOMIC_ACQUIRE) & PACKET_TYPE_MASK) != INVALID;
}

bool packet_is_dispatch(const struct hsa_packet *packet) {
    return (packet->header & PACKET_TYPE_MASK) == KERNEL_DISPATCH || is_vendors(packet, EXTENDED_DISPATCH);
}

/* In work-items. */
static uint32_t grid_size(const struct hsa_packet *packet, int axis) {
    if (!is_vendors(packet, EXTENDED_DISPATCH)) return packet->grid[axis];
    uint64_t counts[] = {packet->clusters.count_x, packet->clusters.count_y, packet->clusters.count_z};
    uint64_t size = counts[axis] * packet->clusters.size[axis] * packet->workgroup[axis];
    return size < UINT32_MAX ? (uint32_t)size : UINT32_MAX;
}

static struct hsa_times read_times(const struct completion *completion) {
    struct hsa_times times = {0};
    hsa.amd_profiling_get_dispatch_time(completion->agent, completion->signal, &times);
    return times;
}

static void describe(struct completion *completion, const struct traced_queue *queue, const struct hsa_packet *packet,
                     const struct claim *claim) {
    static _Atomic uint64_t dispatches;
    completion->agent = queue->agent;
    completion->read_times = read_times;
    completion->work.form = CTF_AS_KERNEL_EVENT;
    completion->work.kernel = (struct ctf_kernel_event_begin){
        .agent_id = queue->agent_id,
        .queue_id = (uint32_t)queue->proxy->id,
        .dispatch_id = ++dispatches,
        .correlation_id = claim->correlation_id,
        .queue_index = completion->position - 1,
        .thread_id = claim->thread_id,
        .grid_x = grid_size(packet, 0),
        .grid_y = grid_size(packet, 1),
        .grid_z = grid_size(packet, 2),
        .workgroup_x = packet->workgroup[0],
        .workgroup_y = packet->workgroup[1],
        .workgroup_z = packet->workgroup[2],
        .lds_bytes = packet->lds_bytes,
        .scratch_bytes = packet->scratch_bytes,
        .kernel_object = packet->kernel_object,
        .submit_time = ctf_system_time(),
    };
    kernel_symbols_describe(&completion->work.kernel, queue->agent);
}

static struct claim claim_of(struct traced_queue *queue, const struct hsa_packet *packet, uint64_t index) {
    if (!packet_is_dispatch(packet)) return (struct claim){0};
    pthread_mutex_lock(&queue->lock);
    struct claim claim = traced_queue_find_claim(queue, index);
    pthread_mutex_unlock(&queue->lock);
    return claim;
}

static void lose_kernel(const struct claim *claim) {
    if (claim->is_recorded) ctf_lose(CTF_KERNEL_EVENTS, CTF_LOSS_REASON_NO_MEMORY, CTF_EVENTS_PER_SPAN);
}

static void watch(struct traced_queue *queue, struct hsa_packet *packet, uint64_t index) {
    if (is_vendors(packet, TOOLS_MARKER)) return; /* It never reaches the GPU. */
    struct claim claim = claim_of(queue, packet, index);
    /* Any other packet's signal must not overtake one that we still have to pass on. */
    bool must_keep_order = packet->completion && queue->line.to_forward;
    bool is_milestone = index >= queue->last_watched + queue->proxy->size / MILESTONES_PER_RING;
    if (!claim.is_recorded && !must_keep_order && !is_milestone) return;
    struct completion *completion = completion_new(packet->completion);
    if (!completion) {
        lose_kernel(&claim);
        return;
    }
    completion->position = queue->last_watched = index + 1;
    completion->waits_for_earlier = packet->header & BARRIER_BIT;
    if (claim.is_recorded) describe(completion, queue, packet, &claim);
    packet->completion = completion->signal;
    completion_watch(&queue->line, completion);
}

void dispatches_intercept(const void *packets, uint64_t count, uint64_t index, void *data, hsa_packet_writer *write) {
    struct hsa_packet only;
    struct hsa_packet *copies = count > 1 ? malloc(count * sizeof only) : &only;
    if (copies) memcpy(copies, packets, count * sizeof only);
    for (uint64_t i = 0; i < count; i++) {
        if (copies) {
            watch(data, &copies[i], index + i);
        } else {
            struct claim claim = claim_of(data, (const struct hsa_packet *)packets + i, index + i);
            lose_kernel(&claim);
        }
    }
    write(copies ? copies : packets, count);
    if (copies != &only) free(copies);
}
