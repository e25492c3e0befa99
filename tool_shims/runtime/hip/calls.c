#include "runtime/hip/calls.h"

#include <stdlib.h>

#include "runtime/hip/teardown.h"
#include "runtime/hip/work.h"

/* HIP's results are small numbers. */
static const int32_t NO_RESULT_YET = 0x7fffc7f0;

struct hip_thread *hip_adopt_thread(struct ctf_thread *thread) {
    if (!thread) return NULL;
    if (!thread->hip_frames) thread->hip_frames = calloc(1, sizeof(struct hip_thread));
    struct hip_thread *state = thread->hip_frames;
    if (!state) {
        ctf_lose(CTF_HIP_API, CTF_LOSS_REASON_NO_MEMORY, 2);
        return NULL;
    }
    *state = (struct hip_thread){.owner_id = thread->id,
                                 .owner_place = &ctf_current_thread,
                                 .storage = state->storage,
                                 .ledger = state->ledger,
                                 .known_names = state->known_names};
    state->results = hip_results_of_thread(&state->spare_result);
    return state;
}

/* The fences are for a call that a signal handler makes meanwhile. */
static inline void watch_result(const struct hip_thread *state, struct hip_frame *frame) {
    frame->earlier_result = *state->results.last_result;
    frame->watches_result = true;
    atomic_signal_fence(memory_order_seq_cst);
    *state->results.last_result = NO_RESULT_YET;
}

static inline int32_t take_result(const struct hip_thread *state, struct hip_frame *frame) {
    frame->watches_result = false;
    atomic_signal_fence(memory_order_seq_cst);
    int32_t result = *state->results.last_result;
    if (CTF_LIKELY(result != NO_RESULT_YET)) return result;
    *state->results.last_result = frame->earlier_result;
    return HIP_UNKNOWN_RESULT;
}

static inline void let_go_of_work(struct hip_frame *frame) {
    struct hip_work *work = frame->work;
    frame->work = NULL;
    if (work) hip_work_submitted(work);
}

/* A longjmp can leave calls that never end. Those lie no higher in the stack than a new one. */
static bool make_room(struct ctf_thread *thread, const struct hip_thread *state, const void *stack) {
    for (struct hip_frame *outer; (outer = thread->hip_call) && (uintptr_t)outer->stack <= (uintptr_t)stack;)
        hip_call_abandon(outer);
    if (thread->hip_call != &state->frames[HIP_MAX_DEPTH - 1]) return true;
    ctf_lose(CTF_HIP_API, CTF_LOSS_REASON_TOO_DEEP, 2);
    return false;
}

struct hip_frame *hip_call_open(uint32_t id, const void *stack) {
    struct ctf_thread *thread = ctf_thread();
    struct hip_thread *state = hip_thread_of(thread);
    if (!CTF_LIKELY(state && !state->is_asking_hip)) return NULL;
    struct hip_frame *outer = thread->hip_call;
    bool outer_awaits_result = false;
    if (!CTF_LIKELY(!outer)) {
        outer_awaits_result = outer->watches_result && take_result(state, outer) == HIP_UNKNOWN_RESULT;
        if (outer == &state->frames[HIP_MAX_DEPTH - 1]) {
            if (!make_room(thread, state, stack)) return NULL;
            outer = thread->hip_call;
            outer_awaits_result = false;
        }
    }
    struct hip_frame *frame = thread->hip_call = outer ? outer + 1 : state->frames;
    atomic_signal_fence(memory_order_seq_cst);
    frame->is_paused = !ctf_recording();
    frame->call = (struct ctf_call){.probe = &hip.probes[id],
                                    .correlation_id = frame->is_paused ? 0 : ctf_new_id(thread),
                                    .result = HIP_UNKNOWN_RESULT};
    frame->stack = stack;
    frame->id = id;
    frame->is_recorded = false;
    frame->outer_awaits_result = outer_awaits_result;
    return frame;
}

/* Returns whether the result is still to be found. */
static bool play_role(struct hip_thread *state, struct hip_frame *frame, void *first_argument) {
    switch (hip.functions[frame->id].role) {
    case HIP_READS_LAST_ERROR: frame->call.result = *state->results.last_error; return false;
    case HIP_READS_LAST_RESULT: frame->call.result = *state->results.last_result; return false;
    case HIP_DESTROYS_STREAM: hip_teardown_stream(state, first_argument); return true;
    case HIP_DESTROYS_OTHERS: hip_teardown_others(); return true;
    default: return true;
    }
}

void hip_call_begin(struct hip_frame *frame, void *first_argument) {
    struct ctf_thread *thread = ctf_current_thread;
    struct hip_thread *state = thread->hip_frames;
    const struct hip_function *function = &hip.functions[frame->id];
    thread->hip_correlation_id = frame->call.correlation_id;
    if (CTF_LIKELY(!frame->is_paused && frame->call.probe->begin.write)) {
        if (function->has_kernel_name) frame->call.kernel_name = hip_launched_kernel(frame->id, frame->call.arguments);
        frame->is_recorded = ctf_begin_call(thread, CTF_HIP_API, &frame->call);
    }
    if ((!function->role || play_role(state, frame, first_argument)) && frame->is_recorded) watch_result(state, frame);
}

void hip_call_end(struct hip_frame *frame) {
    struct ctf_thread *thread = ctf_current_thread;
    int32_t result = frame->watches_result ? take_result(thread->hip_frames, frame) : HIP_UNKNOWN_RESULT;
    let_go_of_work(frame);
    if (!frame->is_recorded) return;
    if (frame->call.result == HIP_UNKNOWN_RESULT) frame->call.result = result;
    frame->call.succeeded = frame->call.result == 0;
    frame->call.failed = frame->call.result > 0;
    ctf_end_call(thread, CTF_HIP_API, &frame->call);
}

void hip_call_close(struct hip_frame *frame) {
    struct ctf_thread *thread = ctf_current_thread;
    struct hip_thread *state = thread->hip_frames;
    struct hip_frame *outer = frame == state->frames ? NULL : frame - 1;
    bool outer_awaits_result = frame->outer_awaits_result;
    atomic_signal_fence(memory_order_seq_cst);
    thread->hip_call = outer;
    thread->hip_correlation_id = outer ? outer->call.correlation_id : 0;
    if (outer && outer_awaits_result) watch_result(state, outer);
}

void hip_call_abandon(struct hip_frame *frame) {
    if (frame->watches_result) take_result(ctf_current_thread->hip_frames, frame);
    let_go_of_work(frame);
    hip_call_close(frame);
}
