#include "runtime/hip/arrivals.h"

enum { OUR_FIRST_STREAM_NUMBER = 10000 };

CTF_MAP(stream_numbers, uint32_t);
static uint64_t time_suspended;

__attribute__((constructor)) static void start(void) { time_suspended = ctf_time_suspended(); }

/* Where the GPU gave no time, HIP takes one from CLOCK_MONOTONIC, which is behind after a suspend. */
static uint64_t on_our_clock(uint64_t time, uint64_t submit_time) {
    if (CTF_LIKELY(!time_suspended)) return time;
    uint64_t earliest = submit_time ? submit_time : ctf_origin()->trace->start_time;
    return time + CTF_MILLISECOND < earliest && time + time_suspended <= ctf_system_time() + CTF_MILLISECOND
               ? time + time_suspended
               : time;
}

void hip_arrival_write(struct hip_arrival *arrival) {
    if (arrival->is_new)
        ctf_record_hip_operation(&arrival->operation, on_our_clock(arrival->begin, arrival->submit_time),
                                 on_our_clock(arrival->end, arrival->submit_time));
    for (enum ctf_work type = 0; type < CTF_WORK_KINDS; type++)
        if (arrival->counts[type]) ctf_work_arrived(CTF_HIP_ACTIVITY, type, arrival->counts[type]);
}

static uint64_t stream_key(uint64_t stream, uint32_t agent_id) { return stream ^ (uint64_t)agent_id << 56; }

uint32_t hip_stream_number(const struct hip_work *work, const struct hip_part *part, uint32_t agent_id) {
    static uint32_t numbers_given;
    uint64_t key = stream_key(work->stream ? work->stream : (uintptr_t)part->queue, agent_id);
    uint32_t number = 0;
    if (stream_numbers_get(key, &number)) return number;
    number = OUR_FIRST_STREAM_NUMBER + numbers_given++;
    stream_numbers_put(key, number);
    return number;
}

void hip_reconcile_stream_number(const struct hip_work *work, struct ctf_hip_op_begin *reported) {
    uint64_t key = stream_key(work->stream, reported->agent_id);
    uint32_t number = 0;
    bool is_known = stream_numbers_get(key, &number);
    if (number >= OUR_FIRST_STREAM_NUMBER) reported->queue_id = number;
    /* A graph's branches run on streams of their own. */
    else if (!is_known || (number != reported->queue_id && work->type != CTF_WORK_REPLAY))
        stream_numbers_put(key, reported->queue_id);
}
