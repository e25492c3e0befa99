/* Prints the first GPU's architecture. It has no kernel, which would tie it to one. */
#include <hip/hip_runtime_api.h>

#include "check.h"

int main(void) {
    hipDeviceProp_t properties;
    CHECK(hipGetDeviceProperties(&properties, 0));
    puts(properties.gcnArchName);
}
