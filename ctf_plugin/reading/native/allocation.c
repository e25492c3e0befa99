#include "allocation.h"

#include <stdlib.h>

_Thread_local jmp_buf out_of_memory;
void *(*ctf_set_memory_error)(void);

static void *checked(void *memory) {
    if (!memory) {
        longjmp(out_of_memory, 1);
    }
    return memory;
}

void *allocate(size_t size) { return checked(calloc(1, size)); }

void *reallocate(void *memory, size_t size) { return checked(realloc(memory, size)); }
