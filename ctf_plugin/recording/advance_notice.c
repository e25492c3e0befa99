// Stands in for HIP, in a process of its own, to learn whether a roctracer survives HIP 7.2's advance notice of a
// record.
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

// The exit statuses, which profilers.py knows.
enum { SURVIVED = 0, UNKNOWN = 1, CRASHED = 3 };
enum { OPERATIONS_DOMAIN = 2, DISPATCH = 0, ADVANCE_NOTICE = 1 };

// roctracer_properties_t
struct pool_properties {
    uint32_t mode;
    size_t buffer_size;
    void *allocate, *allocator;
    void (*take_records)(void);
    void *taker;
};

static int (*roctracers_callback)(uint32_t domain, uint32_t operation, uintptr_t record);

void hipRegisterTracerCallback(int (*callback)(uint32_t, uint32_t, uintptr_t)) { roctracers_callback = callback; }

static void ignore_records(void) {}

static void on_crash(int number) {
    (void)number;
    _exit(CRASHED);
}

void try_advance_notice(const char *path) {
    void *roctracer = dlopen(path, RTLD_LAZY);
    int (*open_pool)(struct pool_properties *) = roctracer ? dlsym(roctracer, "roctracer_open_pool") : NULL;
    int (*enable)(uint32_t) = roctracer ? dlsym(roctracer, "roctracer_enable_domain_activity") : NULL;
    struct pool_properties pool = {.buffer_size = 4096, .take_records = ignore_records};
    if (!open_pool || !enable || open_pool(&pool) || enable(OPERATIONS_DOMAIN) || !roctracers_callback) _exit(UNKNOWN);
    (void)signal(SIGSEGV, on_crash);
    roctracers_callback(OPERATIONS_DOMAIN, DISPATCH, ADVANCE_NOTICE);
    _exit(SURVIVED);
}
