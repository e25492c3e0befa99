/* A framework loads 100,000 kernels and runs a few, so names are demangled on first use. */
#include "sdk/kernels.h"

#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ctf_map by_id, by_host_function;

static void lock_maps(void) { pthread_mutex_lock(&lock); }
static void unlock_maps(void) { pthread_mutex_unlock(&lock); }
__attribute__((constructor)) static void survive_forks(void) { pthread_atfork(lock_maps, unlock_maps, unlock_maps); }

static bool put(struct ctf_map *map, uint64_t key, struct ctf_map_value value) {
    lock_maps();
    bool added = ctf_map_put(map, key, value);
    unlock_maps();
    return added;
}

static struct ctf_map_value get(const struct ctf_map *map, uint64_t key) {
    lock_maps();
    const struct ctf_map_value *found = ctf_map_find(map, key);
    struct ctf_map_value value = found ? *found : (struct ctf_map_value){0};
    unlock_maps();
    return value;
}

void kernels_add(const rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t *symbol) {
    size_t size = strlen(ctf_or_empty(symbol->kernel_name)) + 1;
    struct kernel *kernel = malloc(sizeof *kernel + size);
    if (!kernel) return;
    *kernel = (struct kernel){.symbol = memcpy(kernel + 1, ctf_or_empty(symbol->kernel_name), size),
                              .object = symbol->kernel_object,
                              .vgpr_count = (uint16_t)symbol->arch_vgpr_count,
                              .sgpr_count = (uint16_t)symbol->sgpr_count};
    if (!put(&by_id, symbol->kernel_id, (struct ctf_map_value){.pointer = kernel})) free(kernel);
}

struct kernel *kernels_find(uint64_t kernel_id) {
    static struct kernel unknown = {.name = ""};
    struct kernel *kernel = get(&by_id, kernel_id).pointer;
    if (!kernel) return &unknown;
    if (!kernel->name) kernel->name = ctf_kernel_name(kernel->symbol);
    return kernel;
}

/* The symbol lies in the same library as the function, so it lasts while the function can be launched. */
void kernels_add_host_function(const void *function, const char *symbol) {
    put(&by_host_function, (uintptr_t)function, (struct ctf_map_value){.pointer = (void *)symbol});
}

const char *kernels_name_of_host_function(const void *function) {
    return ctf_kernel_name(get(&by_host_function, (uintptr_t)function).pointer);
}
