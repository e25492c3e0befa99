#include "runtime/agents.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/compiler.h"

enum { INFO_DEVICE = 17, INFO_DRIVER_NODE = 0xa004, INFO_UUID = 0xa011 };
enum { DEVICE_CPU = 0, DEVICE_GPU = 1, MAX_GPUS = 256 };

static struct {
    hsa_handle agent;
    int32_t node;
} gpus[MAX_GPUS];
static int32_t gpu_count, cpu_count;
static int32_t hip_devices[MAX_GPUS], hip_device_count;

static hsa_status add_agent(hsa_handle agent, void *unused) {
    (void)unused;
    uint32_t device = 0;
    hsa.agent_get_info(agent, INFO_DEVICE, &device);
    cpu_count += device == DEVICE_CPU;
    if (device == DEVICE_GPU && gpu_count < MAX_GPUS) {
        gpus[gpu_count].agent = agent;
        hsa.agent_get_info(agent, INFO_DRIVER_NODE, &gpus[gpu_count++].node);
    }
    return HSA_OK;
}

/* An item of HIP's list is a place among HSA's GPUs, or the start of a UUID. */
static int32_t place_named_by(const char *item) {
    for (int32_t i = 0; i < gpu_count && strncmp(item, "GPU-", strlen("GPU-")) == 0; i++) {
        char uuid[32] = "";
        hsa.agent_get_info(gpus[i].agent, INFO_UUID, uuid);
        if (strncmp(uuid, item, strcspn(item, ",")) == 0) return i;
    }
    return (int32_t)strtol(item, NULL, 10);
}

static void list_hip_devices(void) {
    const char *list = getenv("HIP_VISIBLE_DEVICES");
    if (!list || !*list) list = getenv("CUDA_VISIBLE_DEVICES");
    for (hip_device_count = 0; list && *list && hip_device_count < MAX_GPUS; list = strchr(list, ',')) {
        list += *list == ',';
        hip_devices[hip_device_count++] = place_named_by(list);
    }
}

void agents_list(void) {
    gpu_count = cpu_count = 0;
    hsa.iterate_agents(add_agent, NULL);
    list_hip_devices();
}

/* The driver numbers processors first. */
int32_t agent_id_of_node(int32_t driver_node) { return driver_node - cpu_count; }

int32_t agent_id_of(hsa_handle agent) {
    for (int32_t i = 0; i < gpu_count; i++)
        if (gpus[i].agent == agent) return agent_id_of_node(gpus[i].node);
    return AGENT_HOST;
}

/* For the other shims, which find it with ctf_find_loaded_function. */
EXPORT int32_t ctf_agent_of_hip_device(int32_t device) { return agent_id_of_hip_device(device); }

int32_t agent_id_of_hip_device(int32_t device) {
    int32_t index = device >= 0 && device < hip_device_count ? hip_devices[device] : device;
    return index >= 0 && index < gpu_count ? agent_id_of_node(gpus[index].node) : device;
}
