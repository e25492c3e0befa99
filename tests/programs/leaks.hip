// Holds memory of every kind. A comment names each line that a test looks for.
// leaks [exhaust]
#include <hip/hip_runtime.h>

#include "check.h"

enum : size_t { MB = 1 << 20 };

static void *leak_a_little() {
    void *kept;
    CHECK(hipMalloc(&kept, 1001)); // leak
    return kept;
}

// As llama.cpp does: the handle is released at once, and the mapping keeps the memory.
static void use_virtual_memory() {
    hipMemAllocationProp kind = {};
    kind.type = hipMemAllocationTypePinned;
    kind.location.type = hipMemLocationTypeDevice;
    char *start;
    if (HIP_VERSION_MAJOR < 7 || hipMemAddressReserve((void **)&start, 6 * MB, 0, nullptr, 0)) return;
    for (int i = 0; i < 3; i++) {
        hipMemGenericAllocationHandle_t handle;
        CHECK(hipMemCreate(&handle, 2 * MB, &kind, 0)); // virtual
        CHECK(hipMemMap(start + i * 2 * MB, 2 * MB, 0, handle, 0));
        CHECK(hipMemRelease(handle));
    }
    CHECK(hipMemUnmap(start + 4 * MB, 2 * MB));
    puts("virtual");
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
    use_virtual_memory();
    printf("%zu\n", pitch);
    CHECK(hipDeviceSynchronize());
}
