// Allocation. When memory runs out, control leaves the exported function that is running, and Python
// raises MemoryError. So whatever a `destroy` function frees must be sound at every allocation.
#pragma once

#include <setjmp.h>
#include <stddef.h>

#define EXPORT __attribute__((visibility("default")))

// The first statement of every exported function that allocates. One buffer will do, as Python holds its
// lock during each call.
#define GUARD(result) \
    if (setjmp(out_of_memory)) { \
        return result; \
    }

extern jmp_buf out_of_memory;

void *allocate(size_t size); // Zeroed.
void *reallocate(void *memory, size_t size);
