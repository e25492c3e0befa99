/* HIP's hooks have room for one tracer. While we hold them another, such as torch.profiler's roctracer, is our guest.
 *
 * It finds the hooks with dlsym and gets stand-ins, which note here what it asks for. The HIP front end passes on to it
 * what HIP would have told it.
 */
#pragma once
#include <stdint.h>

enum { HIP_MAX_IDS = 1024 };

/* From 5.3.1. */
typedef int hip_tracer_callback(uint32_t domain, uint32_t id, void *data);
typedef void hip_phase_callback(uint32_t id, void *data);

/* Up to 5.3.0. */
typedef void hip_call_callback(uint32_t domain, uint32_t id, const void *data, void *argument);
typedef void *hip_activity_callback(uint32_t id, void *record, const void *data, void *argument);
typedef void hip_command_callback(uint64_t record_id);
typedef void hip_record_callback(uint32_t operation, void *record, void *argument);

struct hip_guest_function {
    hip_call_callback *on_call;
    hip_activity_callback *on_activity;
    void *call_argument, *activity_argument;
};

struct hip_guest {
    /* Null until the front end attaches, and the guest has the hooks to itself until then. */
    void (*_Atomic take_hooks)(void);
    hip_tracer_callback *_Atomic callback;
    hip_command_callback *_Atomic on_command;
    hip_record_callback *_Atomic on_record;
    void *_Atomic record_argument;
    _Atomic unsigned operations; /* a bit for each that it wants */
    struct hip_guest_function functions[HIP_MAX_IDS];
};

/* Our function of this name if it is one of HIP's hooks, else null. */
void *hip_stand_in_for(const char *name, void *real);
