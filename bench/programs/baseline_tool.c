/* The least that a tracer on HIP's hooks can be: callbacks that do nothing, with GPU records switched on.
 * With WITH_LTTNG, they give LTTng-UST the fields that we record for hipGetDevice. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { CALLS_DOMAIN = 3, MAX_IDS = 1024 };

struct call {
    uint64_t correlation_id;
    uint32_t phase;
    int *device;
};
static _Thread_local uint64_t calls __attribute__((tls_model("initial-exec")));

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"

static _Thread_local uint32_t thread_id __attribute__((tls_model("initial-exec")));
static uint32_t get_device_id;

static void begin(uint32_t id, struct call *call) {
    if (!thread_id) thread_id = (uint32_t)gettid();
    if (id == get_device_id)
        lttng_ust_tracepoint(bench, begin, thread_id, call->correlation_id, (uintptr_t)call->device);
}

static void end(uint32_t id, struct call *call) {
    if (id == get_device_id) lttng_ust_tracepoint(bench, end, thread_id, call->correlation_id, *call->device);
}
#else
static void begin(uint32_t id, struct call *call) { (void)id, (void)call; }
static void end(uint32_t id, struct call *call) { (void)id, (void)call; }
#endif

static int on_event(uint32_t domain, uint32_t id, void *data) {
    (void)id;
    if (domain != CALLS_DOMAIN) return 0;
    ((struct call *)data)->correlation_id = ++calls;
    void *phases[] = {begin, end};
    memcpy((char *)data + HIP_DATA_SIZE + 16, phases, sizeof phases);
    return 0;
}

static void *give_storage(uint32_t id, void *record, void *data, void *registered) {
    static _Thread_local union {
        struct call call;
        char bytes[HIP_DATA_SIZE];
    } storage __attribute__((tls_model("initial-exec")));
    (void)id, (void)record, (void)data;
    if (!registered) storage.call.phase = 0, storage.call.correlation_id = ++calls;
    return &storage;
}

static void on_call(uint32_t domain, uint32_t id, struct call *call) {
    (void)domain;
    if (call->phase) end(id, call);
    else begin(id, call);
}

static void ignore(void) {}

bool OnLoad(void) {
#ifdef WITH_LTTNG
    const char *(*name_of)(uint32_t) = dlsym(RTLD_DEFAULT, "hipApiName");
    while (strcmp(name_of(get_device_id), "hipGetDevice") != 0) get_device_id++;
#endif
    void (*register_one)(void *) = dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback");
    if (register_one) {
        register_one(on_event);
        return true;
    }
    int (*register_call)(uint32_t, void *, void *) = dlsym(RTLD_DEFAULT, "hipRegisterApiCallback");
    int (*register_storage)(uint32_t, void *, void *) = dlsym(RTLD_DEFAULT, "hipRegisterActivityCallback");
    void (*init_records)(void *, void *, void *) = dlsym(RTLD_DEFAULT, "hipInitActivityCallback");
    bool (*enable_records)(unsigned, bool) = dlsym(RTLD_DEFAULT, "hipEnableActivityCallback");
    for (uint32_t id = 1; id < MAX_IDS; id++)
        register_call(id, on_call, NULL), register_storage(id, give_storage, ignore);
    init_records(ignore, ignore, NULL);
    for (unsigned operation = 0; operation < 3; operation++) enable_records(operation, true);
    return true;
}
