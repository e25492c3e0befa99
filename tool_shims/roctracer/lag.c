/* roctracer's exit handler stops tracing at once, and loses the last kernels. Ours runs first, and waits. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "roctracer/plugin.h"

/* The quiet time is longer than the flush interval that the launcher sets, so that every launch is known. */
static const uint64_t QUIET_TIME = 30 * CTF_MILLISECOND, PATIENCE = 500 * CTF_MILLISECOND, MAX_WAIT = 3 * CTF_SECOND;

static _Atomic uint64_t launches, dispatches;
static __typeof__(roctracer_flush_activity) *flush_activity;
static _Atomic pid_t waiting_process;

extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *); /* NOLINT(bugprone-reserved-identifier) */

static void wait_for_kernels(void) {
    if (atomic_exchange(&waiting_process, 0) != getpid()) return;
    uint64_t start = ctf_system_time();
    uint64_t last_arrival = start;
    for (uint64_t now = start, seen = dispatches; now - start < MAX_WAIT; now = ctf_system_time()) {
        flush_activity();
        if (seen != dispatches) last_arrival = now;
        seen = dispatches;
        if (now - last_arrival > (seen < launches ? PATIENCE : QUIET_TIME)) break;
        ctf_sleep(CTF_MILLISECOND);
    }
}

static void on_main_thread_exit(void *unused) {
    (void)unused;
    wait_for_kernels();
}

/* roctracer registers its handler just after it has started us, and the later handler runs first. But a
 * thread's destructors precede them all; and where HSA starts on another thread, a record is late enough. */
void lag_wait_at_exit(__typeof__(roctracer_flush_activity) *flush) {
    flush_activity = flush;
    waiting_process = getpid();
    if (gettid() == getpid()) __cxa_thread_atexit_impl(on_main_thread_exit, NULL, &flush_activity);
}

void lag_note_launch(void) { launches++; }

void lag_note_dispatch(void) {
    if (dispatches++ == 0) (void)atexit(wait_for_kernels);
}

/* roctracer gives no result, so a launch without a kernel cannot be counted as lost. */
void lag_report(void) {
    if (dispatches < launches && dispatches)
        ctf_notify("roctracer reported %" PRIu64 " launches and %" PRIu64 " kernels: the rest failed, were captured "
                   "into a graph, or had not finished at exit", (uint64_t)launches, (uint64_t)dispatches);
}
