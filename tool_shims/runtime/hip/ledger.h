/* What work.c, signals.c and overdue.c share. All but the first three functions need the lock. */
#pragma once
#include <sys/queue.h>

#include "runtime/hip/work.h"
#include "runtime/hsa_table.h"

/* One packet or one transfer by a DMA engine, which has a signal of its own. */
struct hip_part {
    hsa_handle signal, agent;
    const struct hsa_queue *queue; /* of a packet */
    uint64_t index;                /* in that queue */
    union {
        uint64_t kernel_object; /* of a kernel */
        uint64_t bytes;         /* of a transfer */
    };
    struct hsa_times times;
    enum { HIP_PART_UNREAD, HIP_PART_KERNEL, HIP_PART_TRANSFER, HIP_PART_OTHER } type : 8;
    enum { HIP_PART_AWAITED, HIP_PART_WRITTEN, HIP_PART_DONE } state : 8; /* within a replay */
    enum ctf_operation_kind direction : 8;                                /* of a transfer */
    bool is_timed;
};

struct hip_work {
    uint64_t id, time, bytes;
    uint64_t stream; /* tells it from other streams of its GPU; 0 if the call's arguments are not known */
    const char *kernel_name;
    enum ctf_work type; /* a replay has a record for each part, and other work has one for all */
    enum ctf_operation_kind kind;
    uint32_t commands, reported_commands; /* up to 5.3.0, markers among them */
    uint32_t awaited;                     /* what the core has been told to expect, of `type` */
    uint32_t written;                     /* by us, and not yet reported by HIP */
    uint32_t part_count, part_capacity, awaited_parts, next_part;
    bool is_in_call, is_listed;
    bool expects_parts; /* a replay's parts have been read, and the core expects each of them instead */
    struct hip_part *parts, first_part;
    TAILQ_ENTRY(hip_work) link;
};

/* An event that is ready to be written once the lock is let go, and what then has arrived. */
struct hip_arrival {
    struct ctf_hip_op_begin operation;
    uint64_t begin, end, submit_time;
    bool is_new;
    uint32_t counts[CTF_WORK_KINDS];
};

extern struct hip_ledger {
    pthread_mutex_t lock;
    TAILQ_HEAD(hip_work_list, hip_work) unfinished; /* oldest first */
} hip_ledger;

static inline void hip_ledger_lock(void) { pthread_mutex_lock(&hip_ledger.lock); }
static inline void hip_ledger_unlock(void) { pthread_mutex_unlock(&hip_ledger.lock); }
void hip_arrival_write(struct hip_arrival *arrival);

struct hip_work *hip_work_find(uint64_t id);
/* Null if there is no memory. */
struct hip_part *hip_work_add_part(struct hip_work *work);
void hip_work_set_times(const struct hip_work *work, struct hip_part *part, struct hsa_times times);
/* Takes a replay's part out of those that are awaited. */
void hip_work_settle_part(struct hip_work *work, struct hip_part *part, uint32_t arrived[CTF_WORK_KINDS]);
/* Lets go of it as far as nothing more is to come. It may be freed. */
void hip_work_retire(struct hip_work *work);

/* Tells a kernel from a barrier. The packet must have been written. */
void hip_part_read(struct hip_part *part);
const char *hip_part_kernel_name(const struct hip_part *part);
/* Whether it has finished, in which case it has its times. */
bool hip_part_poll(const struct hip_work *work, struct hip_part *part);

/* The `queue_id` of work that HIP has not reported. */
uint32_t hip_stream_number(const struct hip_work *work, const struct hip_part *part, uint32_t agent_id);
