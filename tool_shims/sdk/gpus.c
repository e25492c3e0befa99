#include "sdk/gpus.h"

const rocprofiler_agent_v0_t *gpus[MAX_GPUS];
int32_t gpu_count;

/* They come in the driver's order, with those that are hidden from the program. */
static rocprofiler_status_t keep_gpus(rocprofiler_agent_version_t version, const void **agents, size_t count,
                                      void *unused) {
    (void)version, (void)unused;
    gpu_count = 0;
    for (size_t i = 0; i < count && gpu_count < MAX_GPUS; i++) {
        const rocprofiler_agent_v0_t *agent = agents[i];
        if (agent->type == ROCPROFILER_AGENT_TYPE_GPU) gpus[gpu_count++] = agent;
    }
    return ROCPROFILER_STATUS_SUCCESS;
}

bool gpus_list(void) {
    return sdk_check(SDK(query_available_agents)(ROCPROFILER_AGENT_INFO_VERSION_0, keep_gpus, sizeof **gpus, NULL),
                     "to list the GPUs");
}

int32_t gpu_index(rocprofiler_agent_id_t agent) {
    for (int32_t i = 0; i < gpu_count; i++)
        if (gpus[i]->id.handle == agent.handle) return i;
    return NO_GPU;
}

/* For ctf_plugin/recording/sdk_query.py, as is the next. Returns the number of GPUs, or -1. */
EXPORT int32_t ctf_sdk_count_gpus(const char *sdk_path) { return sdk_open(sdk_path) && gpus_list() ? gpu_count : -1; }

EXPORT const char *ctf_sdk_gpu_architecture(int32_t gpu) { return gpus[gpu]->name; }
