#include "runtime/hip_activity.h"

#include "runtime/agents.h"
#include "runtime/hip.h"

enum { FIRST_RELEASE_WITH_DRIVER_NODES = 504 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ctf_map expected_records;
static uint64_t time_suspended;

static void after_fork(void) {
    pthread_mutex_init(&lock, NULL);
    expected_records = (struct ctf_map){0};
}

__attribute__((constructor)) static void start(void) {
    time_suspended = ctf_time_suspended();
    pthread_atfork(NULL, NULL, after_fork);
}

void hip_activity_expect(uint64_t key, struct hip_submission submission) {
    uint64_t time = ctf_current_thread ? ctf_current_thread->clock.last : 0;
    struct ctf_map_value value = {submission.correlation_id, time, submission.bytes, (void *)submission.kernel_name};
    pthread_mutex_lock(&lock);
    size_t before = expected_records.count;
    if (!ctf_map_put(&expected_records, key, value)) ctf_lose(CTF_LOSS_REASON_NO_MEMORY, 2);
    if (expected_records.count > before) ctf_expect_operation();
    pthread_mutex_unlock(&lock);
}

bool hip_activity_take(uint64_t key, struct hip_submission *submission) {
    struct ctf_map_value value = {0};
    pthread_mutex_lock(&lock);
    bool found = ctf_map_take(&expected_records, key, &value);
    pthread_mutex_unlock(&lock);
    *submission = (struct hip_submission){value.first, value.second, value.third, value.pointer};
    return found;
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
