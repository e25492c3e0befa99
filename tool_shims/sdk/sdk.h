/* The front end on rocprofiler-sdk. It uses callbacks and no buffer of the SDK's, so that a record is the
 * core's as soon as it exists. */
#pragma once
/* A callback whose signature a release has changed must stop the build. */
#pragma GCC diagnostic error "-Wincompatible-pointer-types"
/* HIP 7.1's headers use this name as only C++ may. */
typedef struct hipArrayMemoryRequirements hipArrayMemoryRequirements;
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/rocprofiler.h>

#include "core/ctf.h"

/* A function of the SDK that loaded us. We are not linked to one, as a framework may bring its own. */
#define SDK(name) ((__typeof__(&rocprofiler_##name))sdk_function("rocprofiler_" #name))
void *sdk_function(const char *name);
bool sdk_open(const char *path);
/* Whether the status is good. If not, tells the user that `what` is not recorded. */
bool sdk_check(rocprofiler_status_t status, const char *what);
void sdk_listen(rocprofiler_context_id_t context, rocprofiler_callback_tracing_kind_t kind,
                rocprofiler_tracing_operation_t *operations, size_t count, rocprofiler_callback_tracing_cb_t callback,
                void *data);

static inline bool sdk_wants(enum ctf_stream_type type) { return ctf_wants_domain(type, CTF_BACKEND_SDK); }

/* The `configure` functions run while the SDK starts, which is the only time when it takes services. That
 * may be in a process that never uses a GPU, so the `attach` functions wait for HSA. */
void calls_configure(rocprofiler_context_id_t context);
void markers_configure(rocprofiler_context_id_t context);
void copies_configure(rocprofiler_context_id_t context);
void copies_attach(void);
