// Copies 4 MiB to the GPU and back ten times, through "pageable", "pinned" or "registered" memory.
#include <hip/hip_runtime.h>

#include <cstring>

#include "check.h"

constexpr size_t BYTES = 4 << 20, OFFSET = 4096;

int main(int, char **argv) {
    char *on_gpu, *on_host;
    CHECK(hipMalloc(&on_gpu, BYTES));
    if (strcmp(argv[1], "pinned") == 0) CHECK(hipHostMalloc(&on_host, OFFSET + BYTES));
    else on_host = (char *)aligned_alloc(OFFSET, OFFSET + BYTES);
    if (strcmp(argv[1], "registered") == 0) CHECK(hipHostRegister(on_host, OFFSET + BYTES, 0));
    for (int round = 0; round < 10; round++) {
        CHECK(hipMemcpyAsync(on_gpu, on_host + OFFSET, BYTES, hipMemcpyHostToDevice, nullptr));
        CHECK(hipMemcpy(on_host + OFFSET, on_gpu, BYTES, hipMemcpyDeviceToHost));
    }
}
