// Two streams each upload a batch, run three kernels on it and download the result, so that one
// stream's copies overlap the other's kernels.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

constexpr int STREAMS = 2, BATCHES = 12, BLOCK = 256, SIZE = 1 << 19;
constexpr size_t BYTES = SIZE * sizeof(float);

static void check(hipError_t status) {
    if (status == hipSuccess) return;
    fprintf(stderr, "pipeline: %s\n", hipGetErrorString(status));
    exit(1);
}

__device__ int work_item() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void smooth(const float *in, float *out) {
    int i = work_item();
    out[i] = (in[max(i - 1, 0)] + in[i] + in[min(i + 1, SIZE - 1)]) / 3;
}

template <int Factor> __global__ void downsample(const float *in, float *out) {
    out[work_item()] = in[work_item() * Factor];
}

__global__ void scale(float *values, float factor) { values[work_item()] *= factor; }

struct Lane {
    hipStream_t stream;
    float *input, *output, *data, *scratch;
};

static void enqueue_batch(const Lane &lane) {
    check(hipMemcpyAsync(lane.data, lane.input, BYTES, hipMemcpyHostToDevice, lane.stream));
    smooth<<<SIZE / BLOCK, BLOCK, 0, lane.stream>>>(lane.data, lane.scratch);
    downsample<4><<<SIZE / 4 / BLOCK, BLOCK, 0, lane.stream>>>(lane.scratch, lane.data);
    scale<<<SIZE / 4 / BLOCK, BLOCK, 0, lane.stream>>>(lane.data, 0.5f);
    check(hipMemcpyAsync(lane.output, lane.data, BYTES / 4, hipMemcpyDeviceToHost, lane.stream));
}

int main() {
    Lane lanes[STREAMS];
    for (Lane &lane : lanes) {
        check(hipStreamCreate(&lane.stream));
        check(hipHostMalloc(&lane.input, BYTES));
        check(hipHostMalloc(&lane.output, BYTES / 4));
        check(hipMalloc(&lane.data, BYTES));
        check(hipMalloc(&lane.scratch, BYTES));
    }
    for (int batch = 0; batch < BATCHES; batch++) {
        const Lane &lane = lanes[batch % STREAMS];
        check(hipStreamSynchronize(lane.stream));
        std::fill_n(lane.input, SIZE, batch);
        enqueue_batch(lane);
    }
    check(hipDeviceSynchronize());
    for (const Lane &lane : lanes) {
        check(hipFree(lane.scratch));
        check(hipFree(lane.data));
        check(hipHostFree(lane.output));
        check(hipHostFree(lane.input));
        check(hipStreamDestroy(lane.stream));
    }
    printf("pipeline: %d batches on %d streams\n", BATCHES, STREAMS);
}
