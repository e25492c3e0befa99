#include "runtime/hip/signals.h"

#include "runtime/agents.h"
#include "runtime/backlog.h"
#include "runtime/hip/signal_uses.h"
#include "runtime/kernel_symbols.h"
#include "runtime/packets.h"

enum { SPARE_SIGNALS = 8 };

CTF_MAP(agents_of_queues, hsa_handle);

static struct hsa_functions next;
/* It must not be destroyed while it is being read. */
static _Atomic hsa_handle polled_signal;
static const uint64_t POLL_PATIENCE = CTF_SECOND;

CTF_AFTER_FORK(forget_poll) { polled_signal = 0; }

/* ---- parts ---- */

void hip_part_read(struct hip_part *part) {
    if (part->type != HIP_PART_UNREAD) return;
    /* The GPU clears the header of a packet that it has taken, and leaves the rest. A barrier has no workgroup. */
    const struct hsa_packet *packet = packet_at(part->queue, part->index);
    bool is_kernel = packet->workgroup[0] && packet->completion == part->signal &&
                     agents_of_queues_get((uintptr_t)part->queue, &part->agent);
    part->type = is_kernel ? HIP_PART_KERNEL : HIP_PART_OTHER;
    part->kernel_object = is_kernel ? packet->kernel_object : 0;
}

const char *hip_part_kernel_name(const struct hip_part *part) {
    struct ctf_kernel_event_begin kernel = {.kernel_object = part->kernel_object};
    kernel_symbols_describe(&kernel, part->agent);
    return kernel.kernel_name;
}

static bool is_for(const struct hip_signal_use *use, const struct hip_work *work, const struct hip_part *part) {
    return use && use->work_id == work->id && use->part == part - work->parts;
}

static bool read_times(struct hip_part *part, struct hsa_times *times) {
    if (hsa.signal_load_relaxed(part->signal) > 0) return false;
    atomic_thread_fence(memory_order_acquire);
    hip_part_read(part);
    if (part->type == HIP_PART_KERNEL)
        return hsa.amd_profiling_get_dispatch_time(part->agent, part->signal, times) == HSA_OK;
    return part->type != HIP_PART_TRANSFER || hsa.amd_profiling_get_async_copy_time(part->signal, times) == HSA_OK;
}

bool hip_part_poll(const struct hip_work *work, struct hip_part *part) {
    if (part->is_timed) return true;
    const struct hip_signal_use *use = hip_signal_use(part->signal);
    struct hsa_times times = {0};
    polled_signal = part->signal;
    /* Asked again, in case HIP has used the signal for other work meanwhile. */
    bool has_finished = is_for(use, work, part) && read_times(part, &times) && is_for(use, work, part);
    atomic_store_explicit(&polled_signal, 0, memory_order_release);
    if (has_finished) hip_work_set_times(work, part, times);
    return has_finished;
}

static void add_part(struct hip_work *work, struct hip_part part) {
    hip_ledger_lock(work->ledger);
    struct hip_part *added = hip_work_add_part(work);
    if (added) {
        *added = part;
        hip_signal_use_for(work, added);
    }
    hip_ledger_unlock(work->ledger);
}

/* ---- queues ---- */

/* Reads the packets of unreported work that lie before `end`, going back as far as `start`. */
static void read_packets_in(struct hip_ledger *ledger, const struct hsa_queue *queue, uint64_t start, uint64_t end) {
    hip_ledger_lock(ledger);
    struct hip_work *work = NULL;
    TAILQ_FOREACH_REVERSE(work, &ledger->unfinished, hip_work_list, link) {
        for (struct hip_part *part = work->parts; part < work->parts + work->part_count; part++)
            if (part->queue == queue && part->type == HIP_PART_UNREAD && part->state != HIP_PART_DONE &&
                part->index < end)
                hip_part_read(part);
        if (work->part_count && work->parts[0].queue == queue && work->parts[work->part_count - 1].index < start) break;
    }
    hip_ledger_unlock(ledger);
}

static void read_packets(const struct hsa_queue *queue, uint64_t start, uint64_t end) {
    for (struct hip_ledger *ledger = hip_ledgers; ledger; ledger = ledger->next)
        if (ledger->has_unfinished) read_packets_in(ledger, queue, start, end);
}

