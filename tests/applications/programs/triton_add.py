"""A Triton kernel in two variants, with no PyTorch: its device, stream and memory are given by hand."""

import ctypes

import triton
import triton.language as tl
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils

SIZE = 1 << 16
hip = ctypes.CDLL("libamdhip64.so.7")


class Driver(HIPDriver):
    def __init__(self):
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher
        self.get_current_device, self.get_current_stream = (lambda: 0), (lambda device: 0)


class Tensor:
    dtype = tl.float32

    def __init__(self):
        self.memory = ctypes.c_void_p()
        assert not hip.hipMalloc(ctypes.byref(self.memory), ctypes.c_size_t(4 * SIZE))

    def data_ptr(self):
        return self.memory.value


@triton.jit
def add_one(values, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(values + at, tl.load(values + at) + 1)


triton.runtime.driver.set_active(Driver())
tensor = Tensor()
for _ in range(5):
    add_one[(SIZE // 256,)](tensor, block=256)
for _ in range(2):
    add_one[(SIZE // 1024,)](tensor, block=1024)
assert not hip.hipDeviceSynchronize()
