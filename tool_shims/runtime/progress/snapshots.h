/* Keeps the list of the GPUs' queues, and writes down where they all stand. */
#pragma once
#include "core/ctf.h"
#include "runtime/hsa_table.h"

struct snapshot {
    struct ctf_queues_sampled summary;
    struct ctf_queue_state *states; /* `summary.busy` of them; the caller frees it */
};

void snapshots_attach(void);
void snapshots_detach(void);

/* AGENT_HOST if the queue is not listed. */
int32_t agent_id_of_queue(const struct hsa_queue *queue);
/* Any kernel that has started may be the one that faulted, so a second one is given as the rival. */
struct snapshot snapshot_write_at_fault(void);

/* Writes one event to the calling thread's file of the stream. */
#define WRITE_QUEUES_EVENT(name, event) \
    do { \
        struct ctf_thread *writing = ctf_thread(); \
        if (!writing || !(writing = ctf_start_writing(writing, CTF_QUEUES))) break; \
        ctf_write_##name(&writing->streams[CTF_QUEUES].writer, ctf_clock_read(&writing->clock), event); \
        ctf_stop_writing(writing); \
    } while (0)
