/* roctracer's exit handler stops tracing at once, and loses the last kernels; _exit and exec lose all that
 * it holds. So each of them first waits here while records keep coming. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "roctracer/plugin.h"

/* The quiet time is several of the flush intervals that the launcher sets, so that every launch is known. */
static const uint64_t QUIET_TIME = 40 * CTF_MILLISECOND, PATIENCE = 500 * CTF_MILLISECOND, MAX_WAIT = 2 * CTF_SECOND;

static _Atomic uint64_t launches, dispatches;
static __typeof__(roctracer_flush_activity) *flush_activity;
static _Atomic pid_t listening_in; /* A child of vfork runs no reset. */

CTF_AFTER_FORK(forget_launches) {
    launches = dispatches = 0;
    listening_in = 0;
}

extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *); /* NOLINT(bugprone-reserved-identifier) */

/* roctracer gives no result, so a launch without a kernel cannot be counted as lost. */
static void report_missing_kernels(void) {
    if (dispatches < launches)
        ctf_notify("roctracer reported %" PRIu64 " launches and %" PRIu64 " kernels: the rest failed, were captured "
                   "into a graph, or had not finished at exit",
                   (uint64_t)launches, (uint64_t)dispatches);
}

static void wait_for_records(void) {
    if (listening_in != getpid()) return;
    uint64_t start = ctf_system_time();
    uint64_t last_arrival = start;
    for (uint64_t now = start, seen = 0; now - start < MAX_WAIT; now = ctf_system_time()) {
        flush_activity();
        if (seen != ctf_submitted_records()) last_arrival = now;
        seen = ctf_submitted_records();
        if (now - last_arrival > (dispatches < launches ? PATIENCE : QUIET_TIME)) break;
        ctf_sleep(CTF_MILLISECOND);
    }
    if (ctf_origin()->trace->has_launcher) report_missing_kernels();
}

static void wait_for_the_last_time(void) {
    wait_for_records();
    listening_in = 0;
}

static void on_main_thread_exit(void *unused) {
    (void)unused;
    wait_for_the_last_time();
}

/* roctracer registers its handler just after it has started us, and the later handler runs first. But a
 * thread's destructors precede them all; and where HSA starts on another thread, a record is late enough. */
void lag_wait_at_exit(__typeof__(roctracer_flush_activity) *flush) {
    flush_activity = flush;
    listening_in = getpid();
    ctf_before_finishing(wait_for_records);
    if (gettid() == getpid()) __cxa_thread_atexit_impl(on_main_thread_exit, NULL, (void *)&flush_activity);
}

void lag_note_launch(void) { launches++; }

void lag_note_dispatch(void) {
    if (dispatches++ == 0) (void)atexit(wait_for_the_last_time);
}

void lag_finish(void) {
    listening_in = 0;
    /* Under AMD's rocprof, --hsa-trace switches HIP's records off. */
    if (dispatches) report_missing_kernels();
}