static uint64_t reserve(const struct hsa_queue *queue, uint64_t count) {
    uint64_t first = next.queue_add_write_index_screlease(queue, count);
    uint64_t end = first + count;
    /* At each quarter of the ring, read what will soon be overwritten. The newest may not have been written yet. */
    uint64_t quarter = queue->size / 4;
    if (!CTF_LIKELY((first ^ end) < quarter) && end > quarter)
        read_packets(queue, end > queue->size ? end - queue->size : 0, count > quarter ? first : end - quarter);
    if (hip_current_call()) {
        struct hip_thread *state = ctf_current_thread->hip_frames;
        state->reserved = (__typeof__(state->reserved)){queue, first, end};
    }
    return first;
}

static hsa_status create_queue(hsa_handle agent, uint32_t size, uint32_t type, hsa_error_handler *on_error, void *data,
                               uint32_t scratch_bytes, uint32_t lds_bytes, struct hsa_queue **queue) {
    hsa_status status = next.queue_create(agent, size, type, on_error, data, scratch_bytes, lds_bytes, queue);
    if (status == HSA_OK) agents_of_queues_put((uintptr_t)*queue, agent);
    return status;
}

static hsa_status create_queues(hsa_handle agent, struct hsa_queue_request *requests, uint32_t count) {
    hsa_status status = next.amd_queue_create(agent, requests, count);
    for (uint32_t i = 0; status == HSA_OK && i < count && requests->version == HSA_QUEUE_REQUEST_VERSION; i++)
        if (requests[i].engine == HSA_COMPUTE_ENGINE) agents_of_queues_put((uintptr_t)requests[i].queue, agent);
    return status;
}

static hsa_status destroy_queue(struct hsa_queue *queue) {
    if (queue) read_packets(queue, 0, UINT64_MAX);
    return next.queue_destroy(queue);
}

static uint64_t load_lagging_read_index(const struct hsa_queue *queue) {
    uint64_t read = next.queue_load_read_index_relaxed(queue);
    const struct hip_thread *state = hip_current_call() ? ctf_current_thread->hip_frames : NULL;
    if (!state || state->reserved.queue != queue || state->reserved.next == state->reserved.end) return read;
    /* With one more than this waiting, HIP would wait for the whole queue. */
    uint64_t most = queue->size - 2;
    uint64_t waiting = state->reserved.next - read;
    if (waiting >= most) return read;
    waiting = state->reserved.next - backlog_gpu_read_index(queue, read) + SPARE_SIGNALS;
    return state->reserved.next - (waiting < most ? waiting : most);
}

/* ---- signals ---- */

static void arm(hsa_handle signal, int64_t value) {
    const struct hip_frame *frame = hip_current_call();
    struct hip_thread *state = frame ? ctf_current_thread->hip_frames : NULL;
    bool is_for_packet = state && value > 0 && state->reserved.next < state->reserved.end;
    uint64_t index = is_for_packet ? state->reserved.next++ : 0;
    /* In this order, or the old value could be taken for the end of the new work. */
    hip_signal_forget(signal);
    next.signal_silent_store_relaxed(signal, value);
    if (is_for_packet && frame->work)
        add_part(frame->work, (struct hip_part){.signal = signal, .queue = state->reserved.queue, .index = index});
}

static hsa_status destroy_signal(hsa_handle signal) {
    hip_signal_forget(signal);
    atomic_thread_fence(memory_order_seq_cst);
    if (signal && polled_signal == signal)
        for (uint64_t deadline = ctf_system_time() + POLL_PATIENCE;
             polled_signal == signal && ctf_system_time() < deadline;)
            ctf_sleep(CTF_MICROSECOND);
    return next.signal_destroy(signal);
}

/* Converting ticks twice can give two answers, and a record is matched with its part by its time. */
static hsa_status share_times(hsa_status status, hsa_handle signal, struct hsa_times *times) {
    const struct hip_signal_use *use = status == HSA_OK ? hip_signal_use(signal) : NULL;
    uint64_t id = use ? use->work_id : 0;
    struct hip_work *work = id ? hip_ledger_recall(use->work, id) : NULL;
    if (!work) return status;
    uint32_t index = use->part;
    struct hip_part *part =
        index < work->part_count && work->parts[index].signal == signal ? &work->parts[index] : NULL;
    if (part && !part->is_timed) hip_work_set_times(work, part, *times);
    else if (part && part->type != HIP_PART_OTHER) *times = part->times;
    hip_ledger_unlock(work->ledger);
    return status;
}

