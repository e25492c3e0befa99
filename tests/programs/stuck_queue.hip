// Runs `chosen`, with a grid of 777, among other kernels, for the stand-in driver to stop at: stuck_queue CASE.
#include <hip/hip_runtime.h>
#include <sys/resource.h>
#include <unistd.h>

#include <string>

#include "check.h"

__global__ void earlier() {}
__global__ void chosen(char *) {}
__global__ void later() {}
__global__ void elsewhere() {}

static void launch(hipStream_t stream, int later_ones, char *address = nullptr) {
    for (int i = 0; i < 100; i++) earlier<<<1, 1, 0, stream>>>();
    chosen<<<777, 1, 0, stream>>>(address);
    for (int i = 0; i < later_ones; i++) later<<<1, 1, 0, stream>>>();
}

static void replay(hipStream_t stream) {
    hipGraph_t graph;
    hipGraphExec_t executable;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch(stream, 3);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    CHECK(hipGraphLaunch(executable, stream));
}

static void make_another_stream_wait(hipStream_t stream) {
    hipStream_t other;
    hipEvent_t event;
    CHECK(hipStreamCreate(&other) || hipEventCreate(&event));
    elsewhere<<<1, 1, 0, other>>>();
    CHECK(hipStreamSynchronize(other));
    launch(stream, 0);
    CHECK(hipEventRecord(event, stream) || hipStreamWaitEvent(other, event, 0));
    elsewhere<<<1, 1, 0, other>>>();
}

static void touch_memory(hipStream_t stream, bool frees_it) {
    char *memory;
    CHECK(hipMalloc(&memory, 3 << 20));
    printf("%lu\n", reinterpret_cast<uintptr_t>(memory));
    fflush(stdout);
    if (frees_it) CHECK(hipFree(memory));
    launch(stream, 3, memory + 8192);
}

int main(int, char **arguments) {
    const std::string name = arguments[1];
    rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    if (name == "stream") launch(stream, 3);
    if (name == "last") launch(stream, 0);
    if (name == "graph") replay(stream);
    if (name == "waiting") make_another_stream_wait(stream);
    if (name == "allocated" || name == "freed") touch_memory(stream, name == "freed");
    if (name == "last") pause(); // A synchronisation would put a barrier behind the kernel.
    if (name != "allocated" && name != "freed") return hipDeviceSynchronize() != hipSuccess;
    // HSA 5.2 can miss a memory fault once the stream is waited for or asked about. Newer HIP fails every call after
    // one.
    for (int device; hipGetDevice(&device) == hipSuccess;) usleep(10000);
    return 1;
}
