/* One thread's memory of the stacks that it has unwound, so that it need not unwind them again.
 *
 * Unwinding reads a few words of the stack: each return address, and the saved frame pointers that give frames of
 * varying size their ends. Where those words are as they were, so is the result. They are compared innermost first, and
 * each match proves that the next word lies in a live frame. A mismatch leads to the stack that differed in that way.
 */
#pragma once
#include "stacks/unwinding.h"

enum { MEMO_WORDS = 1 << 18, MEMO_STACKS = 1 << 14, MEMO_ENTRIES = 1 << 16 };

struct memo_word {
    uint32_t offset;      /* from the base */
    uint32_t is_relative; /* then the value counts from the base too */
    uintptr_t value;
};

/* It is meant for fresh pages, of which it touches few. */
struct memo {
    uint32_t word_count, stack_count, entry_count;
    struct memo_stack {
        uint32_t first_word, end_word;
        uint32_t shared_words; /* with the stack that leads to it, and so compared already */
    } stacks[MEMO_STACKS];     /* numbered from 1 */
    struct memo_entry {
        uint64_t key;
        uint32_t value;
    } entries[MEMO_ENTRIES];
    struct memo_word words[MEMO_WORDS];
};

/* The number of the native stack above `base`, or 0. */
uint32_t memo_recognise(const struct memo *memo, uintptr_t base);
/* Finds the id of that stack, with Python frames of this hash. */
bool memo_recall(const struct memo *memo, uint32_t number, uint64_t python_hash, uint32_t *id);
/* While its frames are live, and with signals held back. */
void memo_learn(struct memo *memo, const struct unwound_stack *stack, uint64_t python_hash, uint32_t id);
void memo_forget(struct memo *memo);
