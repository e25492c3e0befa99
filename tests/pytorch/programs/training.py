"""A training step whose operators launch HIP kernels: training.py WORKLOAD_LIBRARY.

The CPU build of PyTorch has no GPU, so the operator and the autograd node that launch are our own.
"""

import ctypes
import sys
import threading

work = ctypes.CDLL(sys.argv[1])  # First, as its HIP brings a newer C++ library than PyTorch would.

import torch  # noqa: E402

library = torch.library.Library("demo", "DEF")
library.define("scale(Tensor values) -> Tensor")


def scale(values):
    work.launch(2, None)
    return values * 2


library.impl("scale", scale, "CPU")


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(_, values):
        return torch.ops.demo.scale(values)

    @staticmethod
    def backward(_, gradient):
        work.launch(3, None)
        return gradient * 2


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, _):
        return torch.eye(4)


def step(model, batch):
    with torch.profiler.record_function("forward"):
        loss = Scale.apply(model(batch)).sum()
    # As autograd does for a GPU.
    backward = threading.Thread(target=loss.backward)
    backward.start()
    backward.join()


def main():
    model = torch.nn.Linear(4, 4)
    with torch.profiler.record_function("loading"):
        batches = list(
            torch.utils.data.DataLoader(Samples(), None, num_workers=1, multiprocessing_context="fork")
        )
    step(model, batches[0])
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        step(model, batches[1])
    work.launch(1, None)
    work.synchronize()
    print(sum(event.count for event in profile.key_averages() if event.key == "demo::scale"))


if __name__ == "__main__":
    main()
