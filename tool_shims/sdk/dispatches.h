/* Kernel dispatches, and what is collected from inside the chosen ones. */
#pragma once
#include "sdk/sdk.h"

void dispatches_configure(rocprofiler_context_id_t context);
void dispatches_attach(void);

/* For the SDK's questions about a dispatch, which follow its announcement on the same thread. */
bool dispatches_is_chosen(uint64_t dispatch_id);

struct collector {
    /* Returns whether the user asked for it and the SDK agreed. The rest is called only then, if not null. */
    bool (*configure)(rocprofiler_context_id_t context);
    void (*attach)(void);
    void (*on_code_object)(const rocprofiler_callback_tracing_code_object_load_data_t *object);
    void (*on_enqueue)(const struct ctf_kernel_event_begin *kernel, bool is_chosen);
    void (*on_completion)(const struct ctf_kernel_event_begin *kernel, uint64_t begin);
};

/* They use the SDK's least stable interfaces. One that does not compile against a release is left out. */
extern const struct collector counter_collector __attribute__((weak)), thread_trace_collector __attribute__((weak));
