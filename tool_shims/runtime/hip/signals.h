/* Which signal tells the end of which work. No packet is changed or added, and none is read while HIP reports in time.
 *
 * While it profiles, HIP reserves a place in a queue, takes a signal from the stream's pool and sets it to 1, writes
 * the packet, and later asks for the signal's times before it uses it again. We see each of those steps in HSA's table.
 */
#pragma once
#include "runtime/hip/ledger.h"

void hip_signals_attach(void);

/* HIP 5.2 adds a signal to a stream's pool of 32 when more packets than that are waiting, but at 30 it waits for a free
 * one, so it never does. Shown a few more waiting packets than there are, it adds them in time. */
void hip_signals_deepen_queues(void);

/* These need the lock of the part's ledger. */

/* Tells a kernel from a barrier. The packet must have been written. */
void hip_part_read(struct hip_part *part);
const char *hip_part_kernel_name(const struct hip_part *part);
/* Whether it has finished, in which case it has its times. Only one thread may call it. */
bool hip_part_poll(const struct hip_work *work, struct hip_part *part);
