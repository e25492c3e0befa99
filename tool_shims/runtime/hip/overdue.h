/* Writes the GPU work that has finished and that HIP has not reported, so that a kill does not take it.
 *
 * It runs before each flush, only reads signals, and calls nothing in HIP. So it cannot disturb a capture, a last error
 * or the order of streams, and it finds the kernels that finished ahead of one that is stuck.
 */
#pragma once

void hip_overdue_start(void);
