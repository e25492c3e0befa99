/* GPU work between its end and the merger. Recording may wait for the disk, and the thread that passes completions on
 * to the program must not, so that thread only leaves the work here. */
#pragma once
#include "ctf_schema.h"
#include "runtime/hsa_table.h"

struct gpu_work {
    enum { WORK_NOT_RECORDED, WORK_KERNEL, WORK_COPY } kind;
    struct hsa_times times; /* as HSA gave them, possible or not */
    union {
        struct ctf_kernel_event_begin kernel;
        struct ctf_hsa_op_begin copy;
    };
};

/* At the launch. Work that is never added and recorded counts as lost. */
void finished_work_expect(const struct gpu_work *work);
void finished_work_add(const struct gpu_work *work);

/* The core's thread does this before each flush. */
void finished_work_record(void);
/* For a thread that submits work: if the core's thread is far behind, it does the recording, so memory stays flat. */
void finished_work_catch_up(void);
