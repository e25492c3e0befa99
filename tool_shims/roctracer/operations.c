#include <dlfcn.h>

#include "roctracer/plugin.h"

enum { HIP_DISPATCH = 0, HSA_COPY = 1, AGENT_INFO_DEVICE = 17, DEVICE_CPU = 0, UNKNOWN_AGENT = -1 };

_Static_assert(sizeof(struct ctf_hip_record) == sizeof(roctracer_record_t), "HIP's records pass through unchanged");

static bool records_hip, records_hsa;
static int32_t cpu_count;

static int count_cpu(uint64_t agent, void *get_info) {
    uint32_t device = 0;
    ((int (*)(uint64_t, int, void *))get_info)(agent, AGENT_INFO_DEVICE, &device);
    cpu_count += device == DEVICE_CPU;
    return 0;
}

void operations_attach(void) {
    records_hip = ctf_loaded_library("libamdhip64") && ctf_attach(CTF_HIP_ACTIVITY, CTF_BACKEND_ROCTRACER);
    records_hsa = ctf_attach(CTF_HSA_ACTIVITY, CTF_BACKEND_ROCTRACER);
    void *hsa = ctf_loaded_library("libhsa-runtime64");
    int (*iterate_agents)(int (*)(uint64_t, void *), void *) = hsa ? dlsym(hsa, "hsa_iterate_agents") : NULL;
    cpu_count = 0;
    if (iterate_agents) iterate_agents(count_cpu, dlsym(hsa, "hsa_agent_get_info"));
}

static void write_hip_operation(const roctracer_record_t *record) {
    struct ctf_hip_op_begin operation = ctf_describe_hip_operation(&CTF_LOAD(struct ctf_hip_record, record, 0));
    /* HIP gives the driver's node, and the driver numbers processors first. */
    operation.agent_id = (uint32_t)(record->device_id - cpu_count);
    operation.correlation_id = unique_correlation_id(record->correlation_id);
    if (record->op == HIP_DISPATCH) operation.kernel_name = ctf_kernel_name(record->kernel_name);
    ctf_record_hip_operation(&operation, record->begin_ns, record->end_ns);
}

void operations_write(const roctracer_record_t *record) {
    bool is_hip = records_hip && record->domain == ACTIVITY_DOMAIN_HIP_OPS;
    if (is_hip && record->op == HIP_DISPATCH) lag_note_dispatch();
    if (!ctf_was_recording(record->begin_ns)) return;
    if (is_hip) write_hip_operation(record);
    /* roctracer keeps no more of a copy than its times. */
    if (records_hsa && record->domain == ACTIVITY_DOMAIN_HSA_OPS && record->op == HSA_COPY)
        ctf_record_hsa_operation(
            &(struct ctf_hsa_op_begin){.correlation_id = unique_correlation_id(record->correlation_id),
                                       .src_agent_id = UNKNOWN_AGENT,
                                       .dst_agent_id = UNKNOWN_AGENT},
            record->begin_ns, record->end_ns);
}
