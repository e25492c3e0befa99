/* Python's code objects. What we read of them never changes while they live. */
#pragma once
#include <stdatomic.h>

#include "stacks/python.h"

enum { CODE_GENERATIONS = 1 << 14 };

extern _Atomic uint32_t python_code_generations[CODE_GENERATIONS];

static inline size_t python_code_slot(const void *code) { return (uintptr_t)code / 64 % CODE_GENERATIONS; }

/* It changes whenever a code object at this address is freed, so a new one there is not taken for the old. */
static inline uint32_t python_code_generation(const void *code) {
    return atomic_load_explicit(&python_code_generations[python_code_slot(code)], memory_order_relaxed);
}

/* Any pointer may be given. */
bool python_is_code(const struct python_layout *layout, const uint8_t *object);
/* Returns whether generations are counted for objects of this one's type. */
bool python_watch_code(const uint8_t *code);

/* With the definitions open. Returns the stack's id. */
uint32_t python_define_frame(const struct python_layout *layout, const struct python_site *site, uint32_t caller_id);
