/* Uses HSA without HIP, and checks what its own signals do. Only for the stand-in driver: its
 * kernels have no code. */
#include "hsa_basics.h"

enum { ROUNDS = 50, BYTES = 1 << 16 };

/* The waiting queue is fed first, so running one queue at a time would never end. */
static void wait_across_queues(hsa_queue_t *waiter, hsa_queue_t *other) {
    hsa_signal_t counted = new_signal(5), released = new_signal(1), done = new_signal(1);
    barrier(waiter, released, NO_SIGNAL);
    kernel(waiter, counted);
    kernel(waiter, counted);
    barrier(waiter, NO_SIGNAL, done);
    kernel(other, released);
    wait_for(done);
    CHECK(hsa_signal_load_scacquire(counted) != 3);
    hsa_amd_profiling_dispatch_time_t time;
    CHECK(hsa_amd_profiling_get_dispatch_time(gpu, released, &time));
    CHECK(time.end <= time.start);
    CHECK(hsa_signal_destroy(counted) || hsa_signal_destroy(released) || hsa_signal_destroy(done));
}

static void copy_to_gpu(void) {
    void *host = allocate(cpu, BYTES), *device = allocate(gpu, BYTES);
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
    start_hsa();
    CHECK(hsa_signal_create(0, 0, NULL, NULL) != HSA_STATUS_ERROR_INVALID_ARGUMENT);
    for (int i = 0; i < 2; i++) {
        queues[i] = new_queue(1024);
        CHECK(hsa_amd_profiling_set_profiler_enabled(queues[i], 1));
    }
    for (int round = 0; round < ROUNDS; round++) wait_across_queues(queues[round % 2], queues[1 - round % 2]);
    copy_to_gpu();
    CHECK(hsa_queue_destroy(queues[0]) || hsa_queue_destroy(queues[1]));
    CHECK(hsa_shut_down());
}