static hsa_status get_dispatch_time(hsa_handle agent, hsa_handle signal, struct hsa_times *times) {
    return share_times(next.amd_profiling_get_dispatch_time(agent, signal, times), signal, times);
}

static hsa_status get_copy_time(hsa_handle signal, struct hsa_times *times) {
    return share_times(next.amd_profiling_get_async_copy_time(signal, times), signal, times);
}

/* ---- transfers ---- */

static void add_transfer(hsa_handle signal, hsa_handle gpu, enum ctf_operation_kind direction, uint64_t bytes) {
    const struct hip_frame *frame = hip_current_call();
    if (!frame || !frame->work) return;
    add_part(frame->work,
             (struct hip_part){
                 .signal = signal, .agent = gpu, .bytes = bytes, .type = HIP_PART_TRANSFER, .direction = direction});
}

static void add_linear_transfer(hsa_handle signal, hsa_handle to, hsa_handle from, uint64_t bytes) {
    bool from_gpu = agent_id_of(from) != AGENT_HOST;
    add_transfer(signal, from_gpu ? from : to, ctf_copy_kind(from_gpu, agent_id_of(to) != AGENT_HOST), bytes);
}

static hsa_status copy(void *to, hsa_handle to_agent, const void *from, hsa_handle from_agent, size_t bytes,
                       uint32_t wait_count, const void *waits, hsa_handle signal) {
    add_linear_transfer(signal, to_agent, from_agent, bytes);
    return next.amd_memory_async_copy(to, to_agent, from, from_agent, bytes, wait_count, waits, signal);
}

static hsa_status copy_on_engine(void *to, hsa_handle to_agent, const void *from, hsa_handle from_agent, size_t bytes,
                                 uint32_t wait_count, const void *waits, hsa_handle signal, uint32_t engine,
                                 bool forces_engine) {
    add_linear_transfer(signal, to_agent, from_agent, bytes);
    return next.amd_memory_async_copy_on_engine(to, to_agent, from, from_agent, bytes, wait_count, waits, signal,
                                                engine, forces_engine);
}

static hsa_status copy_rectangle(const void *to, const void *to_offset, const void *from, const void *from_offset,
                                 const uint32_t *range, hsa_handle agent, uint32_t direction, uint32_t wait_count,
                                 const void *waits, hsa_handle signal) {
    /* The directions are host to host, host to device, device to host and device to device. */
    if (range)
        add_transfer(signal, agent, ctf_copy_kind(direction & 2, direction & 1),
                     (uint64_t)range[0] * range[1] * range[2]);
    return next.amd_memory_async_copy_rect(to, to_offset, from, from_offset, range, agent, direction, wait_count, waits,
                                           signal);
}

void hip_signals_attach(void) { /* NOLINT(readability-function-cognitive-complexity): a list */
    HSA_CHAIN(next, queue_create, create_queue);
    HSA_CHAIN(next, amd_queue_create, create_queues);
    HSA_CHAIN(next, queue_destroy, destroy_queue);
    HSA_CHAIN(next, queue_add_write_index_screlease, reserve);
    HSA_CHAIN(next, signal_silent_store_relaxed, arm);
    HSA_CHAIN(next, signal_destroy, destroy_signal);
    HSA_CHAIN(next, amd_profiling_get_dispatch_time, get_dispatch_time);
    HSA_CHAIN(next, amd_profiling_get_async_copy_time, get_copy_time);
    HSA_CHAIN(next, amd_memory_async_copy, copy);
    HSA_CHAIN(next, amd_memory_async_copy_on_engine, copy_on_engine);
    HSA_CHAIN(next, amd_memory_async_copy_rect, copy_rectangle);
}

void hip_signals_deepen_queues(void) { HSA_CHAIN(next, queue_load_read_index_relaxed, load_lagging_read_index); }
