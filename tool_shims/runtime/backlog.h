/* Keeps packets from two faults in HSA's queue interception, without making the program wait.
 *
 * Before 6.0, HSA aborts or reorders packets once the GPU's queue is full. HSA 7.2 overruns its heap when more than
 * 256 packets are pending across the end of the ring. Both read no further than the write index. So while the program
 * is past a safe limit, HSA is shown a lower index than the program is. The packets stay in the program's ring, and a
 * thread of ours shows them to HSA as the limit moves on. The program finds the queue full only when that ring is,
 * which is never sooner than it would untraced.
 */
#pragma once
#include "runtime/traced_queue.h"

bool backlog_attach(void);
void backlog_detach(void);

/* As the program sees it. */
uint64_t backlog_write_index(struct traced_queue *queue);
/* `read` is the queue's read index. That of one which we intercept shows only what HSA has passed on to the GPU. */
uint64_t backlog_gpu_read_index(const struct hsa_queue *proxy, uint64_t read);

void backlog_add_queue(struct traced_queue *queue);
/* After this, our thread leaves the queue alone. */
void backlog_remove_queue(const struct traced_queue *queue);
