/* The handlers by which HIP learns that a batch of commands has ended, and reports them.
 *
 * HSA runs them on its own thread, late and in no set order. Here one runs only after the earlier ones that are due,
 * and any thread can run those that are due.
 */
#pragma once

void hip_handlers_attach(void);

/* When it returns, HIP has reported every batch that had ended. The program's callbacks are left to HSA's thread. */
void hip_handlers_run_due(void);

/* Under any tracer, HIP 5.2 hangs on hipStreamAddCallback.
 *
 * It holds the stream by adding one to a signal until the callback has run, and with a tracer attached it first waits
 * for that same signal to reach zero. HIP 5.3 allows for the one. This hides it from that wait. */
void hip_handlers_mend_host_callbacks(void);
