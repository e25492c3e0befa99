#include "runtime/hip_activity.h"

#include "runtime/agents.h"
#include "runtime/hip.h"

enum { FIRST_RELEASE_WITH_DRIVER_NODES = 504 };

CTF_MAP(expected_records, struct hip_submission);
static uint64_t time_suspended;

__attribute__((constructor)) static void start(void) { time_suspended = ctf_time_suspended(); }

void hip_activity_expect(uint64_t key, struct hip_submission submission) {
    submission.time = ctf_current_thread ? ctf_current_thread->clock.last : 0;
    enum ctf_map_outcome outcome = expected_records_put(key, submission);
    if (outcome == CTF_MAP_NO_MEMORY) ctf_lose(CTF_HIP_ACTIVITY, CTF_LOSS_REASON_NO_MEMORY, 2);
    if (outcome == CTF_MAP_ADDED) ctf_expect_work(CTF_HIP_ACTIVITY, CTF_WORK_KERNEL, 1);
}

bool hip_activity_take(uint64_t key, struct hip_submission *submission) {
    return expected_records_take(key, submission);
}

/* Where the GPU gave no time, HIP takes one from CLOCK_MONOTONIC, which is behind after a suspend. */
static uint64_t on_our_clock(uint64_t time, uint64_t submit_time) {
    if (CTF_LIKELY(!time_suspended)) return time;
    uint64_t earliest = submit_time ? submit_time : ctf_origin()->trace->start_time;
    return time + CTF_MILLISECOND < earliest && time + time_suspended <= ctf_system_time() + CTF_MILLISECOND
               ? time + time_suspended
               : time;
}

void hip_activity_write(const struct ctf_hip_record *record, const struct hip_submission *submission) {
    struct ctf_hip_op_begin operation = ctf_describe_hip_operation(record);
    bool is_node = hip.release >= FIRST_RELEASE_WITH_DRIVER_NODES;
    operation.agent_id = (uint32_t)(is_node ? agent_id_of_node : agent_id_of_hip_device)(record->device);
    operation.correlation_id = submission->correlation_id;
    if (operation.op == CTF_OPERATION_DISPATCH) operation.kernel_name = submission->kernel_name;
    if (operation.op == CTF_OPERATION_COPY && submission->bytes) operation.bytes = submission->bytes;
    ctf_record_hip_operation(&operation, on_our_clock(record->begin, submission->time),
                             on_our_clock(record->end, submission->time));
}
