"""Training steps in CuPy, with ranges, a kernel of its own, a graph and a failed allocation."""

import cupy
import numpy
from cupy.cuda import nvtx

STEPS, REPLAYS, SIZE, BLOCK = 3, 2, 1 << 18, 256
descend = cupy.RawKernel(
    """extern "C" __global__ void descend(float *weights, const float *gradient) {
        int at = blockIdx.x * blockDim.x + threadIdx.x;
        weights[at] -= 0.1f * gradient[at];
    }""",
    "descend",
)


def train_one_step(weights):
    batch = cupy.asarray(numpy.ones(SIZE, numpy.float32))
    nvtx.RangePush("forward")
    outputs = batch * weights
    loss = outputs.sum()
    nvtx.RangePop()
    nvtx.RangePush("update")
    descend((SIZE // BLOCK,), (BLOCK,), (weights, outputs))
    nvtx.RangePop()
    return float(loss)


def train_from_a_graph(weights):
    outputs = cupy.empty_like(weights)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        cupy.multiply(weights, weights, out=outputs)
        descend((SIZE // BLOCK,), (BLOCK,), (weights, outputs))
        graph = stream.end_capture()
        for _ in range(REPLAYS):
            graph.launch()
        stream.synchronize()


def main():
    weights = cupy.zeros(SIZE, cupy.float32)
    for _ in range(STEPS):
        nvtx.RangePush("step")
        train_one_step(weights)
        nvtx.RangePop()
    train_from_a_graph(weights)
    try:
        cupy.empty(1 << 47, cupy.uint8)
    except cupy.cuda.memory.OutOfMemoryError:
        print("out of memory")
    # Scripts often end without waiting for their last kernels.
    for _ in range(5):
        weights += weights
    print("trained")


if __name__ == "__main__":
    main()
