#include "runtime/copies.h"

#include "core/ctf.h"
#include "runtime/agents.h"
#include "runtime/completions.h"

enum { HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE };

static struct completion_line line;

/* By the program's signal. The runtime would not give it a copy's times, as that signal never went with one. */
CTF_MAP(latest_times, struct hsa_times);

static void read_times(struct completion *completion) {
    hsa.amd_profiling_get_async_copy_time(completion->signal, &completion->times);
    latest_times_put(completion->original, completion->times);
}

static hsa_status get_times(hsa_handle signal, struct hsa_times *times) {
    return times && latest_times_get(signal, times) ? HSA_OK : hsa.amd_profiling_get_async_copy_time(signal, times);
}

static void record(struct completion *completion) {
    ctf_record_hsa_operation(&completion->copy, completion->times.start, completion->times.end);
}

/* Swaps `signal` for ours, or returns null if this copy is not traced. */
static struct completion *prepare(hsa_handle *signal, int32_t source, int32_t destination, uint64_t bytes) {
    latest_times_take(*signal, NULL);
    /* The runtime never completes a copy of nothing. */
    const struct ctf_thread *thread = *signal && bytes && ctf_recording() ? ctf_thread() : NULL;
    struct completion *completion = thread ? completion_new(*signal) : NULL;
    if (!completion) return NULL;
    completion->read_times = read_times;
    completion->record = record;
    completion->copy = (struct ctf_hsa_op_begin){.correlation_id = thread->hip_correlation_id,
                                                 .kind = ctf_copy_kind(source != AGENT_HOST, destination != AGENT_HOST),
                                                 .bytes = bytes,
                                                 .src_agent_id = source,
                                                 .dst_agent_id = destination};
    *signal = completion->signal;
    return completion;
}

static hsa_status submitted(struct completion *completion, hsa_status status) {
    if (completion && status == HSA_OK) completion_watch(&line, completion);
    else if (completion) completion_discard(completion);
    return status;
}

static hsa_status copy(void *to, hsa_handle to_agent, const void *from, hsa_handle from_agent, size_t bytes,
                       uint32_t wait_count, const void *waits, hsa_handle signal) {
    struct completion *completion = prepare(&signal, agent_id_of(from_agent), agent_id_of(to_agent), bytes);
    return submitted(completion,
                     hsa.amd_memory_async_copy(to, to_agent, from, from_agent, bytes, wait_count, waits, signal));
}

static hsa_status copy_on_engine(void *to, hsa_handle to_agent, const void *from, hsa_handle from_agent, size_t bytes,
                                 uint32_t wait_count, const void *waits, hsa_handle signal, uint32_t engine,
                                 bool force) {
    struct completion *completion = prepare(&signal, agent_id_of(from_agent), agent_id_of(to_agent), bytes);
    return submitted(completion, hsa.amd_memory_async_copy_on_engine(to, to_agent, from, from_agent, bytes, wait_count,
                                                                     waits, signal, engine, force));
}

static hsa_status copy_rectangle(const void *to, const void *to_offset, const void *from, const void *from_offset,
                                 const uint32_t *range, hsa_handle agent, uint32_t direction, uint32_t wait_count,
                                 const void *waits, hsa_handle signal) {
    int32_t gpu = agent_id_of(agent);
    struct completion *completion =
        prepare(&signal, direction == DEVICE_TO_HOST || direction == DEVICE_TO_DEVICE ? gpu : AGENT_HOST,
                direction == HOST_TO_DEVICE || direction == DEVICE_TO_DEVICE ? gpu : AGENT_HOST,
                range ? (uint64_t)range[0] * range[1] * range[2] : 0);
    return submitted(completion, hsa.amd_memory_async_copy_rect(to, to_offset, from, from_offset, range, agent,
                                                                direction, wait_count, waits, signal));
}

static hsa_status keep_profiling(bool enable) {
    (void)enable;
    return hsa.amd_profiling_async_copy_enable(true);
}

void copies_attach(void) {
    if (!completions_start()) return;
    hsa.amd_profiling_async_copy_enable(true);
    HSA_HOOK(amd_profiling_async_copy_enable, keep_profiling);
    HSA_HOOK(amd_profiling_get_async_copy_time, get_times);
    HSA_HOOK(amd_memory_async_copy, copy);
    HSA_HOOK(amd_memory_async_copy_on_engine, copy_on_engine);
    HSA_HOOK(amd_memory_async_copy_rect, copy_rectangle);
}
