#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_events.h"

#if !defined(LTTNG_EVENTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define LTTNG_EVENTS_H
#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(bench, begin, LTTNG_UST_TP_ARGS(uint32_t, thread, uint64_t, id, uint64_t, device),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(uint32_t, thread_id, thread)
                                                   lttng_ust_field_integer(uint64_t, correlation_id, id)
                                                       lttng_ust_field_integer_hex(uint64_t, deviceId, device)))
LTTNG_UST_TRACEPOINT_EVENT(bench, end, LTTNG_UST_TP_ARGS(uint32_t, thread, uint64_t, id, int32_t, device),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(uint32_t, thread_id, thread)
                                                   lttng_ust_field_integer(uint64_t, correlation_id, id)
                                                       lttng_ust_field_integer(int32_t, deviceId, device)
                                                           lttng_ust_field_integer(int32_t, result, 0)))
#endif

#include <lttng/tracepoint-event.h>
