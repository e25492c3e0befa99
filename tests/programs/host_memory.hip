// Copies 4 MiB to the GPU and back ten times, through "pageable", "pinned" or "registered" memory.
// With "one_value", it reads a kernel's result back ten times, and thinks about each for over 20 ms.
#include <hip/hip_runtime.h>

#include <cstring>
#include <unistd.h>

#include "check.h"

constexpr size_t BYTES = 4 << 20, OFFSET = 4096;

__global__ void count(int *value) { *value += 1; }

static void read_back(int *on_gpu) {
    for (int round = 0, value; round < 10; round++) {
        count<<<1, 1>>>(on_gpu);
        CHECK(hipMemcpy(&value, on_gpu, sizeof value, hipMemcpyDeviceToHost));
        usleep(21000);
    }
}

int main(int, char **argv) {
    char *on_gpu, *on_host;
    CHECK(hipMalloc(&on_gpu, BYTES));
    if (strcmp(argv[1], "one_value") == 0) {
        read_back((int *)on_gpu);
        return 0;
    }
    if (strcmp(argv[1], "pinned") == 0) CHECK(hipHostMalloc(&on_host, OFFSET + BYTES));
    else on_host = (char *)aligned_alloc(OFFSET, OFFSET + BYTES);
    if (strcmp(argv[1], "registered") == 0) CHECK(hipHostRegister(on_host, OFFSET + BYTES, 0));
    for (int round = 0; round < 10; round++) {
        CHECK(hipMemcpyAsync(on_gpu, on_host + OFFSET, BYTES, hipMemcpyHostToDevice, nullptr));
        CHECK(hipMemcpy(on_host + OFFSET, on_gpu, BYTES, hipMemcpyDeviceToHost));
    }
}
