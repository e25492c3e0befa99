/* HIP's protocol from 5.3.1: one callback for calls and for GPU work. */
#include "runtime/hip/protocols.h"
#include "runtime/hip/work.h"

enum { OPERATIONS_DOMAIN = 2, CALLS_DOMAIN = 3, ENABLED = 0, DISABLED = -1 };
/* HIP 7.2 passes this in place of a record, to say that one will follow. */
static const uintptr_t ADVANCE_NOTICE = 1;

/* HIP copies a call's correlation id into its records, and these bits with it. */
static const uint64_t WHILE_PAUSED = UINT64_C(1) << 63, WITH_GUEST = UINT64_C(1) << 62;
/* A record has room for one id, so a call that the guest follows has the guest's id plus a constant as ours. */
static const uint64_t GUEST_IDS = UINT64_C(1) << 32;
static _Atomic uint64_t first_guest_id;

static void (*register_callback)(hip_tracer_callback *callback);

/* What follows hip_api_data_t on the caller's stack. */
struct tail {
    uint64_t guests_own[2];
    hip_phase_callback *enter, *exit;
};

static struct tail *tail_of(void *data) { return (struct tail *)((uint8_t *)data + hip.data_size); }
static void set_correlation_id(void *data, uint64_t id) { memcpy(data, &id, sizeof id); }

/* Null in a child that was forked within the call. */
static struct hip_frame *frame_of(const void *data) {
    struct ctf_thread *thread = ctf_current_thread;
    struct hip_frame *frame = thread ? thread->hip_call : NULL;
    while (frame && !CTF_LIKELY(frame->stack == data)) {
        hip_call_abandon(frame);
        frame = thread->hip_call;
    }
    return frame;
}

static void on_entry_of_call(uint32_t id, void *data) {
    struct hip_frame *frame = frame_of(data);
    if (frame->guest.phases.correlation_id) set_correlation_id(data, frame->guest.phases.correlation_id);
    if (frame->guest.phases.enter) frame->guest.phases.enter(id, data);
    hip_call_begin(frame, CTF_LOAD(void *, data, HIP_ARGUMENTS_OFFSET));
}

static void on_exit_of_call(uint32_t id, void *data) {
    struct hip_frame *frame = frame_of(data);
    if (!frame) return;
    hip_call_end(frame);
    if (frame->guest.phases.exit) frame->guest.phases.exit(id, data);
    hip_call_close(frame);
}

static uint64_t our_id_for(uint64_t guests_id) {
    uint64_t none = 0;
    if (!first_guest_id)
        atomic_compare_exchange_strong(&first_guest_id, &none,
                                       atomic_fetch_add(&ctf_origin()->trace->next_id, GUEST_IDS));
    return first_guest_id + guests_id;
}

static uint64_t guests_id_for(uint64_t id) {
    return first_guest_id && id - first_guest_id < GUEST_IDS ? id - first_guest_id : 0;
}

/* Returns the call's correlation id. */
static uint64_t offer_to_guest(hip_tracer_callback *guest, struct hip_frame *frame, void *data) {
    if (guest(CALLS_DOMAIN, frame->id, data) != ENABLED) return frame->call.correlation_id;
    uint64_t guests_id = CTF_LOAD(uint64_t, data, 0);
    frame->guest.phases = (__typeof__(frame->guest.phases)){tail_of(data)->enter, tail_of(data)->exit, guests_id};
    if (!guests_id || guests_id >= GUEST_IDS) return frame->call.correlation_id;
    uint64_t id = our_id_for(guests_id);
    if (!frame->is_paused) frame->call.correlation_id = id;
    return id;
}

