/* What the programs that use HSA without HIP have in common. Their kernels have no code. */
#pragma once
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <sched.h>
#include <string.h>

#include "check.h"

enum { BARRIER_BIT = 1 << HSA_PACKET_HEADER_BARRIER, PACKET_BYTES = 64 };
static hsa_agent_t cpu, gpu;
static const hsa_signal_t NO_SIGNAL;

static hsa_status_t find_agent(hsa_agent_t agent, void *unused) {
    hsa_device_type_t type;
    hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
    *(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t find_pool(hsa_amd_memory_pool_t pool, void *found) {
    *(hsa_amd_memory_pool_t *)found = pool;
    return HSA_STATUS_INFO_BREAK;
}

static void start_hsa(void) {
    CHECK(hsa_init());
    CHECK(hsa_iterate_agents(find_agent, NULL));
}

static void *allocate(hsa_agent_t agent, size_t bytes) {
    hsa_amd_memory_pool_t pool;
    void *memory;
    hsa_amd_agent_iterate_memory_pools(agent, find_pool, &pool);
    CHECK(hsa_amd_memory_pool_allocate(pool, bytes, 0, &memory));
    CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
    return memory;
}

static hsa_queue_t *new_queue(uint32_t size) {
    hsa_queue_t *queue;
    CHECK(hsa_queue_create(gpu, size, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
    return queue;
}

static hsa_signal_t new_signal(hsa_signal_value_t value) {
    hsa_signal_t signal;
    CHECK(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

static void wait_for(hsa_signal_t signal) {
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) continue;
}

static void write_packet(hsa_queue_t *queue, uint64_t index, const void *packet, uint16_t type) {
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) sched_yield();
    char *slot = (char *)queue->base_address + index % queue->size * PACKET_BYTES;
    memcpy(slot + 2, (const char *)packet + 2, PACKET_BYTES - 2);
    __atomic_store_n((uint16_t *)slot, type | BARRIER_BIT, __ATOMIC_RELEASE);
}

static void submit(hsa_queue_t *queue, const void *packet, uint16_t type) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    write_packet(queue, index, packet, type);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static hsa_kernel_dispatch_packet_t dispatch_of(uint32_t grid, hsa_signal_t done) {
    return (hsa_kernel_dispatch_packet_t){
        .setup = 1, .workgroup_size_x = 32, .grid_size_x = grid, .completion_signal = done};
}

static void kernel(hsa_queue_t *queue, hsa_signal_t done) {
    hsa_kernel_dispatch_packet_t packet = dispatch_of(640, done);
    submit(queue, &packet, HSA_PACKET_TYPE_KERNEL_DISPATCH);
}

static void barrier(hsa_queue_t *queue, hsa_signal_t after, hsa_signal_t done) {
    submit(queue, &(hsa_barrier_and_packet_t){.dep_signal = {after}, .completion_signal = done},
           HSA_PACKET_TYPE_BARRIER_AND);
}

static void synchronize(hsa_queue_t *queue) {
    hsa_signal_t done = new_signal(1);
    barrier(queue, NO_SIGNAL, done);
    wait_for(done);
    CHECK(hsa_signal_destroy(done));
}
