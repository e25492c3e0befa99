/* HIP's protocol up to 5.3.0: two callbacks for each function, and two for GPU work. */
#include <stdlib.h>

#include "runtime/hip/handlers.h"
#include "runtime/hip/index.h"
#include "runtime/hip/protocols.h"
#include "runtime/hip/signals.h"
#include "runtime/hip/work.h"

enum { PHASE_ENTER = 0 };

/* hip_api_data_t, for which the tracer supplies the storage. It has 832 bytes in 5.2. */
struct call_data {
    uint64_t correlation_id;
    uint32_t phase;
    uint8_t arguments[2036];
};

/* By the id that HIP will put in its record: our correlation id, and who wants the record. */
HIP_INDEX(commands);
static const uint64_t IS_OURS = UINT64_C(1) << 63, IS_GUESTS = UINT64_C(1) << 62;

static int (*register_call)(uint32_t id, hip_call_callback *callback, void *argument);
static int (*register_activity)(uint32_t id, hip_activity_callback *callback, void *argument);
static void (*init_records)(hip_command_callback *on_command, hip_record_callback *on_record, void *argument);
static bool (*enable_records)(unsigned operation, bool is_enabled);

static struct call_data *storage_for(struct hip_frame *frame) {
    if (!CTF_LIKELY(frame->storage) && !(frame->storage = calloc(1, sizeof(struct call_data)))) return NULL;
    struct call_data *data = frame->storage;
    data->phase = PHASE_ENTER;
    return data;
}

/* Called before a call, for storage. Every call is followed, since any may need signals.h's deeper queue. */
static void *open_call(uint32_t id) {
    struct hip_frame *frame = hip_prepare() ? hip_call_open(id, __builtin_frame_address(0)) : NULL;
    if (!frame) return NULL;
    struct hip_guest_function *guest = &frame->guest.callbacks;
    guest->on_activity = hip_guest->functions[id].on_activity;
    void *data = NULL;
    if (!CTF_LIKELY(!guest->on_activity)) {
        *guest = hip_guest->functions[id];
        data = guest->on_activity ? guest->on_activity(id, NULL, NULL, NULL) : NULL;
    }
    if (!data) {
        *guest = (struct hip_guest_function){0};
        data = storage_for(frame);
    }
    frame->call.arguments = data;
    if (data) return data;
    ctf_lose(CTF_HIP_API, CTF_LOSS_REASON_NO_MEMORY, CTF_EVENTS_PER_SPAN);
    hip_call_close(frame);
    return NULL;
}

/* After a call, it gets the argument that we registered. */
static void *on_activity(uint32_t id, void *record, const void *data, void *registered) {
    (void)record, (void)data;
    return registered ? NULL : open_call(id);
}

static void on_call(uint32_t domain, uint32_t id, const void *data, void *registered) {
    (void)registered;
    struct hip_frame *frame = hip_current_call();
    if (!frame) return; /* forked within the call */
    const struct hip_guest_function *guest = &frame->guest.callbacks;
    if (((const struct call_data *)data)->phase == PHASE_ENTER) {
        if (guest->on_call) guest->on_call(domain, id, data, guest->call_argument);
        hip_call_begin(frame, NULL);
        return;
    }
    hip_call_end(frame);
    if (guest->on_call) guest->on_call(domain, id, data, guest->call_argument);
    if (guest->on_activity) guest->on_activity(id, NULL, NULL, guest->activity_argument);
    hip_call_close(frame);
}

/* HIP announces each command on the thread that makes it. Its record will have this id and no name. */
static void on_command(uint64_t record_id) {
    struct hip_frame *frame = hip_current_call();
    hip_command_callback *guest = hip_guest->operations ? hip_guest->on_command : NULL;
    bool is_ours = frame ? !frame->is_paused : ctf_recording();
    if (guest) guest(record_id);
    if (!is_ours && !guest) return;
    uint64_t command = (frame ? frame->call.correlation_id : 0) | (is_ours ? IS_OURS : 0) | (guest ? IS_GUESTS : 0);
    if (!hip_index_put(&commands, record_id, command))
        ctf_lose(CTF_HIP_ACTIVITY, CTF_LOSS_REASON_NO_MEMORY, CTF_EVENTS_PER_SPAN);
    else if (is_ours && frame && hip_makes_work(frame->id)) {
        if (!frame->call.kernel_name) frame->call.kernel_name = hip_launched_kernel(frame->id, frame->call.arguments);
        hip_work_announce(frame, true);
    }
}

static void on_record(uint32_t operation, void *record, void *registered) {
    (void)registered;
    uint64_t record_id = ((const struct ctf_hip_record *)record)->correlation_id;
    uint64_t command = 0;
    if (!hip_index_get(&commands, record_id, &command)) return;
    hip_index_remove(&commands, record_id);
    if (command & IS_OURS) hip_work_report(record, command & ~(IS_OURS | IS_GUESTS), NULL);
    /* Last, because roctracer writes its own id into the record. */
    hip_record_callback *guest = hip_guest->on_record;
    if (command & IS_GUESTS && guest && hip_guest->operations & 1U << operation)
        guest(operation, record, hip_guest->record_argument);
}

static void take_hooks(void) {
    for (uint32_t id = 0; id < HIP_MAX_IDS; id++) {
        if (!hip.probes[id].name) continue;
        register_call(id, on_call, NULL);
        register_activity(id, on_activity, &hip);
    }
    init_records(on_command, on_record, NULL);
    for (unsigned operation = 0; operation < HIP_OPERATION_TYPES; operation++) enable_records(operation, true);
}

bool hip_hook_api_callbacks(void) {
    register_call = hip_library_function("hipRegisterApiCallback");
    register_activity = hip_library_function("hipRegisterActivityCallback");
    init_records = hip_library_function("hipInitActivityCallback");
    enable_records = hip_library_function("hipEnableActivityCallback");
    if (!register_call || !register_activity || !init_records || !enable_records) return false;
    hip_handlers_mend_host_callbacks();
    hip_signals_deepen_queues();
    hip_guest->take_hooks = take_hooks;
    take_hooks();
    return true;
}
