// Holds memory of several kinds. A comment names each line that a test looks for.
// leaks [exhaust]
#include <hip/hip_runtime.h>

#include "check.h"

enum : size_t { MB = 1 << 20 };

static void *leak_a_little() {
    void *kept;
    CHECK(hipMalloc(&kept, 1001)); // leak
    return kept;
}

int main(int count, char **) {
    void *scratch, *kept, *refused;
    size_t pitch;
    for (int i = 0; i < 7; i++) leak_a_little();
    CHECK(hipMalloc(&scratch, 64 * MB));                       // scratch
    CHECK(hipMalloc(&refused, size_t(1) << 50) == hipSuccess); // refused
    CHECK(hipFree(scratch));
    if (count > 1) return 1;
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipMallocManaged(&kept, 3000));          // managed
    CHECK(hipMallocPitch(&kept, &pitch, 100, 10)); // pitched
    CHECK(hipMallocAsync(&kept, 5000, stream));    // pool
    CHECK(hipMallocAsync(&scratch, 9000, stream)); // returned
    CHECK(hipFreeAsync(scratch, stream));
    CHECK(hipHostMalloc(&kept, 100 * MB)); // pinned
    printf("%zu\n", pitch);
    CHECK(hipDeviceSynchronize());
}
