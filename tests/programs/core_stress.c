/* Many threads at every part of the core at once, for the sanitizers. It prints how many calls it made. */
#include <stdio.h>
#include <stdlib.h>

#include "core/ctf.h"

enum { WAVES = 4, THREADS = 6, CALLS = 3000 };
static struct ctf_probe probe = {.name = "hipStress"};

static void *work(void *seed) {
    unsigned state = (unsigned)(uintptr_t)seed;
    for (int i = 0; i < CALLS; i++) {
        struct ctf_thread *thread = ctf_thread();
        struct ctf_call call = {.probe = &probe, .correlation_id = ctf_new_id(thread)};
        if (ctf_begin_call(thread, CTF_HIP_API, &call)) ctf_end_call(thread, CTF_HIP_API, &call);
        char symbol[32];
        snprintf(symbol, sizeof symbol, "kernel_%d", rand_r(&state) % 50);
        uint64_t begin = ctf_system_time() - (uint64_t)rand_r(&state) % CTF_MILLISECOND;
        ctf_expect_work(CTF_HIP_ACTIVITY, CTF_WORK_KERNEL, 1);
        ctf_record_hip_operation(&(struct ctf_hip_op_begin){.kernel_name = ctf_kernel_name(symbol)}, begin,
                                 begin + 900);
        ctf_work_arrived(CTF_HIP_ACTIVITY, CTF_WORK_KERNEL, 1);
        if (i % 1000 == 0) ctf_notify("a notice from many threads");
        if (i == CALLS / 2) ctf_before_exec();
    }
    return NULL;
}

int main(void) {
    if (!ctf_attach(CTF_HIP_API, CTF_BACKEND_SDK)) return 1;
    ctf_enable_probes(&(struct ctf_api){.stream_type = CTF_HIP_API}, &probe, 1);
    for (uintptr_t wave = 0; wave < WAVES; wave++) {
        pthread_t threads[THREADS];
        for (uintptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)(wave * THREADS + i));
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    }
    printf("%d\n", WAVES * THREADS * CALLS);
}
