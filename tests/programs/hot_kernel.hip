// Kernels whose time on the stand-in driver follows their grids. Prints its arguments and its folder.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include "check.h"

template <int N> __global__ void hot(float *, int (*)[2]) {}
__global__ void frequent() {}
__global__ void once() {}

int main(int count, char **arguments) {
    printf("in %s:", getcwd(nullptr, 0));
    for (int i = 1; i < count; i++) printf("[%s]", arguments[i]);
    puts("");
    for (int launch = 1; launch <= 3; launch++) hot<1><<<1000 * launch, 64>>>(nullptr, nullptr);
    hot<11><<<10, 64>>>(nullptr, nullptr);
    hot<11><<<10, 64>>>(nullptr, nullptr);
    for (int launch = 0; launch < 20; launch++) frequent<<<1, 64>>>();
    once<<<1, 64>>>();
    CHECK(hipDeviceSynchronize());
    return getenv("HOT_KERNEL_STATUS") ? atoi(getenv("HOT_KERNEL_STATUS")) : 0;
}
