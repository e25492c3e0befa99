"""Two GPUs on one thread, with RCCL loaded as vLLM loads it: through ctypes, and in local scope."""

from ctypes import CDLL, byref, c_size_t, c_void_p

GPUS, FLOAT32, SUM, COUNT = 2, 7, 0, c_size_t(4096)
hip, rccl = CDLL("libamdhip64.so"), CDLL("librccl.so.1")


def check(status):
    assert status == 0, status


def main():
    handles, ranks = (c_void_p * GPUS)(), []
    check(rccl.ncclCommInitAll(handles, GPUS, None))
    for gpu, handle in enumerate(handles):
        sent, received, stream = c_void_p(), c_void_p(), c_void_p()
        check(hip.hipSetDevice(gpu))
        check(hip.hipStreamCreate(byref(stream)))
        for memory in sent, received:
            check(hip.hipMalloc(byref(memory), c_size_t(1 << 20)))
        ranks.append(((sent, received, COUNT, FLOAT32), (c_void_p(handle), stream)))

    check(rccl.ncclGroupStart())
    for data, place in ranks * 2:
        check(rccl.ncclAllReduce(*data, SUM, *place))
    check(rccl.ncclGroupEnd())

    check(rccl.ncclGroupStart())
    for data, place in ranks:
        check(rccl.ncclAllToAll(*data, *place))
    check(rccl.ncclGroupEnd())

    for _, (handle, stream) in ranks:
        check(hip.hipStreamSynchronize(stream))
        check(rccl.ncclCommDestroy(handle))


if __name__ == "__main__":
    main()
