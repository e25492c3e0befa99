#include "rccl/libraries.h"

#include <dlfcn.h>

#include "core/ctf.h"
#include "preload/symbols.h"

enum { PAGE_BITS = 12, SYSTEM_ERROR = 2 };

void *_Atomic rccl_asked_for[RCCL_FUNCTIONS][RCCL_COPIES];
CTF_MAP(linked, void *); /* by the caller's page and the function */
static CTF_THREAD_LOCAL bool is_our_own_search;

void *rccl_function_beside(const void *address, const char *name) {
    void *library = dlopen(ctf_library_path(address), RTLD_LAZY | RTLD_NOLOAD), *found = NULL;
    if (library) {
        is_our_own_search = true;
        found = dlsym(library, name);
        is_our_own_search = false;
        dlclose(library);
    }
    if (!found) dlerror();
    return found;
}

/* As the loader does: among the global libraries, and then among the caller's own. */
static void *search_for(const void *caller, const struct rccl_entries *entries) {
    void *found = dlsym(RTLD_NEXT, entries->name);
    if (found) return found;
    dlerror();
    found = rccl_function_beside(caller, entries->name);
    return found == entries->linked ? NULL : found;
}

/* We remember its functions, so it must stay. */
static void *pinned(void *function) {
    if (function && !dlopen(ctf_library_path(function), RTLD_LAZY | RTLD_NOLOAD)) dlerror();
    return function;
}

void *rccl_linked_to(const void *caller, enum rccl_function function) {
    uint64_t key = ((uintptr_t)caller >> PAGE_BITS) * RCCL_FUNCTIONS + function;
    void *next = NULL;
    if (linked_get(key, &next)) return next;
    next = search_for(caller, &rccl_entries[function]);
    /* After a tail call, or through a pointer, the caller that we see may know nothing of RCCL. */
    if (!next) next = ctf_find_loaded_function(rccl_entries[function].name, rccl_entries);
    if (next) linked_put(key, pinned(next));
    return next;
}

int rccl_missing(enum rccl_function function) {
    ctf_notify("the program called %s, which no loaded library has. If it only tests for RCCL, trace it with "
               "--hip-trace --roctx-trace",
               rccl_entries[function].name);
    return SYSTEM_ERROR;
}

static const struct rccl_entries *entries_named(const char *name) {
    for (const struct rccl_entries *each = rccl_entries; each < rccl_entries + RCCL_FUNCTIONS; each++)
        if (strcmp(name, each->name) == 0) return each;
    return NULL;
}

EXPORT bool ctf_rccl_stands_in_for(const char *name) { return !is_our_own_search && entries_named(name); }

EXPORT void *ctf_rccl_stand_in_for(const char *name, void *real, const void *caller) {
    const struct rccl_entries *entries = entries_named(name);
    /* A program that asks whether there is an RCCL must not find ours. A failed dlsym gives it the error to read. */
    if (real == entries->linked && !(real = search_for(caller, entries))) return dlsym(RTLD_NEXT, name);
    if (!real) return NULL;
    void *_Atomic *targets = rccl_asked_for[entries - rccl_entries];
    for (int copy = 0; copy < RCCL_COPIES; copy++) {
        void *found = NULL;
        if (atomic_compare_exchange_strong(&targets[copy], &found, real) || found == real)
            return entries->asked_for[copy];
    }
    ctf_notify("the program has loaded over %d copies of RCCL, and the rest are not traced", RCCL_COPIES);
    return real;
}
