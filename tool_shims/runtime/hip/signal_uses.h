/* What each signal was last set for. A signal has one entry for good, which is found with no lock. */
#pragma once
#include "runtime/hip/ledger.h"

/* HIP sets a signal, and reads its times, on one thread at a time. Others may read an entry meanwhile. */
struct hip_signal_use {
    _Atomic uint64_t work_id; /* 0 while the rest changes, and if it is for nothing that we follow */
    struct hip_work *_Atomic work;
    const struct hsa_queue *_Atomic queue;
    _Atomic uint64_t index;
    _Atomic uint32_t part;
    hsa_handle signal;
    struct hip_signal_use *next;
};

/* Null if it has never been used. */
struct hip_signal_use *hip_signal_use(hsa_handle signal);

/* The part must be the work's last. With no memory, nothing is noted. */
void hip_signal_use_for(struct hip_work *work, const struct hip_part *part);
void hip_signal_forget(hsa_handle signal);
