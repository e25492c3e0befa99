/* What the shim uses of rocprofiler-sdk 1.0 and Triton's copy of its headers lacks. Only the double
 * implements this, so the layouts need not be AMD's. */
#pragma once
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/callback_tracing.h>
#include <rocprofiler-sdk/hip/runtime_api_id.h>
#include <rocprofiler-sdk/marker/api_id.h>
#include <rocprofiler-sdk/version.h>

typedef struct {
    rocprofiler_timestamp_t start_timestamp, end_timestamp;
    rocprofiler_kernel_dispatch_info_t dispatch_info;
} rocprofiler_callback_tracing_kernel_dispatch_data_t, rocprofiler_dispatch_counting_service_data_t;

typedef struct {
    rocprofiler_timestamp_t start_timestamp, end_timestamp;
    rocprofiler_agent_id_t dst_agent_id, src_agent_id;
    uint64_t bytes;
} rocprofiler_callback_tracing_memory_copy_data_t;

typedef struct {
    const char *name, *description, *block, *expression;
    uint8_t is_derived;
} rocprofiler_counter_info_v0_t;

typedef void table_callback(rocprofiler_intercept_table_t, uint64_t, uint64_t, void **, uint64_t, void *);
typedef rocprofiler_status_t counters_callback(rocprofiler_agent_id_t, rocprofiler_counter_id_t *, size_t, void *);
typedef void config_callback(rocprofiler_dispatch_counting_service_data_t, rocprofiler_counter_config_id_t *,
                             rocprofiler_user_data_t *, void *);
typedef void values_callback(rocprofiler_dispatch_counting_service_data_t, rocprofiler_counter_record_t *, size_t,
                             rocprofiler_user_data_t, void *);

const char *rocprofiler_get_status_string(rocprofiler_status_t);
rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *);
rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t);
rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t);
rocprofiler_status_t rocprofiler_at_intercept_table_registration(table_callback *, int, void *);
rocprofiler_status_t rocprofiler_query_callback_tracing_kind_operation_name(rocprofiler_callback_tracing_kind_t,
                                                                            rocprofiler_tracing_operation_t,
                                                                            const char **, uint64_t *);
rocprofiler_status_t rocprofiler_iterate_agent_supported_counters(rocprofiler_agent_id_t, counters_callback *, void *);
rocprofiler_status_t rocprofiler_query_counter_info(rocprofiler_counter_id_t, rocprofiler_counter_info_version_id_t,
                                                    void *);
rocprofiler_status_t rocprofiler_query_record_counter_id(rocprofiler_counter_instance_id_t, rocprofiler_counter_id_t *);
rocprofiler_status_t rocprofiler_create_counter_config(rocprofiler_agent_id_t, rocprofiler_counter_id_t *, size_t,
                                                       rocprofiler_counter_config_id_t *);
rocprofiler_status_t rocprofiler_configure_callback_dispatch_counting_service(rocprofiler_context_id_t,
                                                                              config_callback *, void *,
                                                                              values_callback *, void *);
