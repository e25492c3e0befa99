/* The one registry of what a forked child must reset: it has none of its parent's other threads, and so must
 * not trust a lock, or finish work, that was theirs. */
#pragma once

struct ctf_fork_reset {
    void (*run)(void);
    struct ctf_fork_reset *next;
};

void ctf_register_fork_reset(struct ctf_fork_reset *reset);

/* `CTF_AFTER_FORK(name) { ... }` defines a function that runs in every child. The functions run in no set order, and
 * perhaps in a signal handler, so they only overwrite state. */
#define CTF_AFTER_FORK(name) \
    static void name(void); \
    __attribute__((constructor)) static void register_##name(void) { \
        static struct ctf_fork_reset reset = {name, 0}; \
        ctf_register_fork_reset(&reset); \
    } \
    static void name(void)