static int on_call(uint32_t id, void *data, hip_tracer_callback *guest) {
    if (!hip_prepare()) return DISABLED;
    if (!CTF_LIKELY(hip.data_size && id < HIP_MAX_IDS)) {
        if (hip.has_no_ids && id < HIP_MAX_IDS) hip_on_call_through_table(id, data);
        return guest ? guest(CALLS_DOMAIN, id, data) : DISABLED;
    }
    if (!guest && !hip_follows_call(id)) {
        if (ctf_recording()) return DISABLED;
        set_correlation_id(data, WHILE_PAUSED);
        *tail_of(data) = (struct tail){0};
        return ENABLED;
    }
    struct hip_frame *frame = hip_call_open(id, data);
    if (!frame) return DISABLED;
    frame->call.arguments = data;
    frame->guest.phases = (__typeof__(frame->guest.phases)){0};
    uint64_t marked_id = guest ? offer_to_guest(guest, frame, data) | WITH_GUEST : frame->call.correlation_id;
    set_correlation_id(data, marked_id | (frame->is_paused ? WHILE_PAUSED : 0));
    tail_of(data)->enter = on_entry_of_call;
    tail_of(data)->exit = on_exit_of_call;
    return ENABLED;
}

/* HIP asks when it makes a command, which a failed or captured call does not, and profiles the command only if we
 * agree. It also asks about dispatches before it reports anything, so there a refusal is safe only within a launch. */
static bool wants_operation(uint32_t operation) {
    struct hip_frame *frame = hip_current_call();
    bool is_calls_work = frame && hip_makes_work(frame->id) &&
                         operation == (hip_launches(frame->id) ? HIP_OPERATION_DISPATCH : HIP_OPERATION_COPY);
    if (!is_calls_work) return operation == HIP_OPERATION_DISPATCH || (frame ? !frame->is_paused : ctf_recording());
    if (!frame->is_paused) hip_work_announce(frame, false);
    return !frame->is_paused;
}

static void on_record(uint32_t operation, const struct ctf_hip_record *record, hip_tracer_callback *guest) {
    /* With no way to give HIP an id, the one in the record is the guest's. */
    uint64_t marked_id = hip.data_size ? record->correlation_id : 0;
    uint64_t id = marked_id & ~(WHILE_PAUSED | WITH_GUEST);
    if (guest && (!marked_id || marked_id & WITH_GUEST)) {
        struct ctf_hip_record guests = *record;
        if (marked_id) guests.correlation_id = guests_id_for(id);
        guest(OPERATIONS_DOMAIN, operation, &guests);
    }
    if (hip.has_no_ids) id = hip_work_id_by_time(record);
    if (marked_id & WHILE_PAUSED || (!id && !ctf_recording())) return;
    hip_work_report(record, id, record->op == HIP_OPERATION_DISPATCH ? ctf_kernel_name(record->symbol) : NULL);
}

static int on_event(uint32_t domain, uint32_t id, void *data) {
    hip_tracer_callback *guest = atomic_load_explicit(&hip_guest->callback, memory_order_acquire);
    if (CTF_LIKELY(domain == CALLS_DOMAIN)) return on_call(id, data, guest);
    if (domain != OPERATIONS_DOMAIN) return guest ? guest(domain, id, data) : DISABLED;
    if (!data) return wants_operation(id) || (guest && guest(domain, id, NULL) == ENABLED) ? ENABLED : DISABLED;
    if ((uintptr_t)data != ADVANCE_NOTICE) on_record(id, data, guest);
    else if (guest && guest(domain, id, NULL) == ENABLED) guest(domain, id, data);
    return ENABLED;
}

bool hip_prepare_protocol(void) {
    if (!register_callback || hip.data_size) return true;
    hip.has_no_ids = hip_hook_dispatch_tables();
    if (!hip.has_no_ids)
        ctf_notify("HIP calls are not traced, only GPU work: without headers of HIP %d.%d a callback would corrupt the "
                   "program's stack",
                   hip.release / 100, hip.release % 100);
    return false;
}

static void take_hook(void) { register_callback(on_event); }

bool hip_hook_tracer_callback(void) {
    register_callback = hip_library_function("hipRegisterTracerCallback");
    if (!register_callback) return false;
    hip_guest->take_hooks = take_hook;
    take_hook();
    return true;
}
