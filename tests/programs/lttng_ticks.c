/* Each HIP call lies between two LTTng events. */
#include <hip/hip_runtime_api.h>
#include <lttng/tracef.h>

#include "check.h"

int main(void) {
    int device;
    CHECK(hipGetDeviceCount(&device));
    for (int i = 0; i < 200; i++) {
        lttng_ust_tracef("before");
        CHECK(hipGetDevice(&device));
        lttng_ust_tracef("after");
    }
}
