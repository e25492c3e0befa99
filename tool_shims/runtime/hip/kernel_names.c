#include "runtime/hip/kernel_names.h"

#include <stdlib.h>

#include "runtime/hip/calls.h"

enum { CACHE_BITS = 10 };

/* Asking HIP, and then the core, takes locks. So each thread remembers the answers. */
struct hip_known_name {
    uint64_t key;
    const char *name;
};

static const char *(*name_by_pointer)(const void *host_function, void *stream);
static const char *(*name_by_handle)(const void *function);
/* After a dlclose, another kernel may come to have the same address. Null if nobody counts those calls. */
static const _Atomic uint64_t *closed_libraries;

void hip_kernel_names_find_functions(void) {
    name_by_pointer = hip_library_function("hipKernelNameRefByPtr");
    name_by_handle = hip_library_function("hipKernelNameRef");
    _Atomic uint64_t *(*of_preload)(void) =
        (__typeof__(of_preload))ctf_find_loaded_function("ctf_closed_libraries", NULL);
    closed_libraries = of_preload ? of_preload() : NULL;
}

/* `spare` if there is no memory. */
static struct hip_known_name *place_for(uint64_t key, struct hip_known_name *spare) {
    struct hip_thread *state = ctf_current_thread->hip_frames;
    if (!CTF_LIKELY(state->known_names)) state->known_names = calloc(1 << CACHE_BITS, sizeof *state->known_names);
    return state->known_names ? &state->known_names[key * 0x9e3779b97f4a7c15 >> (64 - CACHE_BITS)] : spare;
}

static const char *name_of_pointer(const void *function, void *stream) {
    struct hip_known_name spare = {0};
    /* Addresses have 48 bits. */
    uint64_t closed = closed_libraries ? *closed_libraries : UINT64_MAX;
    uint64_t key = (uintptr_t)function ^ closed << 48;
    struct hip_known_name *known = closed <= UINT16_MAX ? place_for(key, &spare) : &spare;
    if (CTF_LIKELY(known->key == key)) return known->name;
    const char *name = ctf_kernel_name(name_by_pointer(function, stream));
    if (*name) *known = (struct hip_known_name){key, name};
    return name;
}

static const char *name_of_symbol(const char *symbol) {
    if (!symbol) return "";
    struct hip_known_name spare = {0};
    uint64_t key = ctf_hash(symbol, strlen(symbol));
    struct hip_known_name *known = place_for(key, &spare);
    if (known->key != key || !known->name) *known = (struct hip_known_name){key, ctf_kernel_name(symbol)};
    return known->name;
}

const char *hip_launched_kernel(uint32_t id, const void *data) {
    const struct hip_function *launch = &hip.functions[id];
    const void *function = data ? CTF_LOAD(const void *, data, HIP_ARGUMENTS_OFFSET) : NULL;
    if (function && name_by_pointer && launch->role == HIP_LAUNCHES_BY_POINTER)
        return name_of_pointer(function,
                               launch->offsets.stream ? CTF_LOAD(void *, data, launch->offsets.stream) : NULL);
    if (function && name_by_handle && launch->role == HIP_LAUNCHES_BY_HANDLE)
        return name_of_symbol(name_by_handle(function));
    return "";
}
