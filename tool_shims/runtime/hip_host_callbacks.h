/* Under any tracer, HIP 5.2 hangs on hipStreamAddCallback.
 *
 * It holds the stream by adding one to a signal until the callback has run, and with a tracer attached it
 * first waits for that same signal to reach zero. HIP 5.3 allows for the one. Here it is hidden from that wait.
 */
#pragma once

void hip_host_callbacks_mend(void);
