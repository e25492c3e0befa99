#include "core/session/housekeeping.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/fork.h"
#include "core/session/process.h"
#include "core/session/window.h"
#include "core/store/losses.h"

/* GPU records lag behind a synchronisation. An exit waits while they keep coming, within limits. */
static const uint64_t QUIET_TIME = 3 * CTF_MILLISECOND, PATIENCE = 500 * CTF_MILLISECOND;
static const uint64_t MAX_GPU_WAIT = 3 * CTF_SECOND, MAX_FINISH_WAIT = 5 * CTF_SECOND;
enum { MAX_COLLECTORS = 4 };

static void (*_Atomic collectors[MAX_COLLECTORS])(void);
static void (*_Atomic wait_for_profiler)(void);
static struct ctf_trace *trace;
static _Atomic pid_t running_in;
static sem_t wake;
static _Atomic uint64_t requests, served;
static _Atomic bool is_exiting, main_thread_left;

void ctf_before_each_flush(void (*collect)(void)) {
    for (int i = 0; i < MAX_COLLECTORS; i++) {
        void (*found)(void) = NULL;
        if (atomic_compare_exchange_strong(&collectors[i], &found, collect) || found == collect) return;
    }
}

void ctf_before_finishing(void (*wait)(void)) { wait_for_profiler = wait; }

/* What the collectors hold is the parent's. */
CTF_AFTER_FORK(forget_collectors) {
    for (int i = 0; i < MAX_COLLECTORS; i++) collectors[i] = NULL;
}

static void collect(void) {
    for (int i = 0; i < MAX_COLLECTORS && collectors[i]; i++) collectors[i]();
}

static void wait_for_gpu_records(void) {
    static uint64_t given_up_on;
    uint64_t start = ctf_system_time();
    uint64_t last_arrival = start;
    uint64_t arrivals = UINT64_MAX;
    for (uint64_t now = start; now - start < MAX_GPU_WAIT; now = ctf_system_time()) {
        collect();
        if (arrivals != ctf_submitted_records()) last_arrival = now;
        arrivals = ctf_submitted_records();
        /* With nothing awaited, the rest of a graph's kernels may still be on their way. */
        uint64_t awaited = ctf_awaited_operations();
        if (awaited > given_up_on ? now - last_arrival > PATIENCE : !arrivals || now - last_arrival > QUIET_TIME) break;
        ctf_sleep(200 * CTF_MICROSECOND);
    }
    given_up_on = ctf_awaited_operations();
}

static void flush(bool everything, bool is_last) {
    ctf_flush_mergers(everything, is_last);
    ctf_streams_flush();
    /* Records may still come while the runtime shuts down, so a launcher that is alive knows better. */
    if (is_last && (!trace->has_launcher || kill((pid_t)trace->owner, 0)))
        ctf_trace_settle(trace, (uint32_t)running_in);
    ctf_losses_publish(trace);
}

static void *keep_house(void *unused) {
    (void)unused;
    uint64_t next_flush = 0;
    while (!main_thread_left) {
        uint64_t request = requests;
        if (request != served) {
            if (wait_for_profiler) wait_for_profiler();
            wait_for_gpu_records();
            flush(true, is_exiting);
            served = request;
        }
        uint64_t now = ctf_system_time();
        if (now >= next_flush) {
            if (!is_exiting) collect();
            flush(false, false);
            next_flush = now + ctf_options.flush_interval;
        }
        uint64_t next_update = ctf_window_update(trace, now);
        ctf_wait_for(&wake, (next_update < next_flush ? next_update : next_flush) - now);
    }
    flush(true, true);
    running_in = 0;
    return NULL;
}

bool ctf_start_thread(void *(*run)(void *), const char *name) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        errno = error;
        return false;
    }
    pthread_setname_np(thread, name);
    pthread_detach(thread);
    return true;
}

bool ctf_housekeeping_start(const struct ctf_origin *origin) {
    trace = origin->trace;
    requests = served = 0;
    is_exiting = false;
    sem_init(&wake, 0, 0);
    ctf_window_update(trace, ctf_system_time());
    running_in = (pid_t)origin->pid;
    if (ctf_start_thread(keep_house, "ctf-plugin")) return true;
    running_in = 0;
    ctf_trace_notify(trace, "cannot start a thread (%s): pausing is off, and the last kernels may be missing",
                     strerror(errno));
    return false;
}

static void finish(bool for_good) {
    if (running_in != getpid()) return;
    int error = errno;
    if (for_good) is_exiting = true;
    uint64_t request = ++requests;
    sem_post(&wake);
    uint64_t deadline = ctf_system_time() + MAX_FINISH_WAIT;
    while (running_in && served < request && ctf_system_time() < deadline) ctf_sleep(100 * CTF_MICROSECOND);
    errno = error;
}

void ctf_before_exit(void) { finish(true); }
void ctf_before_exec(void) { finish(false); }

/* After pthread_exit in main, a process ends with its last thread, which must not be ours. */
static void on_main_thread_exit(void *unused) {
    (void)unused;
    main_thread_left = true;
}

__attribute__((constructor)) static void watch_main_thread(void) {
    static pthread_key_t key;
    if (gettid() == getpid() && pthread_key_create(&key, on_main_thread_exit) == 0) pthread_setspecific(key, &key);
}
