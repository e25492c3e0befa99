#include "stacks/unwinding.h"

#include <unwind.h>

enum { DWARF_RBP = 6 };

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data) {
    struct unwound_stack *stack = data;
    int is_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted);
    if (!address) return _URC_END_OF_STACK;
    /* The "CFA" here is that of the function which this frame has called. */
    struct unwound_frame frame = {address + (is_interrupted != 0), _Unwind_GetCFA(context), 0};
#ifdef __x86_64__
    frame.frame_pointer = _Unwind_GetGR(context, DWARF_RBP);
#endif
    stack->is_in_handler |= is_interrupted != 0;
    if (stack->count == 1 && frame.stack_pointer <= stack->base) stack->count = 0;
    stack->frames[stack->count++] = frame;
    return stack->count < MAX_NATIVE_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void stacks_unwind(struct unwound_stack *stack, uintptr_t base) {
    stack->base = base;
    stack->count = 0;
    stack->is_in_handler = false;
    _Unwind_Backtrace(add_frame, stack);
}
