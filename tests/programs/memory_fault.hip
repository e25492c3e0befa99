// Has the stand-in driver's answers say that a running kernel touched a bad address, as the kernel driver's would.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <linux/kfd_ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>

#include "check.h"

static std::atomic<int> driver, memory_event;
static std::atomic<bool> has_faulted;
static thread_local bool took_the_fault;

static void add_fault(const kfd_ioctl_wait_events_args *wait) {
    if (wait->wait_result != KFD_IOC_WAIT_RESULT_COMPLETE) return;
    auto *events = reinterpret_cast<kfd_event_data *>(wait->events_ptr);
    for (auto *event = events; event < events + wait->num_events; event++) {
        if (event->event_id != static_cast<uint32_t>(memory_event)) continue;
        event->memory_exception_data.gpu_id = 1000;
        event->memory_exception_data.va = 0xbad000;
        event->memory_exception_data.failure.NotPresent = 1;
        took_the_fault = true;
    }
}

extern "C" int ioctl(int file, unsigned long request, ...) noexcept {
    static auto next = reinterpret_cast<int (*)(int, unsigned long, void *)>(dlsym(RTLD_NEXT, "ioctl"));
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (request == AMDKFD_IOC_WAIT_EVENTS && took_the_fault) _exit(7); // Newer HIP does not let HSA abort.
    int result = next(file, request, argument);
    auto *created = static_cast<kfd_ioctl_create_event_args *>(argument);
    if (request == AMDKFD_IOC_CREATE_EVENT && created->event_type == KFD_IOC_EVENT_MEMORY) {
        driver = file;
        memory_event = created->event_id;
    }
    if (request == AMDKFD_IOC_WAIT_EVENTS && has_faulted) add_fault(static_cast<kfd_ioctl_wait_events_args *>(argument));
    return result;
}

__global__ void finished() {}
__global__ void guilty() {}
__global__ void not_started() {}

// With NULLGPU_WORKGROUP_NS, `guilty` runs for as long as it takes.
int main() {
    rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    finished<<<1, 1>>>();
    CHECK(hipDeviceSynchronize());
    guilty<<<1 << 30, 1>>>();
    not_started<<<1, 1>>>();
    has_faulted = true;
    kfd_ioctl_set_event_args fault{static_cast<uint32_t>(memory_event)};
    CHECK(ioctl(driver, AMDKFD_IOC_SET_EVENT, &fault));
    sleep(60);
}
