// On each of two threads, ROUNDS times: a launch, an extended launch, a graph of three kernels, a fill and
// two copies. With "kill" after ROUNDS, it dies by SIGKILL at the end.
#include <hip/hip_ext.h>
#include <hip/hip_runtime.h>
#include <signal.h>

#include <thread>

#include "check.h"

// Weak, because not every ROCm has the library. The tracer defines them too.
extern "C" {
[[gnu::weak]] int roctxRangePushA(const char *);
[[gnu::weak]] int roctxRangePop();
[[gnu::weak]] void roctxMarkA(const char *);
[[gnu::weak]] uint64_t roctxRangeStartA(const char *);
[[gnu::weak]] void roctxRangeStop(uint64_t);
}

constexpr size_t BYTES = 1 << 20;

__global__ void plain(float *values) { values[threadIdx.x] = 1; }
__global__ void extended(float *values) { values[threadIdx.x] = 2; }
__global__ void in_graph(float *values) { values[threadIdx.x] = 3; }

static void work(int device, int rounds) {
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t replay;
    float *on_gpu, *on_host;
    CHECK(hipSetDevice(device));
    CHECK(hipStreamCreate(&stream));
    CHECK(hipMalloc(&on_gpu, BYTES));
    CHECK(hipHostMalloc(&on_host, BYTES));

    void *arguments[] = {&on_gpu};
    hipKernelNodeParams kernel = {};
    kernel.func = (void *)in_graph;
    kernel.gridDim = kernel.blockDim = dim3(1);
    kernel.kernelParams = arguments;
    hipGraphNode_t nodes[3];
    CHECK(hipGraphCreate(&graph, 0));
    for (int i = 0; i < 3; i++)
        CHECK(hipGraphAddKernelNode(&nodes[i], graph, i ? &nodes[i - 1] : nullptr, i ? 1 : 0, &kernel));
    CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));

    for (int round = 0; round < rounds; round++) {
        roctxRangePushA("round");
        CHECK(hipMemcpyAsync(on_gpu, on_host, BYTES, hipMemcpyHostToDevice, stream));
        plain<<<4, 64, 0, stream>>>(on_gpu);
        CHECK(hipExtLaunchKernel((void *)extended, dim3(2), dim3(64), arguments, 0, stream, nullptr, nullptr, 0));
        CHECK(hipGraphLaunch(replay, stream));
        CHECK(hipMemsetAsync(on_gpu, 0, BYTES, stream));
        CHECK(hipMemcpyAsync(on_host, on_gpu, BYTES, hipMemcpyDeviceToHost, stream));
        CHECK(hipStreamSynchronize(stream));
        roctxRangePop();
    }
}

int main(int argc, char **argv) {
    int devices, rounds = atoi(argv[1]);
    CHECK(hipGetDeviceCount(&devices));
    uint64_t range = roctxRangeStartA("across threads");
    work(0, rounds);
    std::thread([&] {
        work(devices - 1, rounds);
        roctxRangeStop(range);
    }).join();
    roctxMarkA("done");
    if (argc > 2) raise(SIGKILL);
}
