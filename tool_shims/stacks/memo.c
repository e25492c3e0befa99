#include "stacks/memo.h"

#include <string.h>

#include "stacks/mix.h"

/* A frame that aligns itself ends where the alignment of the stack says. */
enum { WIDEST_ALIGNMENT = 64, WORD = sizeof(uintptr_t), SAVED_REGISTERS = 16 };

/* Sanitizers take the space between a program's variables for out of bounds. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t word_at(uintptr_t address) {
    return *(const uintptr_t *)address;
}

/* The entry of this key, or the free one where it belongs. Keys are odd. */
static inline struct memo_entry *entry_of(const struct memo *memo, uint64_t key) {
    struct memo_entry *table = (struct memo_entry *)memo->entries + memo->capacity;
    uint32_t mask = memo->capacity - 1;
    uint32_t place = (uint32_t)(key >> 32) & mask;
    while (table[place].key && table[place].key != key) place = (place + 1) & mask;
    return &table[place];
}

static void put(struct memo *memo, struct memo_entry entry) {
    struct memo_entry *place = entry_of(memo, entry.key);
    memo->entry_count += !place->key;
    *place = entry;
}

static void grow_table(struct memo *memo) {
    uint32_t old = memo->capacity;
    memo->capacity = old ? 2 * old : MEMO_FIRST_ENTRIES;
    memo->entry_count = 0;
    memset(memo->entries + memo->capacity, 0, memo->capacity * sizeof *memo->entries);
    for (uint32_t place = old; place < 2 * old; place++)
        if (memo->entries[place].key) put(memo, memo->entries[place]);
}

struct search {
    uint32_t found;                   /* a stack's number, which is where its words end, or 0. Then: */
    const struct memo_entry *nearest; /* the last that was tried, or null */
    uint64_t link;                    /* the key under which this stack belongs */
};

static inline struct search search_stacks(const struct memo *memo, uintptr_t base) {
    struct search search = {.link = stacks_mix(base % WIDEST_ALIGNMENT, 0) | 1};
    for (const struct memo_entry *stack; (stack = entry_of(memo, search.link))->key;) {
        const struct memo_word *word = memo->words + stack->words.first + stack->words.shared;
        const struct memo_word *end = memo->words + stack->words.first + stack->words.count;
        while (word < end && word_at(base + word->offset) == word->value + (base & -(uintptr_t)word->is_relative))
            word++;
        if (word == end) return (struct search){.found = (uint32_t)(end - memo->words)};
        /* What was taken for a frame pointer may be any variable, so its value must not choose the way. */
        uintptr_t seen = word->is_relative ? 0 : word_at(base + word->offset);
        search.nearest = stack;
        search.link = stacks_mix((uint64_t)(word - memo->words) + WIDEST_ALIGNMENT, seen) | 1;
    }
    return search;
}

static inline uint64_t key_of_id(uint32_t number, uint64_t python_hash) {
    return stacks_mix((uint64_t)number << 32, python_hash) | 1;
}

uint32_t memo_recognise(const struct memo *memo, uintptr_t base) {
    return memo->capacity ? search_stacks(memo, base).found : 0;
}

bool memo_recall(const struct memo *memo, uint32_t number, uint64_t python_hash, uint32_t *id) {
    const struct memo_entry *entry = entry_of(memo, key_of_id(number, python_hash));
    *id = entry->id;
    return entry->key;
}

/* Where the frame pointer of `owner` was pushed by the first callee that changed it, or 0. */
static uintptr_t saved_frame_pointer(const struct unwound_frame *innermost, const struct unwound_frame *owner) {
    const struct unwound_frame *caller = owner;
    while (caller > innermost && caller[-1].frame_pointer == owner->frame_pointer) caller--;
    if (caller == innermost) return 0;
    uintptr_t place = caller->stack_pointer - 2 * (uintptr_t)WORD;
    for (int i = 0; i < SAVED_REGISTERS && place >= caller[-1].stack_pointer; i++, place -= WORD)
        if (word_at(place) == owner->frame_pointer) return place;
    return 0;
}

/* Returns the end of the words, or null if the stack is not of a kind that they can vouch for. */
static struct memo_word *list_words(const struct unwound_stack *stack, struct memo_word *word) {
    const struct unwound_frame *end = stack->frames + stack->count;
    for (const struct unwound_frame *frame = stack->frames + 1; frame < end; frame++) {
        uintptr_t place = frame->stack_pointer - WORD;
        if (frame->stack_pointer <= frame[-1].stack_pointer || place - stack->base > UINT32_MAX ||
            word_at(place) != frame->address)
            return NULL;
        *word++ = (struct memo_word){(uint32_t)(place - stack->base), false, frame->address};
        if (frame + 1 == end || frame->frame_pointer < frame->stack_pointer ||
            frame->frame_pointer >= frame[1].stack_pointer)
            continue;
        place = saved_frame_pointer(stack->frames, frame);
        if (place < stack->base) return NULL;
        *word++ = (struct memo_word){(uint32_t)(place - stack->base), true, frame->frame_pointer - stack->base};
    }
    return word;
}

static uint32_t add_stack(struct memo *memo, const struct unwound_stack *stack, struct search search) {
    struct memo_word *words = memo->words + memo->word_count;
    const struct memo_word *end = list_words(stack, words);
    if (!end) return 0;
    struct memo_entry entry = {search.link, .words = {memo->word_count, 0, (uint16_t)(end - words)}};
    for (const struct memo_entry *nearest = search.nearest; nearest; entry.words.shared++) {
        uint16_t at = entry.words.shared;
        if (at == entry.words.count || at == nearest->words.count ||
            memcmp(&words[at], &memo->words[nearest->words.first + at], sizeof *words) != 0)
            break;
    }
    put(memo, entry);
    return memo->word_count += entry.words.count;
}

void memo_learn(struct memo *memo, const struct unwound_stack *stack, uint64_t python_hash, uint32_t id) {
    if (stack->count < 2) return;
    if (memo->word_count + 2 * MAX_NATIVE_FRAMES > MEMO_WORDS || memo->entry_count >= MEMO_MOST_ENTRIES / 2)
        memo_forget(memo);
    if (memo->entry_count >= memo->capacity / 2) grow_table(memo);
    struct search search = search_stacks(memo, stack->base);
    uint32_t number = search.found ? search.found : add_stack(memo, stack, search);
    if (number) put(memo, (struct memo_entry){key_of_id(number, python_hash), .id = id});
}

void memo_forget(struct memo *memo) { memo->word_count = memo->entry_count = memo->capacity = 0; }
