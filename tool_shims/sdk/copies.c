#include "sdk/gpus.h"

static bool records_hip, records_hsa;

/* The copy's word holds its HIP call's id, and this flag unless it began during a pause. */
static const uint64_t IS_RECORDED = UINT64_C(1) << 63;

static void record_copy(const rocprofiler_callback_tracing_memory_copy_data_t *copy, uint64_t correlation_id) {
    int32_t source = gpu_index(copy->src_agent_id);
    int32_t destination = gpu_index(copy->dst_agent_id);
    enum ctf_operation_kind kind = ctf_copy_kind(source != NO_GPU, destination != NO_GPU);
    if (records_hsa)
        ctf_record_hsa_operation(&(struct ctf_hsa_op_begin){.correlation_id = correlation_id,
                                                            .kind = kind,
                                                            .bytes = copy->bytes,
                                                            .src_agent_id = source,
                                                            .dst_agent_id = destination},
                                 copy->start_timestamp, copy->end_timestamp);
    int32_t gpu = source == NO_GPU ? destination : source;
    if (records_hip && gpu != NO_GPU)
        ctf_record_hip_operation(&(struct ctf_hip_op_begin){.agent_id = (uint32_t)gpu,
                                                            .correlation_id = correlation_id,
                                                            .op = CTF_OPERATION_COPY,
                                                            .kind = kind,
                                                            .bytes = copy->bytes},
                                 copy->start_timestamp, copy->end_timestamp);
}

/* It enters on the thread that starts the copy, and exits on HSA's when the copy is done. */
static void on_copy(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t *state, void *unused) {
    (void)unused;
    const rocprofiler_callback_tracing_memory_copy_data_t *copy = record.payload;
    if (record.phase == ROCPROFILER_CALLBACK_PHASE_ENTER) {
        /* The runtime never completes a copy of nothing. */
        const struct ctf_thread *thread =
            (records_hip || records_hsa) && copy->bytes && ctf_recording() ? ctf_thread() : NULL;
        state->value = thread ? thread->hip_correlation_id | IS_RECORDED : 0;
        if (thread) ctf_expect_work(CTF_HSA_ACTIVITY, CTF_WORK_COPY, 1);
    } else if (state->value) {
        record_copy(copy, state->value & ~IS_RECORDED);
        ctf_work_arrived(CTF_HSA_ACTIVITY, CTF_WORK_COPY, 1);
    }
}

void copies_configure(rocprofiler_context_id_t context) {
    if (sdk_wants(CTF_HIP_ACTIVITY) || sdk_wants(CTF_HSA_ACTIVITY))
        sdk_listen(context, ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY, NULL, 0, on_copy, NULL);
}

void copies_attach(void) {
    records_hip = ctf_attach(CTF_HIP_ACTIVITY, CTF_BACKEND_SDK);
    records_hsa = ctf_attach(CTF_HSA_ACTIVITY, CTF_BACKEND_SDK);
}
