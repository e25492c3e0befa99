/* See ../rocprofiler.h. */
#pragma once
#include <rocprofiler-sdk/fwd.h>

enum {
    ROCPROFILER_THREAD_TRACE_PARAMETER_TARGET_CU,
    ROCPROFILER_THREAD_TRACE_PARAMETER_SHADER_ENGINE_MASK,
    ROCPROFILER_THREAD_TRACE_PARAMETER_BUFFER_SIZE,
    ROCPROFILER_THREAD_TRACE_PARAMETER_SIMD_SELECT,
};

typedef struct {
    int type;
    union {
        uint64_t value;
    };
} rocprofiler_thread_trace_parameter_t;

typedef enum {
    ROCPROFILER_THREAD_TRACE_CONTROL_NONE,
    ROCPROFILER_THREAD_TRACE_CONTROL_START_AND_STOP,
} rocprofiler_thread_trace_control_flags_t;

typedef void (*rocprofiler_thread_trace_shader_data_callback_t)(rocprofiler_agent_id_t, int64_t, void *, size_t,
                                                                rocprofiler_user_data_t);
typedef rocprofiler_thread_trace_control_flags_t trace_callback(rocprofiler_agent_id_t, rocprofiler_queue_id_t,
                                                                rocprofiler_async_correlation_id_t,
                                                                rocprofiler_kernel_id_t, rocprofiler_dispatch_id_t,
                                                                void *, rocprofiler_user_data_t *);

rocprofiler_status_t
rocprofiler_configure_dispatch_thread_trace_service(rocprofiler_context_id_t, rocprofiler_agent_id_t,
                                                    rocprofiler_thread_trace_parameter_t *, size_t, trace_callback *,
                                                    rocprofiler_thread_trace_shader_data_callback_t, void *);
rocprofiler_status_t rocprofiler_configure_device_thread_trace_service(rocprofiler_context_id_t, rocprofiler_agent_id_t,
                                                                       rocprofiler_thread_trace_parameter_t *, size_t,
                                                                       rocprofiler_thread_trace_shader_data_callback_t,
                                                                       rocprofiler_user_data_t);
