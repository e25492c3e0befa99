#include "runtime/kernel_symbols.h"

#include <stdlib.h>

#include "core/ctf.h"

enum { SYMBOL_TYPE = 0, SYMBOL_NAME_LENGTH = 1, SYMBOL_NAME = 2, SYMBOL_KERNEL_OBJECT = 22, SYMBOL_IS_KERNEL = 1 };
enum { AGENT_NAME = 0, LOADER_EXTENSION = 0x201 };

/* LLVM's "AMDGPU usage" guide describes it. */
struct kernel_descriptor {
    uint8_t sizes[44];
    uint32_t resources_3, resources_1, resources_2;
    uint16_t properties;
};
enum { WAVES_OF_32 = 1 << 10 };

/* By kernel object: the symbol, then the register counts and the name. A framework loads 100,000 kernels
 * and runs a few, so those are looked up on first use. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ctf_map kernels;
static hsa_status (*query_host_address)(uint64_t device_address, const struct kernel_descriptor **host_address);

static hsa_status add_symbol(hsa_handle executable, hsa_handle symbol, void *unused) {
    (void)executable, (void)unused;
    uint32_t type = 0;
    uint64_t object = 0;
    if (hsa.executable_symbol_get_info(symbol, SYMBOL_TYPE, &type) == HSA_OK && type == SYMBOL_IS_KERNEL &&
        hsa.executable_symbol_get_info(symbol, SYMBOL_KERNEL_OBJECT, &object) == HSA_OK) {
        pthread_mutex_lock(&lock);
        ctf_map_put(&kernels, object, (struct ctf_map_value){.first = symbol});
        pthread_mutex_unlock(&lock);
    }
    return HSA_OK;
}

static hsa_status freeze(hsa_handle executable, const char *options) {
    hsa_status status = hsa.executable_freeze(executable, options);
    if (status == HSA_OK) hsa.executable_iterate_symbols(executable, add_symbol, NULL);
    return status;
}

void kernel_symbols_attach(void) {
    hsa.system_get_major_extension_table(LOADER_EXTENSION, 1, sizeof query_host_address, &query_host_address);
    HSA_HOOK(executable_freeze, freeze);
}

static const char *read_name(hsa_handle symbol) {
    uint32_t length = 0;
    hsa.executable_symbol_get_info(symbol, SYMBOL_NAME_LENGTH, &length);
    char *mangled = calloc(1, (size_t)length + 1);
    if (mangled) hsa.executable_symbol_get_info(symbol, SYMBOL_NAME, mangled);
    const char *name = ctf_kernel_name(mangled);
    free(mangled);
    return name;
}

/* Vector registers in the high half and scalar ones in the low, counted as rocprofv3 counts them. */
static uint32_t read_register_counts(uint64_t kernel_object, hsa_handle agent) {
    const struct kernel_descriptor *descriptor = NULL;
    if (!query_host_address || query_host_address(kernel_object, &descriptor) != HSA_OK || !descriptor) return 0;
    char gpu[64] = "";
    hsa.agent_get_info(agent, AGENT_NAME, gpu);
    bool has_accumulators = strncmp(gpu, "gfx90a", 6) == 0 || strncmp(gpu, "gfx94", 5) == 0 || strncmp(gpu, "gfx95", 5) == 0;
    bool has_fixed_scalars = strncmp(gpu, "gfx1", 4) == 0;
    uint32_t vector = has_accumulators ? ((descriptor->resources_3 & 0x3f) + 1) * 4
                                       : ((descriptor->resources_1 & 0x3f) + 1) * (descriptor->properties & WAVES_OF_32 ? 8 : 4);
    uint32_t scalar = has_fixed_scalars ? 128 : ((descriptor->resources_1 >> 6 & 0xf) / 2 + 1) * 16;
    return vector << 16 | scalar;
}

void kernel_symbols_describe(struct ctf_kernel_event_begin *event, hsa_handle agent) {
    pthread_mutex_lock(&lock);
    const struct ctf_map_value *found = ctf_map_find(&kernels, event->kernel_object);
    struct ctf_map_value kernel = found ? *found : (struct ctf_map_value){0};
    pthread_mutex_unlock(&lock);
    if (kernel.first && !kernel.pointer) {
        kernel.second = read_register_counts(event->kernel_object, agent);
        kernel.pointer = (void *)read_name(kernel.first);
        pthread_mutex_lock(&lock);
        ctf_map_put(&kernels, event->kernel_object, kernel);
        pthread_mutex_unlock(&lock);
    }
    event->kernel_name = kernel.pointer;
    event->vgpr_count = (uint16_t)(kernel.second >> 16);
    event->sgpr_count = (uint16_t)kernel.second;
}
