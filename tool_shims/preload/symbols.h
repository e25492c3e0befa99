/* Finds the functions that we stand in front of. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "core/base/compiler.h"

/* Sanitizers look symbols and variables up before they can run instrumented code. */
#define BARE __attribute__((no_sanitize("address", "thread", "undefined")))

/* The C library's own dlsym. */
void *real_dlsym(void *library, const char *name);

/* How often dlclose has begun or ended, for whoever remembers addresses. */
EXPORT _Atomic uint64_t *ctf_closed_libraries(void);

/* Our function of this name if it is one of rocTX's, else null. It will pass calls on to `real`. */
void *roctx_stand_in_for(const char *name, void *real);

/* RCCL's shim has these, if it is loaded. The second takes what the C library found, which may be null or ours. */
__attribute__((weak)) EXPORT bool ctf_rccl_stands_in_for(const char *name);
__attribute__((weak)) EXPORT void *ctf_rccl_stand_in_for(const char *name, void *real, const void *caller);

/* That of PyTorch's shim, if it is loaded. */
__attribute__((weak)) EXPORT void ctf_look_for_torch(void);
