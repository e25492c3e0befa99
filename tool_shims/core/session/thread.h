/* Events that a thread records as they happen: straight into its own stream, with no lock or allocation. */
#pragma once
#include "core/base/clock.h"
#include "core/store/calls.h"
#include "core/store/stream.h"

/* When its thread ends, this passes with its files to the next new thread. */
struct ctf_thread {
    struct ctf_clock clock;
    uint64_t next_id, id_limit;
    uint64_t hip_correlation_id; /* of the HIP call that it is in, or 0 */
    uint32_t id;
    volatile bool is_writing;
    void *hip_call, *hip_frames; /* the HIP front end's; the frames pass to the next thread */
    struct ctf_stream streams[CTF_STREAM_TYPES];
    struct ctf_thread *next, *next_idle;
};

extern _Thread_local struct ctf_thread *ctf_current_thread __attribute__((tls_model("initial-exec")));

struct ctf_thread *ctf_adopt_thread(void);
void ctf_take_more_ids(struct ctf_thread *thread);
void ctf_lose(enum ctf_stream_type type, enum ctf_loss_reason reason, uint64_t events);

/* Null if there is no memory, which counts as one lost call. */
static inline struct ctf_thread *ctf_thread(void) {
    return CTF_LIKELY(ctf_current_thread) ? ctf_current_thread : ctf_adopt_thread();
}

/* Unique among all processes of the run. */
static inline uint64_t ctf_new_id(struct ctf_thread *thread) {
    if (!CTF_LIKELY(thread->next_id < thread->id_limit)) ctf_take_more_ids(thread);
    return thread->next_id++;
}

/* Brackets one event. A call from a signal handler must not write into the middle of another. */
static inline bool ctf_start_writing(struct ctf_thread *thread) {
    if (!CTF_LIKELY(!thread->is_writing)) {
        ctf_lose(CTF_HIP_API, CTF_LOSS_REASON_TOO_DEEP, 1);
        return false;
    }
    thread->is_writing = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void ctf_stop_writing(struct ctf_thread *thread) {
    atomic_signal_fence(memory_order_seq_cst);
    thread->is_writing = false;
}

static inline bool ctf_write_now(struct ctf_thread *thread, enum ctf_stream_type type,
                                 const struct ctf_call_event *event, const struct ctf_call *call) {
    if (!ctf_start_writing(thread)) return false;
    bool written = event->write(&thread->streams[type].writer, ctf_clock_read(&thread->clock), call);
    ctf_stop_writing(thread);
    return written;
}

/* Counts the end of a span whose begin was lost. It must not be written. */
void ctf_lose_end(const struct ctf_thread *thread, enum ctf_stream_type type);

/* Call ctf_end_call only if this returns true. */
static inline bool ctf_begin_call(struct ctf_thread *thread, enum ctf_stream_type type, struct ctf_call *call) {
    call->thread_id = thread->id;
    if (CTF_LIKELY(ctf_write_now(thread, type, &call->probe->begin, call))) return true;
    ctf_lose_end(thread, type);
    return false;
}

static inline void ctf_end_call(struct ctf_thread *thread, enum ctf_stream_type type, const struct ctf_call *call) {
    ctf_write_now(thread, type, &call->probe->end, call);
}
