// The kernels here are all a library's.
#include <hip/hip_runtime.h>
#include <rocrand/rocrand.h>

#include "check.h"

int main() {
    float *values;
    rocrand_generator generator;
    CHECK(hipMalloc(&values, 4096));
    CHECK(rocrand_create_generator(&generator, ROCRAND_RNG_PSEUDO_XORWOW));
    CHECK(rocrand_generate_uniform(generator, values, 1024));
    CHECK(hipDeviceSynchronize());
}
