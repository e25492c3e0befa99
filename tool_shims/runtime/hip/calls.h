/* A HIP call from its begin to its end, whichever protocol tells of it. */
#pragma once
#include "runtime/hip/functions.h"
#include "runtime/hip/kernel_names.h"
#include "runtime/hip/results.h"

enum { HIP_MAX_DEPTH = 8 };

struct hip_frame {
    struct ctf_call call; /* `arguments` is the hip_api_data_t, or null where HIP does not fill it in */
    const void *stack;    /* a place in the call's own stack frame */
    uint32_t id;
    bool is_paused, is_recorded, outer_awaits_result;
    bool watches_result; /* this and `work` are clear in a frame that is not in use */
    int32_t earlier_result;
    struct hip_work *work;
    /* How the other tracer wants to hear of this call. */
    union {
        struct {
            hip_phase_callback *enter, *exit;
            uint64_t correlation_id;
        } phases;
        struct hip_guest_function callbacks;
    } guest;
};

/* It passes to the next thread with the `struct ctf_thread`. */
struct hip_thread {
    /* The thread that this is about. The system reuses both ids and addresses. */
    uint32_t owner_id;
    const void *owner_place;
    bool is_asking_hip; /* calls are our own */
    bool is_exit_watched;
    int32_t spare_result;
    struct hip_results results;
    /* The places in a queue that HIP has reserved and not yet given a signal. */
    struct {
        const struct hsa_queue *queue;
        uint64_t next, end;
    } reserved;
    const uint64_t *table_arguments; /* of a call that has come through the table and not yet reached its callback */
    /* These stay from one thread to the next. */
    void *storage; /* for the old protocol */
    struct hip_ledger *ledger;
    struct hip_known_name *known_names;
    struct hip_frame frames[HIP_MAX_DEPTH];
};

struct hip_thread *hip_adopt_thread(struct ctf_thread *thread);

/* Null if there is no memory, which is counted. */
static inline struct hip_thread *hip_thread_of(struct ctf_thread *thread) {
    struct hip_thread *state = thread ? thread->hip_frames : NULL;
    bool is_own = state && state->owner_id == thread->id && state->owner_place == &ctf_current_thread;
    return CTF_LIKELY(is_own) ? state : hip_adopt_thread(thread);
}

/* The innermost call that this thread is in, or null. */
static inline struct hip_frame *hip_current_call(void) {
    const struct ctf_thread *thread = ctf_current_thread;
    return thread ? thread->hip_call : NULL;
}

static inline bool hip_follows_call(uint32_t id) {
    return hip.functions[id].role || (hip.probes[id].begin.write && ctf_recording());
}

/* Null if the call is not to be followed. Else each of the next three is called once, in this order. */
struct hip_frame *hip_call_open(uint32_t id, const void *stack);
/* `first_argument` matters only to a call that destroys a stream. */
void hip_call_begin(struct hip_frame *frame, void *first_argument);
void hip_call_end(struct hip_frame *frame);
void hip_call_close(struct hip_frame *frame);

/* For the innermost call, if a longjmp has left it. */
void hip_call_abandon(struct hip_frame *frame);
