#include "runtime/hip_host_callbacks.h"

#include <stdlib.h>

#include "core/ctf.h"
#include "runtime/hsa_table.h"

enum { LESS_THAN = 2, HELD_VALUE = 2 };

struct handler {
    bool (*run)(int64_t value, void *data);
    void *data;
    hsa_handle held_signal;
};

static struct hsa_functions next;
/* Set while HIP's handler for a callback runs. */
static _Thread_local hsa_handle held_signal;

static bool run_handler(int64_t value, void *data) {
    struct handler *handler = data;
    held_signal = handler->held_signal;
    bool stays = handler->run(value, handler->data);
    held_signal = 0;
    if (!stays) free(handler);
    return stays;
}

static bool is_hips(const void *function) { return strstr(ctf_library_path(function), "libamdhip64"); }

/* A handler that finds earlier work unfinished registers itself again, on that work's signal. */
static hsa_status add_handler(hsa_handle signal, uint32_t condition, int64_t value, bool (*run)(int64_t, void *),
                              void *data) {
    hsa_handle held = condition == LESS_THAN && value == HELD_VALUE && is_hips(run) ? signal : held_signal;
    struct handler *handler = held ? malloc(sizeof *handler) : NULL;
    if (!handler) return next.amd_signal_async_handler(signal, condition, value, run, data);
    *handler = (struct handler){run, data, held};
    hsa_status status = next.amd_signal_async_handler(signal, condition, value, run_handler, handler);
    if (status != HSA_OK) free(handler);
    return status;
}

static int64_t load(hsa_handle signal) { return next.signal_load_relaxed(signal) - (signal == held_signal); }

void hip_host_callbacks_mend(void) {
    if (!hsa_slots.amd_signal_async_handler) return;
    next.amd_signal_async_handler = *hsa_slots.amd_signal_async_handler;
    next.signal_load_relaxed = *hsa_slots.signal_load_relaxed;
    HSA_HOOK(amd_signal_async_handler, add_handler);
    HSA_HOOK(signal_load_relaxed, load);
}
