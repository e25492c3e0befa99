// A loop in the shape of a training job, which the guides in docs/guides trace.
//
//     training [STEPS [WAIT_EVERY]]
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

constexpr int BLOCK = 256, SIZE = 1 << 16, VALIDATION_SIZE = 4096, VALIDATE_EVERY = 20;

static void check(hipError_t status) {
    if (status == hipSuccess) return;
    fprintf(stderr, "training: %s\n", hipGetErrorString(status));
    exit(1);
}

__device__ int work_item() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void forward(const float *weights, float *errors, float target) {
    errors[work_item()] = weights[work_item()] - target;
}

__global__ void backward(float *weights, const float *gradients) {
    weights[work_item()] -= 0.1f * gradients[work_item()];
}

__global__ void validate(const float *errors, float *total) { atomicAdd(total, fabsf(errors[work_item()])); }

// Stands for reading and decoding input.
static float load_batch() {
    usleep(8000);
    return 1;
}

int main(int argc, char **argv) {
    int steps = argc > 1 ? atoi(argv[1]) : 40, wait_every = argc > 2 ? std::max(atoi(argv[2]), 1) : 1;
    float *weights, *errors, *total;
    check(hipMalloc(&weights, SIZE * sizeof(float)));
    check(hipMalloc(&errors, SIZE * sizeof(float)));
    check(hipMalloc(&total, sizeof(float)));
    check(hipMemset(weights, 0, SIZE * sizeof(float)));
    check(hipMemset(total, 0, sizeof(float)));
    for (int step = 1; step <= steps; step++) {
        float target = load_batch();
        forward<<<SIZE / BLOCK, BLOCK>>>(weights, errors, target);
        backward<<<SIZE / BLOCK, BLOCK>>>(weights, errors);
        if (step % VALIDATE_EVERY == 0) validate<<<VALIDATION_SIZE / BLOCK, BLOCK>>>(errors, total);
        if (step % wait_every == 0) check(hipDeviceSynchronize());
    }
    check(hipDeviceSynchronize());
    check(hipFree(total));
    check(hipFree(errors));
    check(hipFree(weights));
    printf("training: %d steps\n", steps);
}
