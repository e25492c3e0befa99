#include "preload/hip_guest.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "preload/symbols.h"

enum { SUCCESS = 0, INVALID_VALUE = 1, OPERATION_TYPES = 3 };

static struct hip_guest guest;

static struct {
    void (*register_tracer)(hip_tracer_callback *callback);
    int (*register_call)(uint32_t id, hip_call_callback *callback, void *argument);
    int (*register_activity)(uint32_t id, hip_activity_callback *callback, void *argument);
    int (*remove_call)(uint32_t id);
    int (*remove_activity)(uint32_t id);
    void (*init_records)(hip_command_callback *on_command, hip_record_callback *on_record, void *argument);
    bool (*enable_records)(unsigned operation, bool is_enabled);
} real;

EXPORT struct hip_guest *ctf_hip_guest(void) { return &guest; }

/* If the front end attaches on another thread meanwhile, it must have the last word. */
#define UNLESS_HOSTED(call) \
    do { \
        if (guest.take_hooks) break; \
        call; \
        if (guest.take_hooks) guest.take_hooks(); \
    } while (0)

static void register_tracer(hip_tracer_callback *callback) {
    guest.callback = callback;
    UNLESS_HOSTED(real.register_tracer(callback));
}

/* An argument is stored first, and stays after a removal, for the calls that other threads are making. */
static int register_call(uint32_t id, hip_call_callback *callback, void *argument) {
    if (id >= HIP_MAX_IDS) return INVALID_VALUE;
    guest.functions[id].call_argument = argument;
    __atomic_store_n(&guest.functions[id].on_call, callback, __ATOMIC_SEQ_CST);
    UNLESS_HOSTED(real.register_call(id, callback, argument));
    return SUCCESS;
}

static int register_activity(uint32_t id, hip_activity_callback *callback, void *argument) {
    if (id >= HIP_MAX_IDS) return INVALID_VALUE;
    guest.functions[id].activity_argument = argument;
    __atomic_store_n(&guest.functions[id].on_activity, callback, __ATOMIC_SEQ_CST);
    UNLESS_HOSTED(real.register_activity(id, callback, argument));
    return SUCCESS;
}

static int remove_call(uint32_t id) {
    if (id >= HIP_MAX_IDS) return INVALID_VALUE;
    __atomic_store_n(&guest.functions[id].on_call, NULL, __ATOMIC_SEQ_CST);
    UNLESS_HOSTED(real.remove_call(id));
    return SUCCESS;
}

static int remove_activity(uint32_t id) {
    if (id >= HIP_MAX_IDS) return INVALID_VALUE;
    __atomic_store_n(&guest.functions[id].on_activity, NULL, __ATOMIC_SEQ_CST);
    UNLESS_HOSTED(real.remove_activity(id));
    return SUCCESS;
}

static void init_records(hip_command_callback *on_command, hip_record_callback *on_record, void *argument) {
    guest.record_argument = argument;
    guest.on_record = on_record;
    guest.on_command = on_command;
    UNLESS_HOSTED(real.init_records(on_command, on_record, argument));
}

static bool enable_records(unsigned operation, bool is_enabled) {
    if (operation >= OPERATION_TYPES) return false;
    if (is_enabled) guest.operations |= 1U << operation;
    else guest.operations &= ~(1U << operation);
    UNLESS_HOSTED(real.enable_records(operation, is_enabled));
    return true;
}

void *hip_stand_in_for(const char *name, void *function) {
    static const struct {
        const char *name;
        void *stand_in, *real;
    } hooks[] = {
        {"hipRegisterTracerCallback", register_tracer, &real.register_tracer},
        {"hipRegisterApiCallback", register_call, &real.register_call},
        {"hipRegisterActivityCallback", register_activity, &real.register_activity},
        {"hipRemoveApiCallback", remove_call, &real.remove_call},
        {"hipRemoveActivityCallback", remove_activity, &real.remove_activity},
        {"hipInitActivityCallback", init_records, &real.init_records},
        {"hipEnableActivityCallback", enable_records, &real.enable_records},
    };
    for (size_t i = 0; i < sizeof hooks / sizeof *hooks; i++) {
        if (strcmp(hooks[i].name, name) != 0) continue;
        memcpy(hooks[i].real, &function, sizeof function);
        return hooks[i].stand_in;
    }
    return NULL;
}
