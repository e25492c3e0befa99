/* Turns the packets of one intercepted queue into kernel events. */
#pragma once
#include "runtime/hsa_table.h"

/* At least this many packets of each lap are watched, to show how far the GPU is. */
enum { MILESTONES_PER_RING = 32 };

/* Its data is a `struct traced_queue`. */
hsa_interceptor dispatches_intercept;
