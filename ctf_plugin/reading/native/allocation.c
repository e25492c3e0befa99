#include "allocation.h"

#include <stdlib.h>

jmp_buf out_of_memory;
EXPORT void *(*ctf_set_memory_error)(void); // library.py points it at Python's PyErr_NoMemory.

static void *checked(void *memory) {
    if (!memory) {
        ctf_set_memory_error();
        longjmp(out_of_memory, 1);
    }
    return memory;
}

void *allocate(size_t size) { return checked(calloc(1, size)); }

void *reallocate(void *memory, size_t size) { return checked(realloc(memory, size)); }
