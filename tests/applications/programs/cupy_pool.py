"""CuPy workers that never synchronise, in a pool that kills them when stdin ends: cupy_pool.py METHOD."""

import multiprocessing
import sys

GPUS, LAUNCHES = 2, 50


def work(gpu):
    import cupy  # HIP does not survive a fork, so the parent must not start it.

    cupy.cuda.Device(gpu).use()
    values = cupy.empty(1 << 16, cupy.float32)
    for _ in range(LAUNCHES):
        values * values


if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(GPUS) as pool:
        pool.map(work, range(GPUS), chunksize=1)
        print("launched", flush=True)
        sys.stdin.read()
