/* Uses HSA without HIP, and checks what its own signals do. Only for the stand-in driver: its
 * kernels have no code. */
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>

#include "check.h"

enum { ROUNDS = 50, BYTES = 1 << 16, BARRIER_BIT = 1 << HSA_PACKET_HEADER_BARRIER };
static hsa_agent_t cpu, gpu;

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

static hsa_signal_t new_signal(hsa_signal_value_t value) {
    hsa_signal_t signal;
    CHECK(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

static void wait_for(hsa_signal_t signal) {
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) continue;
}

static void submit(hsa_queue_t *queue, const void *packet, uint16_t type) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    char *slot = (char *)queue->base_address + index % queue->size * 64;
    memcpy(slot + 2, (const char *)packet + 2, 62);
    __atomic_store_n((uint16_t *)slot, type | BARRIER_BIT, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void kernel(hsa_queue_t *queue, hsa_signal_t done) {
    hsa_kernel_dispatch_packet_t packet = {
        .setup = 1, .workgroup_size_x = 64, .grid_size_x = 640, .completion_signal = done};
    submit(queue, &packet, HSA_PACKET_TYPE_KERNEL_DISPATCH);
}

static void barrier(hsa_queue_t *queue, hsa_signal_t after, hsa_signal_t done) {
    submit(queue, &(hsa_barrier_and_packet_t){.dep_signal = {after}, .completion_signal = done},
           HSA_PACKET_TYPE_BARRIER_AND);
}

/* The waiting queue is fed first, so running one queue at a time would never end. */
static void wait_across_queues(hsa_queue_t *waiter, hsa_queue_t *other) {
    hsa_signal_t none = {0}, counted = new_signal(5), released = new_signal(1), done = new_signal(1);
    barrier(waiter, released, none);
    kernel(waiter, counted);
    kernel(waiter, counted);
    barrier(waiter, none, done);
    kernel(other, released);
    wait_for(done);
    CHECK(hsa_signal_load_scacquire(counted) != 3);
    hsa_amd_profiling_dispatch_time_t time;
    CHECK(hsa_amd_profiling_get_dispatch_time(gpu, released, &time));
    CHECK(time.end <= time.start);
    CHECK(hsa_signal_destroy(counted) || hsa_signal_destroy(released) || hsa_signal_destroy(done));
}

static void copy_to_gpu(void) {
    hsa_amd_memory_pool_t host_pool, gpu_pool;
    void *host, *device;
    hsa_amd_agent_iterate_memory_pools(cpu, find_pool, &host_pool);
    hsa_amd_agent_iterate_memory_pools(gpu, find_pool, &gpu_pool);
    CHECK(hsa_amd_memory_pool_allocate(host_pool, BYTES, 0, &host));
    CHECK(hsa_amd_memory_pool_allocate(gpu_pool, BYTES, 0, &device));
    CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, host));
    CHECK(hsa_amd_profiling_async_copy_enable(true));
    hsa_signal_t done = new_signal(1);
    CHECK(hsa_amd_memory_async_copy(device, gpu, host, cpu, BYTES, 0, NULL, done));
    wait_for(done);
    hsa_amd_profiling_async_copy_time_t time;
    CHECK(hsa_amd_profiling_get_async_copy_time(done, &time));
    printf("%lu %lu\n", time.start, time.end);
    CHECK(hsa_signal_destroy(done));
}

int main(void) {
    hsa_queue_t *queues[2];
    CHECK(hsa_init());
    CHECK(hsa_iterate_agents(find_agent, NULL));
    CHECK(hsa_signal_create(0, 0, NULL, NULL) != HSA_STATUS_ERROR_INVALID_ARGUMENT);
    for (int i = 0; i < 2; i++) {
        CHECK(hsa_queue_create(gpu, 1024, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queues[i]));
        CHECK(hsa_amd_profiling_set_profiler_enabled(queues[i], 1));
    }
    for (int round = 0; round < ROUNDS; round++) wait_across_queues(queues[round % 2], queues[1 - round % 2]);
    copy_to_gpu();
    CHECK(hsa_queue_destroy(queues[0]) || hsa_queue_destroy(queues[1]));
    CHECK(hsa_shut_down());
}
