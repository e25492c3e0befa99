/* HIP's protocol up to 5.3.0: two callbacks for each function, and two for GPU work. */
#include <dlfcn.h>
#include <stdlib.h>

#include "runtime/hip.h"
#include "runtime/hip_activity.h"
#include "runtime/hip_host_callbacks.h"

enum { MAX_DEPTH = 8, OPERATION_TYPES = 3, PHASE_ENTER = 0 };

/* The start is hip_api_data_t, for which we supply the storage. It has 832 bytes in 5.2. */
struct frame {
    uint64_t correlation_id;
    uint32_t phase;
    uint8_t arguments[2032];
    struct ctf_call call;
    uint32_t id;
    bool is_recorded;
};

struct frames {
    size_t depth;
    struct frame stack[MAX_DEPTH];
};

static void *push_frame(uint32_t id) {
    if (!hip_prepare() || !ctf_recording()) return NULL;
    const struct ctf_probe *probe = &hip.probes[id];
    struct ctf_thread *thread = probe->begin.write || hip_describes_work(id) ? ctf_thread() : NULL;
    if (!thread) return NULL;
    if (!CTF_LIKELY(thread->hip_frames)) thread->hip_frames = calloc(1, sizeof(struct frames));
    struct frames *frames = thread->hip_frames;
    if (!frames || frames->depth == MAX_DEPTH) {
        ctf_lose(CTF_HIP_API, frames ? CTF_LOSS_REASON_TOO_DEEP : CTF_LOSS_REASON_NO_MEMORY, 2);
        return NULL;
    }
    struct frame *frame = &frames->stack[frames->depth++];
    frame->phase = PHASE_ENTER;
    frame->id = id;
    frame->call.probe = probe;
    frame->call.arguments = frame;
    frame->call.correlation_id = thread->hip_correlation_id = probe->begin.write ? ctf_new_id(thread) : 0;
    return frame;
}

/* Called before a call, for storage, and after it with the argument that we registered. */
static void *on_activity(uint32_t id, void *record, const void *data, void *registered) {
    (void)record, (void)data;
    return registered ? NULL : push_frame(id);
}

static void on_call(uint32_t domain, uint32_t id, void *data, void *registered) {
    (void)domain, (void)registered;
    struct frame *frame = data;
    struct ctf_thread *thread = ctf_current_thread;
    if (!thread || !thread->hip_frames) return; /* forked within the call */
    if (frame->phase == PHASE_ENTER) {
        frame->call.kernel_name = hip.work[id].has_kernel_name ? hip_launched_kernel(id, frame) : NULL;
        frame->is_recorded = frame->call.probe->begin.write && ctf_begin_call(thread, CTF_HIP_API, &frame->call);
        return;
    }
    if (frame->is_recorded) ctf_end_call(thread, CTF_HIP_API, &frame->call);
    struct frames *frames = thread->hip_frames;
    thread->hip_correlation_id = frames->depth && --frames->depth ? frame[-1].call.correlation_id : 0;
}

/* HIP announces each command on the thread that makes it. Its record will have this id and no name. */
static void on_command(uint64_t record_id) {
    struct frames *frames = ctf_current_thread ? ctf_current_thread->hip_frames : NULL;
    if (!frames || !frames->depth) {
        if (ctf_recording()) hip_activity_expect(record_id, (struct hip_submission){0});
        return;
    }
    struct frame *frame = &frames->stack[frames->depth - 1];
    const char *name = frame->call.kernel_name ? frame->call.kernel_name : hip_launched_kernel(frame->id, frame);
    hip_activity_expect(record_id, (struct hip_submission){.correlation_id = frame->call.correlation_id,
                                                           .bytes = hip_copied_bytes(frame->id, frame),
                                                           .kernel_name = name});
}

static void on_record(uint32_t operation, const struct ctf_hip_record *record, void *registered) {
    (void)operation, (void)registered;
    struct hip_submission submission;
    if (!hip_activity_take(record->correlation_id, &submission)) return;
    hip_activity_write(record, &submission);
    ctf_work_arrived(CTF_HIP_ACTIVITY, CTF_WORK_KERNEL, 1);
}

bool hip_hook_api_callbacks(void *library) {
    int (*register_call)(uint32_t, void *, void *) = dlsym(library, "hipRegisterApiCallback");
    int (*register_activity)(uint32_t, void *, void *) = dlsym(library, "hipRegisterActivityCallback");
    void (*init_records)(void *, void *, void *) = dlsym(library, "hipInitActivityCallback");
    bool (*enable_records)(unsigned, bool) = dlsym(library, "hipEnableActivityCallback");
    if (!register_call || !register_activity || !init_records || !enable_records) return false;
    for (uint32_t id = 0; id < HIP_MAX_IDS; id++) {
        if (!hip.probes[id].name) continue;
        register_call(id, on_call, NULL);
        register_activity(id, on_activity, &hip);
    }
    hip_host_callbacks_mend();
    init_records(on_command, on_record, NULL);
    for (unsigned operation = 0; operation < OPERATION_TYPES; operation++) enable_records(operation, true);
    return true;
}
