/* How RCCL's calls reach us, and which copy of RCCL each would have reached without us. */
#pragma once
#include "rccl_model.h"

enum { RCCL_COPIES = 4 };

/* Generated. A caller that asks one library through dlsym gets an entry that leads to that library alone. */
extern const struct rccl_entries {
    const char *name;
    void *linked, *asked_for[RCCL_COPIES];
} rccl_entries[RCCL_FUNCTIONS];
extern void *_Atomic rccl_asked_for[RCCL_FUNCTIONS][RCCL_COPIES];

/* Null if no RCCL is loaded. */
void *rccl_linked_to(const void *caller, enum rccl_function function);
/* The result of a call that has no RCCL to go to. */
int rccl_missing(enum rccl_function function);

/* A function of the library that holds this address, or of those that it needs. */
void *rccl_function_beside(const void *address, const char *name);
