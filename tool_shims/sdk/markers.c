/* rocTX, for when the shim is loaded by hand. The launcher's preloaded hooks serve either rocTX library. */
#include "sdk/sdk.h"

static bool is_attached;

static void attach(void) { is_attached = ctf_attach(CTF_ROCTX, CTF_BACKEND_SDK); }

static void write_now(enum ctf_annotation_kind kind, uint64_t range_id, const char *message) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    if (is_attached) ctf_annotate(kind, range_id, message);
}

/* At the call's exit, when a range has its id. */
static void on_marker(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t *unused, void *nothing) {
    (void)unused, (void)nothing;
    if (record.phase != ROCPROFILER_CALLBACK_PHASE_EXIT) return;
    const rocprofiler_callback_tracing_marker_api_data_t *call = record.payload;
    switch (record.operation) {
    case ROCPROFILER_MARKER_CORE_API_ID_roctxMarkA: write_now(CTF_MARK, 0, call->args.roctxMarkA.message); break;
    case ROCPROFILER_MARKER_CORE_API_ID_roctxRangePushA:
        write_now(CTF_PUSH, 0, call->args.roctxRangePushA.message);
        break;
    case ROCPROFILER_MARKER_CORE_API_ID_roctxRangePop:
        if (call->retval.int32_t_retval >= 0) write_now(CTF_POP, 0, NULL);
        break;
    case ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStartA:
        write_now(CTF_START, call->retval.roctx_range_id_t_retval, call->args.roctxRangeStartA.message);
        break;
    case ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStop: write_now(CTF_STOP, call->args.roctxRangeStop.id, NULL); break;
    default: break;
    }
}

void markers_configure(rocprofiler_context_id_t context) {
    if (sdk_wants(CTF_ROCTX))
        sdk_listen(context, ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API, NULL, 0, on_marker, NULL);
}
