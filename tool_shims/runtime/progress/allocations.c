#include "runtime/progress/allocations.h"

#include <search.h>
#include <stdlib.h>

#include "runtime/progress/snapshots.h"

enum { FREED_KEPT = 256, RELATIONS = CTF_FAULT_RELATION_COUNT };

static struct {
    pthread_mutex_t lock;
    void *live; /* a tree of struct ctf_fault_allocation */
    struct ctf_fault_allocation freed[FREED_KEPT];
    size_t freed_count;
} memory;
static struct hsa_functions next;

CTF_AFTER_FORK(forget_allocations) { memset(&memory, 0, sizeof memory); }

static int by_address(const void *one, const void *other) {
    uint64_t a = ((const struct ctf_fault_allocation *)one)->address;
    uint64_t b = ((const struct ctf_fault_allocation *)other)->address;
    return (a > b) - (a < b);
}

static void add(const void *address, size_t bytes) {
    struct ctf_fault_allocation *allocation = malloc(sizeof *allocation);
    if (!allocation) return;
    *allocation = (struct ctf_fault_allocation){.address = (uintptr_t)address,
                                                .bytes = bytes,
                                                .allocated = ctf_system_time(),
                                                .correlation_id =
                                                    ctf_current_thread ? ctf_current_thread->hip_correlation_id : 0};
    pthread_mutex_lock(&memory.lock);
    struct ctf_fault_allocation **node = tsearch(allocation, &memory.live, by_address);
    bool is_kept = node && *node == allocation;
    if (node && !is_kept) **node = *allocation; /* The earlier one went in a way that we do not see. */
    pthread_mutex_unlock(&memory.lock);
    if (!is_kept) free(allocation);
}

/* Before HSA frees it, since another thread may then get the same address. */
static void mark_freed(const void *address) {
    struct ctf_fault_allocation key = {.address = (uintptr_t)address};
    pthread_mutex_lock(&memory.lock);
    struct ctf_fault_allocation **node = tfind(&key, &memory.live, by_address);
    struct ctf_fault_allocation *allocation = node ? *node : NULL;
    if (allocation) {
        tdelete(&key, &memory.live, by_address);
        allocation->freed = ctf_system_time();
        memory.freed[memory.freed_count++ % FREED_KEPT] = *allocation;
    }
    pthread_mutex_unlock(&memory.lock);
    free(allocation);
}

static hsa_status allocate(hsa_handle pool, size_t bytes, uint32_t flags, void **address) {
    hsa_status status = next.amd_memory_pool_allocate(pool, bytes, flags, address);
    if (status == HSA_OK) add(*address, bytes);
    return status;
}

static hsa_status release(void *address) {
    mark_freed(address);
    return next.amd_memory_pool_free(address);
}

static hsa_status map(void *address, size_t bytes, size_t offset, hsa_handle backing, uint64_t flags) {
    hsa_status status = next.amd_vmem_map(address, bytes, offset, backing, flags);
    if (status == HSA_OK) add(address, bytes);
    return status;
}

static hsa_status unmap(void *address, size_t bytes) {
    mark_freed(address);
    return next.amd_vmem_unmap(address, bytes);
}

void allocations_attach(void) {
    HSA_CHAIN(next, amd_memory_pool_allocate, allocate);
    HSA_CHAIN(next, amd_memory_pool_free, release);
    HSA_CHAIN(next, amd_vmem_map, map);
    HSA_CHAIN(next, amd_vmem_unmap, unmap);
}

struct surroundings {
    uint64_t address;
    struct ctf_fault_allocation found[RELATIONS]; /* `bytes` is 0 where there is none */
};

static bool holds(const struct ctf_fault_allocation *allocation, uint64_t address) {
    return address - allocation->address < allocation->bytes;
}

/* They come in the order of their addresses. */
static void compare(const void *node, VISIT visit, void *data) {
    struct surroundings *around = data;
    const struct ctf_fault_allocation *allocation = *(struct ctf_fault_allocation *const *)node;
    if (visit != postorder && visit != leaf) return;
    if (holds(allocation, around->address)) around->found[CTF_FAULT_RELATION_HOLDS] = *allocation;
    else if (allocation->address < around->address) around->found[CTF_FAULT_RELATION_BELOW] = *allocation;
    else if (!around->found[CTF_FAULT_RELATION_ABOVE].bytes) around->found[CTF_FAULT_RELATION_ABOVE] = *allocation;
}

void allocations_write_around(uint64_t address) {
    struct surroundings around = {.address = address};
    struct ctf_fault_allocation *held = &around.found[CTF_FAULT_RELATION_HELD];
    pthread_mutex_lock(&memory.lock);
    twalk_r(memory.live, compare, &around);
    for (const struct ctf_fault_allocation *freed = memory.freed; freed < memory.freed + FREED_KEPT; freed++)
        if (holds(freed, address) && freed->freed > held->freed) *held = *freed;
    pthread_mutex_unlock(&memory.lock);
    for (int relation = 0; relation < RELATIONS; relation++) {
        around.found[relation].relation = (uint8_t)relation;
        if (!around.found[relation].bytes) continue;
        WRITE_QUEUES_EVENT(fault_allocation, &around.found[relation]);
        if (relation == CTF_FAULT_RELATION_HOLDS) return;
    }
}
