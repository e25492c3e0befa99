/* Holds producers back from two faults in HSA's queue interception. The GPU never waits for it. */
#pragma once
#include "runtime/dispatches.h"

/* Before 6.0, HSA aborts or reorders packets once the GPU's queue is full. So a producer waits a little
 * earlier than it would without us. */
void pacing_wait_for_room(struct traced_queue *queue, uint64_t count);
/* Whether this packet must be watched, to show how far the GPU is. */
bool pacing_is_milestone(const struct traced_queue *queue);

/* HSA 7.2 overruns its heap when more than 256 packets are pending across the end of the ring. So a
 * producer that has claimed places there waits until the packets before them have passed us. */
void pacing_wait_at_ring_end(const struct traced_queue *queue, uint64_t first_index, uint64_t count);
