/* HIP's protocol from 5.3.1: one callback for calls and for GPU work. */
#include <dlfcn.h>

#include "runtime/hip.h"
#include "runtime/hip_activity.h"

enum { OPERATIONS_DOMAIN = 2, CALLS_DOMAIN = 3, ENABLED = 0, DISABLED = -1 };
enum { DISPATCH = 0, COPY = 1, BARRIER = 2 };
/* HIP 7.2 passes this in place of a record, to say that one will follow. */
static const uintptr_t ADVANCE_NOTICE = 1;
/* The correlation id that marks the work of a call made while recording was paused. */
static const uint64_t PAUSED = UINT64_MAX;

/* What follows hip_api_data_t on the caller's stack. The first two words are the tracer's to use. */
struct tail {
    uint64_t outer_correlation_id;
    uint32_t id, is_expected;
    void (*enter)(uint32_t id, void *data);
    void (*exit)(uint32_t id, void *data);
};

static struct tail *tail_of(void *data) { return (struct tail *)((uint8_t *)data + hip.data_size); }

static struct ctf_call call_of(uint32_t id, const void *data, const struct ctf_thread *thread) {
    return (struct ctf_call){.probe = &hip.probes[id],
                             .arguments = data,
                             .correlation_id = CTF_LOAD(uint64_t, data, 0),
                             .thread_id = thread->id};
}

static void leave(uint32_t id, void *data) {
    (void)id;
    struct ctf_thread *thread = ctf_current_thread;
    if (!thread) return; /* forked within the call */
    thread->hip_correlation_id = tail_of(data)->outer_correlation_id;
    thread->hip_call = NULL;
}

static void on_exit_of_call(uint32_t id, void *data) {
    struct ctf_thread *thread = ctf_current_thread;
    if (!thread) return;
    struct ctf_call call = call_of(id, data, thread);
    ctf_end_call(thread, CTF_HIP_API, &call);
    leave(id, data);
}

static void on_entry_of_call(uint32_t id, void *data) {
    struct ctf_thread *thread = ctf_current_thread;
    struct ctf_call call = call_of(id, data, thread);
    if (hip.work[id].has_kernel_name) call.kernel_name = hip_launched_kernel(id, data);
    if (call.probe->begin.write && ctf_begin_call(thread, CTF_HIP_API, &call)) tail_of(data)->exit = on_exit_of_call;
}

static int on_call(uint32_t id, void *data) {
    if (id >= HIP_MAX_IDS || !hip_prepare()) return DISABLED;
    if (!CTF_LIKELY(hip.data_size)) {
        static atomic_flag is_reported = ATOMIC_FLAG_INIT;
        if (!atomic_flag_test_and_set(&is_reported))
            ctf_notify("HIP calls are not traced, only GPU work: without headers of HIP %d.%d a callback would "
                       "corrupt the program's stack",
                       hip.release / 100, hip.release % 100);
        return DISABLED;
    }
    if (!ctf_recording()) {
        memcpy(data, &PAUSED, sizeof PAUSED);
        *tail_of(data) = (struct tail){0};
        return ENABLED;
    }
    struct ctf_thread *thread = hip.probes[id].begin.write || hip_describes_work(id) ? ctf_thread() : NULL;
    if (!thread) return DISABLED;
    *tail_of(data) = (struct tail){thread->hip_correlation_id, id, false, on_entry_of_call, leave};
    thread->hip_call = tail_of(data);
    thread->hip_correlation_id = ctf_new_id(thread);
    memcpy(data, &thread->hip_correlation_id, sizeof thread->hip_correlation_id);
    return ENABLED;
}

/* HIP asks when it makes a command, which a failed or captured call does not. It also asks about
 * dispatches at other times, so there the question means something only within a launch. */
static void on_question(uint32_t operation) {
    const struct ctf_thread *thread = ctf_current_thread;
    struct tail *call = thread ? thread->hip_call : NULL;
    if (!call || call->is_expected || !hip_describes_work(call->id)) return;
    if (operation != (hip.work[call->id].launch ? DISPATCH : COPY)) return;
    call->is_expected = true;
    uint64_t bytes = hip_copied_bytes(call->id, (uint8_t *)call - hip.data_size);
    hip_activity_expect(thread->hip_correlation_id, (struct hip_submission){.bytes = bytes});
}

static void on_record(const struct ctf_hip_record *record) {
    if (record->correlation_id == PAUSED || (!record->correlation_id && !ctf_recording())) return;
    /* A call may put a barrier ahead of its work. */
    struct hip_submission submission = {0};
    bool was_expected = record->op != BARRIER && hip_activity_take(record->correlation_id, &submission);
    submission.correlation_id = record->correlation_id;
    if (record->op == DISPATCH) submission.kernel_name = ctf_kernel_name(record->symbol);
    hip_activity_write(record, &submission);
    if (was_expected) ctf_work_arrived(CTF_HIP_ACTIVITY, CTF_WORK_KERNEL, 1);
}

static int on_event(uint32_t domain, uint32_t id, void *data) {
    if (CTF_LIKELY(domain == CALLS_DOMAIN)) return on_call(id, data);
    if (domain != OPERATIONS_DOMAIN) return DISABLED;
    if (!data) on_question(id);
    else if ((uintptr_t)data != ADVANCE_NOTICE) on_record(data);
    return ENABLED;
}

bool hip_hook_tracer_callback(void *library) {
    void (*register_callback)(int (*)(uint32_t, uint32_t, void *)) = dlsym(library, "hipRegisterTracerCallback");
    if (register_callback) register_callback(on_event);
    return register_callback;
}
