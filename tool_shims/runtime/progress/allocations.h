/* The memory that HSA has handed out, and what was freed last. By the time of a fault, the call that allocated it may
 * be hours back in the trace, or gone from a ring, or never have been recorded. */
#pragma once
#include <stdint.h>

void allocations_attach(void);
/* Writes the allocation that holds the address, or else the one that last held it and its two neighbours. */
void allocations_write_around(uint64_t address);
