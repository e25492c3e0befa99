#include <dlfcn.h>

#include "sdk/sdk.h"

static void *library;

bool sdk_open(const char *path) {
    if (!library) library = dlopen(path, RTLD_LAZY);
    return library;
}

static rocprofiler_status_t not_implemented(void) { return ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED; }

void *sdk_function(const char *name) {
    void *function = dlsym(library, name);
    return function ? function : (void *)not_implemented;
}

bool sdk_check(rocprofiler_status_t status, const char *what) {
    if (status == ROCPROFILER_STATUS_SUCCESS) return true;
    ctf_notify("rocprofiler-sdk refused %s: %s", what, ctf_or_empty(SDK(get_status_string)(status)));
    return false;
}

void sdk_listen(rocprofiler_context_id_t context, rocprofiler_callback_tracing_kind_t kind,
                rocprofiler_tracing_operation_t *operations, size_t count, rocprofiler_callback_tracing_cb_t callback,
                void *data) {
    sdk_check(SDK(configure_callback_tracing_service)(context, kind, operations, count, callback, data),
              "a tracing service");
}
