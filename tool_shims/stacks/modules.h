/* The binaries that native frames lie in. */
#pragma once
#include "stacks/unwinding.h"

struct loader_state {
    uint64_t loads, unloads;
};

/* Its pointers are good while the frame is live. */
struct frame_module {
    const char *path; /* null if there is none, as for code that was made at run time */
    uintptr_t base;
    const uint8_t *build_id;
    size_t build_id_size;
};

/* Fills one module for each frame. It takes the loader's lock, so the definitions must not be open. */
struct loader_state stacks_find_modules(const struct unwound_stack *stack, struct frame_module *modules);

bool stacks_is_our_module(const struct frame_module *module);
bool stacks_is_python_module(const struct frame_module *module);

/* With the definitions open. */
uint32_t stacks_id_of_module(const struct frame_module *module, struct loader_state loader);
