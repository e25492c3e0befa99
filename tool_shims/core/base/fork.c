#include "core/base/fork.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

static struct ctf_fork_reset *_Atomic resets;

void ctf_register_fork_reset(struct ctf_fork_reset *reset) {
    reset->next = resets;
    while (!atomic_compare_exchange_weak(&resets, &reset->next, reset)) continue;
}

static void reset_all(void) {
    int error = errno;
    for (const struct ctf_fork_reset *reset = resets; reset; reset = reset->next) reset->run();
    errno = error;
}

/* This early, ours run before the program's own handlers, which may make traced calls. */
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, reset_all); }
