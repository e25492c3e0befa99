/* GPU work between its end and the merger. Recording may wait for the disk, and a thread that passes completions on to
 * the program must not. So it only leaves the work here, and the core's thread records it before each flush. */
#pragma once
#include "ctf_schema.h"

struct ctf_gpu_work {
    enum { CTF_NOT_RECORDED, CTF_AS_KERNEL_EVENT, CTF_AS_HSA_COPY, CTF_AS_HIP_OPERATION } form;
    uint64_t begin, end; /* as the runtime gave them, possible or not */
    union {
        struct ctf_kernel_event_begin kernel;
        struct ctf_hsa_op_begin copy;
        struct ctf_hip_op_begin operation;
    };
};

/* At the launch. Work that is never finished and recorded counts as lost. */
void ctf_expect_gpu_work(const struct ctf_gpu_work *work);
void ctf_finish_gpu_work(const struct ctf_gpu_work *work);
/* In place of both, where there is no memory to follow it. */
void ctf_lose_gpu_work(const struct ctf_gpu_work *work);

void ctf_record_finished_work(void);
/* For a thread that submits work: if the core's thread is far behind, it does the recording, so memory stays flat. */
void ctf_catch_up_with_finished_work(void);
