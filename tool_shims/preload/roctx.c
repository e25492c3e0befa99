/* rocTX. We stand in front of the program's own library, whichever it is, and pass every call on.
 * Its single callback slot stays free for other profilers. */
#include <dlfcn.h>

#include "core/ctf.h"
#include "preload/symbols.h"

/* It starts like `enum ctf_annotation_kind`. */
enum function { MARK, PUSH, POP, START, STOP, PAUSE, RESUME, TRACER_START, TRACER_STOP, FUNCTIONS };
enum { MAX_DEPTH = 256 };

static const char *const NAMES[FUNCTIONS] = {"roctxMarkA",          "roctxRangePushA", "roctxRangePop",
                                             "roctxRangeStartA",    "roctxRangeStop",  "roctxProfilerPause",
                                             "roctxProfilerResume", "roctracer_start", "roctracer_stop"};
static void *_Atomic real_functions[FUNCTIONS];

/* A range's end is recorded only if its begin was. */
enum fate { SKIPPED, WRITTEN, LOST };
static _Thread_local struct {
    size_t depth;
    uint8_t fates[MAX_DEPTH];
} pushed;
CTF_MAP(started, enum fate);

static void *real(enum function function) {
    static const char *const libraries[] = {"libroctx64", "librocprofiler-sdk-roctx", "libroctracer64"};
    void *found = real_functions[function];
    if (CTF_LIKELY(found)) return found;
    found = real_dlsym(RTLD_NEXT, NAMES[function]);
    /* A framework's copy is in local scope. */
    for (size_t i = 0; !found && i < sizeof libraries / sizeof *libraries; i++) {
        void *library = ctf_loaded_library(libraries[i]);
        if (library) found = real_dlsym(library, NAMES[function]);
    }
    real_functions[function] = found;
    return found;
}

CTF_AFTER_FORK(forget_ranges) { memset(pushed.fates, SKIPPED, sizeof pushed.fates); }

static bool is_attached;

static void attach(void) { is_attached = ctf_attach(CTF_ROCTX, CTF_BACKEND_RUNTIME); }

static bool is_recording(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    return is_attached && ctf_recording();
}

static enum fate write_event(enum function function, uint64_t range_id, const char *message) {
    return ctf_annotate((enum ctf_annotation_kind)function, range_id, message) ? WRITTEN : LOST;
}

static void end_range(enum function function, uint64_t range_id, enum fate begin) {
    if (begin == WRITTEN) write_event(function, range_id, NULL);
    else if (begin == LOST && ctf_thread()) ctf_lose_end(ctf_thread(), CTF_ROCTX);
}

EXPORT void roctxMarkA(const char *message) {
    if (is_recording()) write_event(MARK, 0, message);
    void (*next)(const char *) = real(MARK);
    if (next) next(message);
}

EXPORT int roctxRangePushA(const char *message) {
    size_t depth = pushed.depth++;
    if (depth < MAX_DEPTH) pushed.fates[depth] = is_recording() ? write_event(PUSH, 0, message) : SKIPPED;
    else if (is_recording()) ctf_lose(CTF_ROCTX, CTF_LOSS_REASON_TOO_DEEP, 2);
    int (*next)(const char *) = real(PUSH);
    return next ? next(message) : (int)depth;
}

EXPORT int roctxRangePop(void) {
    int depth = pushed.depth ? (int)--pushed.depth : -1;
    if (depth >= 0 && depth < MAX_DEPTH) end_range(POP, 0, pushed.fates[depth]);
    int (*next)(void) = real(POP);
    return next ? next() : depth;
}

EXPORT uint64_t roctxRangeStartA(const char *message) {
    static _Atomic uint64_t ranges;
    uint64_t (*next)(const char *) = real(START);
    uint64_t id = next ? next(message) : ++ranges;
    if (!is_recording()) return id;
    if (!started_put(id, write_event(START, id, message))) ctf_lose(CTF_ROCTX, CTF_LOSS_REASON_NO_MEMORY, 1);
    return id;
}

EXPORT void roctxRangeStop(uint64_t id) {
    enum fate begin = SKIPPED;
    started_take(id, &begin);
    end_range(STOP, id, begin);
    void (*next)(uint64_t) = real(STOP);
    if (next) next(id);
}

static int pause_or_resume(enum function function, uint64_t thread_id) {
    ctf_set_paused(function == PAUSE);
    int (*next)(uint64_t) = real(function);
    return next ? next(thread_id) : 0;
}

EXPORT int roctxProfilerPause(uint64_t thread_id) { return pause_or_resume(PAUSE, thread_id); }
EXPORT int roctxProfilerResume(uint64_t thread_id) { return pause_or_resume(RESUME, thread_id); }

/* These are rocprof's way to follow `--trace-start off`. Otherwise they come from some other profiler. */
static void start_or_stop(enum function function) {
    if (ctf_options.starts_paused) ctf_set_paused(function == TRACER_STOP);
    void (*next)(void) = real(function);
    if (next) next();
}

EXPORT void roctracer_start(void) { start_or_stop(TRACER_START); }
EXPORT void roctracer_stop(void) { start_or_stop(TRACER_STOP); }

void *roctx_stand_in_for(const char *name, void *real_function) {
    void *const ours[FUNCTIONS] = {roctxMarkA,          roctxRangePushA, roctxRangePop,
                                   roctxRangeStartA,    roctxRangeStop,  roctxProfilerPause,
                                   roctxProfilerResume, roctracer_start, roctracer_stop};
    for (int function = 0; function < FUNCTIONS; function++) {
        if (strcmp(name, NAMES[function]) != 0) continue;
        if (real_function != ours[function]) real_functions[function] = real_function;
        return ours[function];
    }
    return NULL;
}
