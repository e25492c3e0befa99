/* many_names COUNT: two processes record the same kernels, each under a name of its own, in opposite orders. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/ctf.h"

static void record(uint32_t number, const char *name) {
    uint64_t now = ctf_system_time();
    ctf_record_hip_operation(&(struct ctf_hip_op_begin){.queue_id = number, .kernel_name = ctf_kernel_name(name)}, now,
                             now);
}

int main(int argc, char **argv) {
    static char huge[70001];
    if (argc != 2 || !ctf_attach(CTF_HIP_ACTIVITY, CTF_BACKEND_SDK)) return 1;
    uint32_t count = (uint32_t)atoi(argv[1]);
    record(count, "*/ \"odd\" /* \\ \n");
    pid_t child = fork();
    for (uint32_t i = 0; i < count; i++) {
        uint32_t number = child ? i : count - 1 - i;
        char name[32];
        snprintf(name, sizeof name, "kernel_%u", number);
        record(number, name);
        if (i == count / 2) record(count + 1, memset(huge, 'x', sizeof huge - 1));
    }
    return child ? waitpid(child, NULL, 0) != child : 0;
}
