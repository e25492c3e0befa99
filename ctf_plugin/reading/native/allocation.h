// Allocation. When memory runs out, control leaves the exported function that is running, and Python
// raises MemoryError. So whatever a `destroy` function frees must be sound at every allocation.
#pragma once

#include <setjmp.h>
#include <stddef.h>

#define EXPORT __attribute__((visibility("default")))

// The first statement of every exported function that allocates.
#define GUARD(result) \
    if (setjmp(out_of_memory)) { \
        ctf_set_memory_error(); \
        return result; \
    }

extern _Thread_local jmp_buf out_of_memory;
EXPORT extern void *(*ctf_set_memory_error)(void); // library.py points it at Python's PyErr_NoMemory.

void *allocate(size_t size); // Zeroed.
void *reallocate(void *memory, size_t size);
