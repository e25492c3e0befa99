/* Uses HIP's hooks as roctracer does for torch.profiler, in either protocol, and prints what it is told.
 * It is modelled on roctracer's source: it finds them with dlsym, numbers calls from 1, and empties them to stop. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { OPERATIONS_DOMAIN = 2, CALLS_DOMAIN = 3, DISPATCH = 0, OPERATIONS = 3, IDS = 300, MAX_COMMANDS = 1 << 16 };

struct call {
    uint64_t correlation_id;
    uint32_t phase;
};

struct tail {
    uint64_t enter_time, phase_data;
    void (*enter)(uint32_t, struct call *), (*exit)(uint32_t, struct call *);
};

struct record {
    uint32_t domain, command, operation;
    uint64_t correlation_id;
};

static void *hip;
static size_t call_size;
static _Atomic uint64_t calls;
static _Atomic int notices, kernels;

#define HOOK(name, ...) ((int (*)())dlsym(hip, name))(__VA_ARGS__)

static void show_call(const char *side, uint32_t id, const struct call *call) {
    const char *(*name_of)(uint32_t) = dlsym(hip, "hipApiName");
    printf("%s %s %lu\n", side, name_of(id), call->correlation_id);
}

static void show_kernel(uint64_t correlation_id) {
    printf("kernel - %lu\n", correlation_id);
    kernels++;
}

/* ---- from 5.3.1 ---- */

static struct tail *tail_of(struct call *call) { return (struct tail *)((char *)call + call_size); }

static void enter(uint32_t id, struct call *call) {
    tail_of(call)->phase_data = ~call->correlation_id;
    show_call("enter", id, call);
}

static void leave(uint32_t id, struct call *call) {
    const struct tail *tail = tail_of(call);
    if (tail->enter_time != call->correlation_id || tail->phase_data != ~call->correlation_id) abort();
    show_call("exit", id, call);
}

static int on_event(uint32_t domain, uint32_t id, void *data) {
    if (domain == CALLS_DOMAIN) {
        struct call *call = data;
        call->correlation_id = ++calls;
        *tail_of(call) = (struct tail){call->correlation_id, 0, enter, leave};
    } else if (id == DISPATCH && data == (void *)1) {
        notices++;
    } else if (id == DISPATCH && data) {
        show_kernel(((struct record *)data)->correlation_id);
    }
    return 0;
}

/* ---- up to 5.3.0 ---- */

static _Thread_local union {
    struct call call;
    char bytes[2048];
} stack[8];
static _Thread_local int depth;
static uint64_t calls_of_commands[MAX_COMMANDS];

static void *on_activity(uint32_t id, void *record, const void *data, void *pool) {
    if (pool) return depth--, NULL;
    stack[depth].call = (struct call){++calls, 0};
    return &stack[depth++];
}

static void on_call(uint32_t domain, uint32_t id, const struct call *call, void *argument) {
    if (argument != &calls) abort();
    show_call(call->phase ? "exit" : "enter", id, call);
}

static void on_command(uint64_t id) { calls_of_commands[id % MAX_COMMANDS] = stack[depth - 1].call.correlation_id; }

static void on_record(uint32_t operation, struct record *record, void *pool) {
    record->correlation_id = calls_of_commands[record->correlation_id % MAX_COMMANDS];
    if (!record->correlation_id || pool != &kernels) abort();
    if (operation == DISPATCH) show_kernel(record->correlation_id);
}

void guest_start(const char *library, size_t size_of_call) {
    hip = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    call_size = size_of_call;
    if (dlsym(hip, "hipRegisterTracerCallback")) {
        HOOK("hipRegisterTracerCallback", on_event);
        return;
    }
    for (uint32_t id = 1; id < IDS; id++) {
        HOOK("hipRegisterApiCallback", id, on_call, &calls);
        HOOK("hipRegisterActivityCallback", id, on_activity, &calls);
    }
    HOOK("hipInitActivityCallback", on_command, on_record, &kernels);
    for (int operation = 0; operation < OPERATIONS; operation++) HOOK("hipEnableActivityCallback", operation, true);
}

int guest_kernels(void) { return kernels; }
int guest_notices(void) { return notices; }

void guest_stop(void) {
    if (dlsym(hip, "hipRegisterTracerCallback")) {
        HOOK("hipRegisterTracerCallback", NULL);
    } else {
        for (uint32_t id = 1; id < IDS; id++) HOOK("hipRemoveApiCallback", id), HOOK("hipRemoveActivityCallback", id);
        for (int operation = 0; operation < OPERATIONS; operation++)
            HOOK("hipEnableActivityCallback", operation, false);
    }
    fflush(stdout);
}
