/* Learns when GPU work ends, by putting a signal of ours in place of the program's.
 *
 * A thread of our own passes each completion on, in the order in which the GPU made them. It adds no
 * packet and no dependency. HSA's handler thread would not do: the program's handlers may block it.
 */
#pragma once
#include "ctf_schema.h"
#include "runtime/hsa_table.h"

struct completion {
    hsa_handle signal, original;
    uint64_t position;
    bool waits_for_earlier; /* its packet has the barrier bit */
    /* Both may be null. The first runs before the program learns of the completion, so it must be quick. */
    void (*read_times)(struct completion *completion);
    void (*record)(struct completion *completion);
    hsa_handle agent;
    struct hsa_times times;
    union {
        struct ctf_kernel_event_begin kernel;
        struct ctf_hsa_op_begin copy;
    };
    struct completion *next;
};

/* The outstanding work of one queue. All zeros is an empty one. */
struct completion_line {
    struct completion *first, *last;
    _Atomic size_t length, to_forward;
    _Atomic uint64_t reached; /* the highest position that has ended */
    struct completion_line *next;
};

bool completions_start(void);
void completions_stop(void);

/* Null once stopped, or if no signal is to be had, which counts as a lost record. */
struct completion *completion_new(hsa_handle original);
void completion_watch(struct completion_line *line, struct completion *completion);
/* Returns early if nothing is outstanding. */
void completions_wait_for(const struct completion_line *line, uint64_t position);
void completion_discard(struct completion *completion);
/* Before a queue is destroyed. What has not ended by then never will. */
void completions_close_line(struct completion_line *line);
