#include "core/session/process.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/fork.h"
#include "core/session/housekeeping.h"
#include "core/session/thread.h"
#include "core/store/files.h"
#include "core/store/tables.h"

enum { EVENTS_PER_OPERATION = 2 };

static pthread_once_t opening = PTHREAD_ONCE_INIT;
static struct ctf_trace *trace;

/* A forked child starts this part afresh. */
static struct {
    pthread_mutex_t lock;
    _Atomic bool started;
    bool flushed_for_good;
    struct ctf_origin origin;
    struct ctf_tally *operations;
    struct ctf_merger *_Atomic mergers[CTF_STREAM_TYPES];
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

CTF_AFTER_FORK(leave_parent) { memset(&process, 0, sizeof process); }

/* With no launcher, or one that has gone, the process makes a trace of its own. */
static struct ctf_trace *create_own_trace(void) {
    const char *directory = ctf_or_empty(ctf_options.output);
    mkdir(directory, 0777);
    char env[64];
    (void)snprintf(env, sizeof env, "\tsource = \"record\";\n\tsimulated = %d;\n", ctf_options.simulated);
    struct ctf_trace_settings settings = {
        .directory = directory, .name = "CTF_trace", .env = env, .rank = ctf_rank_from_environment()};
    struct ctf_trace *own = ctf_trace_create(&settings, NULL);
    if (own) ctf_trace_notify(own, "process %d writes its trace to %s", getpid(), own->path);
    else dprintf(STDERR_FILENO, "ctf-plugin: cannot write a trace in %s: %s\n", directory, strerror(errno));
    return own;
}

static void open_trace(void) {
    if (ctf_options.run) trace = ctf_trace_join(ctf_options.run);
    if (!trace) trace = create_own_trace();
    ctf_clock_choose_source();
}

const struct ctf_origin *ctf_origin(void) {
    if (CTF_LIKELY(process.started)) return &process.origin;
    struct ctf_caller caller = ctf_save_caller();
    pthread_mutex_lock(&process.lock);
    if (!process.started) {
        process.origin = (struct ctf_origin){trace, (uint32_t)getpid(), ctf_rank_from_environment()};
        process.operations = ctf_trace_new_tally(trace, CTF_HIP_ACTIVITY, process.origin.pid);
        ctf_tables_add_process(&process.origin, program_invocation_short_name);
        process.flushed_for_good = !ctf_housekeeping_start(&process.origin);
        process.started = true;
    }
    pthread_mutex_unlock(&process.lock);
    ctf_restore_caller(caller);
    return &process.origin;
}

bool ctf_attach(enum ctf_stream_type type, enum ctf_backend backend) {
    if (!ctf_wants_domain(type, backend)) return false;
    struct ctf_caller caller = ctf_save_caller();
    pthread_once(&opening, open_trace);
    bool attached = trace && ctf_wants_rank(ctf_rank_from_environment());
    if (attached) {
        ctf_origin();
        trace->attached |= UINT64_C(1) << type;
        trace->backends |= UINT64_C(1) << backend;
        /* Each time, because it must run before the exit handlers of the runtime that just started. */
        (void)atexit(ctf_before_exit);
    } else if (trace) {
        trace->backends |= CTF_SKIPPED_A_RANK;
    }
    ctf_restore_caller(caller);
    return attached;
}

bool ctf_is_attached(void) { return process.started; }

void ctf_enable_probes(const struct ctf_api *api, struct ctf_probe *probes, size_t count) {
    size_t enabled = 0;
    for (struct ctf_probe *probe = probes; probe < probes + count; probe++) {
        if (!probe->name || !ctf_wants_function(api->stream_type, probe->name)) continue;
        ctf_choose_events(probe, ctf_options.arguments);
        enabled++;
    }
    if (enabled) ctf_tables_add_functions(ctf_origin(), api, probes, count);
    else ctf_notify("the filters leave no function of %s to trace", ctf_stream_names[api->stream_type].stream);
}

struct ctf_writer *ctf_open_record(enum ctf_stream_type type) {
    if (!process.mergers[type]) {
        const struct ctf_origin *origin = ctf_origin();
        pthread_mutex_lock(&process.lock);
        if (!process.mergers[type]) process.mergers[type] = ctf_merger_new(origin, type, 0);
        if (process.mergers[type] && process.flushed_for_good) ctf_merger_flush_all(process.mergers[type], true);
        pthread_mutex_unlock(&process.lock);
    }
    if (process.mergers[type]) return ctf_merger_open_record(process.mergers[type]);
    ctf_trace_lose(trace, CTF_LOSS_REASON_NO_MEMORY, EVENTS_PER_OPERATION);
    return NULL;
}

uint64_t ctf_submitted_records(void) {
    uint64_t records = 0;
    for (int type = 0; type < CTF_STREAM_TYPES; type++)
        if (process.mergers[type]) records += ctf_merger_arrivals(process.mergers[type]);
    return records;
}

void ctf_flush_mergers(bool everything, bool is_last) {
    pthread_mutex_lock(&process.lock);
    process.flushed_for_good |= is_last;
    for (int type = 0; type < CTF_STREAM_TYPES; type++) {
        if (!process.mergers[type]) continue;
        if (everything) ctf_merger_flush_all(process.mergers[type], is_last);
        else ctf_merger_flush_old(process.mergers[type]);
    }
    pthread_mutex_unlock(&process.lock);
}

static _Atomic uint64_t *awaited_events(void) {
    ctf_origin();
    return &process.operations->waiting;
}

void ctf_expect_work(enum ctf_stream_type type, enum ctf_work work, uint64_t count) {
    (void)type, (void)work;
    *awaited_events() += EVENTS_PER_OPERATION * count;
}
void ctf_work_arrived(enum ctf_stream_type type, enum ctf_work work, uint64_t count) {
    (void)type, (void)work;
    *awaited_events() -= EVENTS_PER_OPERATION * count;
}
uint64_t ctf_awaited_operations(void) { return *awaited_events() / EVENTS_PER_OPERATION; }

void ctf_notify(const char *format, ...) {
    struct ctf_caller caller = ctf_save_caller();
    char text[CTF_NOTICE_SIZE];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    pthread_once(&opening, open_trace);
    if (trace) ctf_trace_notify(trace, "%s", text);
    ctf_restore_caller(caller);
}
