/* GPU work on its way into the trace, whether HIP reported it or we found it. */
#pragma once
#include "runtime/hip/ledger.h"

/* An event that is ready to be written once the ledger's lock is let go, and what then has arrived. */
struct hip_arrival {
    struct ctf_hip_op_begin operation;
    uint64_t begin, end, submit_time;
    bool is_new;
    uint32_t counts[CTF_WORK_KINDS];
};

void hip_arrival_write(struct hip_arrival *arrival);

/* Only HIP's records tell its number for a stream. One that has had none gets a number of ours, and keeps it. */
uint32_t hip_stream_number(const struct hip_work *work, const struct hip_part *part, uint32_t agent_id);
void hip_reconcile_stream_number(const struct hip_work *work, struct ctf_hip_op_begin *reported);
