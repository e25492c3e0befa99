/* The native frames of the calling thread, by libgcc's unwinder, which needs no frame pointers. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_NATIVE_FRAMES = 192 };

struct unwound_frame {
    uintptr_t address; /* where it will go on */
    uintptr_t stack_pointer, frame_pointer;
};

struct unwound_stack {
    uintptr_t base; /* a frame address. The first frame is the one that holds it. */
    size_t count;
    bool is_in_handler;
    struct unwound_frame frames[MAX_NATIVE_FRAMES]; /* innermost first */
};

void stacks_unwind(struct unwound_stack *stack, uintptr_t base);
