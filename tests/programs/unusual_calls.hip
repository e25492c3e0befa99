// HIP's less travelled paths. It prints each call's status, which tracing must not change.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <atomic>

#define SHOW(call) printf("%d %s\n", (int)(call), #call)

__global__ void kernel() {}
__device__ int symbol[64];

static std::atomic<bool> released;

static void block_until_released(hipStream_t, hipError_t, void *) {
    while (!released) usleep(100);
}

int main() {
    hipStream_t first, second;
    hipEvent_t event;
    char *a, *b, *other, *pinned, pageable[1 << 16] = {};
    SHOW(hipStreamCreateWithPriority(&first, hipStreamNonBlocking, -1));
    SHOW(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
    SHOW(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    SHOW(hipMalloc(&a, 1 << 22));
    SHOW(hipMalloc(&b, 1 << 22));
    SHOW(hipHostMalloc(&pinned, 1 << 22));

    // One stream waits for another, which waits for the host.
    kernel<<<1, 1, 0, first>>>();
    SHOW(hipStreamAddCallback(first, block_until_released, nullptr, 0));
    SHOW(hipEventRecord(event, first));
    SHOW(hipStreamWaitEvent(second, event, 0));
    kernel<<<1, 1, 0, second>>>();
    released = true;
    SHOW(hipStreamSynchronize(second));

    SHOW(hipMemcpy(a, b, 0, hipMemcpyDeviceToDevice));
    SHOW(hipMemcpy(a, b, 1 << 22, hipMemcpyDeviceToDevice));
    SHOW(hipMemcpy(a, pageable, sizeof pageable, hipMemcpyHostToDevice));
    SHOW(hipMemcpy(pageable, a, 16, hipMemcpyDeviceToHost));
    SHOW(hipMemcpy(pinned, pageable, 16, hipMemcpyHostToHost));
    SHOW(hipMemcpy(nullptr, a, 16, hipMemcpyDeviceToDevice));
    SHOW(hipMemcpy2D(a, 512, b, 256, 128, 8, hipMemcpyDeviceToDevice));
    SHOW(hipMemcpyToSymbol(HIP_SYMBOL(symbol), pageable, 256));
    SHOW(hipMemset(a + 1, 1, 1001));
    kernel<<<1, 1, 0, hipStreamPerThread>>>();
    SHOW(hipStreamSynchronize(hipStreamPerThread));

    hipGraph_t graph;
    hipGraphExec_t replay;
    SHOW(hipGraphCreate(&graph, 0));
    SHOW(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    SHOW(hipGraphLaunch(replay, first));
    SHOW(hipStreamBeginCapture(second, hipStreamCaptureModeGlobal));
    SHOW(hipMemcpyAsync(a, pinned, 1 << 20, hipMemcpyHostToDevice, second));
    SHOW(hipMemsetAsync(a, 0, 4096, second));
    SHOW(hipStreamEndCapture(second, &graph));
    SHOW(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    SHOW(hipGraphLaunch(replay, second));
    SHOW(hipDeviceSynchronize());

    SHOW(hipSetDevice(1));
    SHOW(hipMalloc(&other, 1 << 22));
    SHOW(hipMemcpyPeer(other, 1, a, 0, 1 << 22));
    kernel<<<1, 1>>>();
    SHOW(hipDeviceSynchronize());
    SHOW(hipStreamDestroy(first));
    SHOW(hipDeviceReset());
}
