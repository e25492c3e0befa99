"""How `ctf-plugin convert` scales: CPU time and peak memory for a small and a large rocprofv3 run."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

KERNELS = (30_000, 300_000)
NAME = "void at::native::vectorized_elementwise_kernel<4, at::native::AbsFunctor<float>>(int, float*)"


def write_run(folder, count):
    """Newest first, which is the worst order."""
    folder.mkdir()
    with (
        (folder / "7_kernel_trace.csv").open("w") as kernels,
        (folder / "7_hip_api_trace.csv").open("w") as calls,
    ):
        times = "Correlation_Id,Start_Timestamp,End_Timestamp\n"
        kernels.write(f"Kind,Agent_Id,Queue_Id,Thread_Id,Dispatch_Id,Kernel_Name,Grid_Size_X,{times}")
        calls.write(f"Domain,Function,Process_Id,Thread_Id,{times}")
        for n in range(count, 0, -1):
            time = 10**14 + n * 10_000
            kernels.write(
                f'"KERNEL_DISPATCH","Agent 2",1,7,{n},"{NAME}",1024,{n},{time + 4001},{time + 9003}\n'
            )
            calls.write(f'"HIP_RUNTIME_API","hipLaunchKernel",7,7,{n},{time},{time + 3007}\n')


def convert(folder):
    """CPU seconds, and peak memory in MB."""
    command = [sys.executable, "-m", "ctf_plugin", "convert", folder, "-d", folder / "out"]
    _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("the conversion failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as scratch:
        results = []
        for count in (1, *KERNELS):  # The first builds the writer.
            write_run(Path(scratch, str(count)), count)
            results.append(convert(Path(scratch, str(count))))
    for count, (seconds, memory) in zip(KERNELS, results[1:], strict=True):
        print(f"{2 * count:,} rows: {seconds:.1f} CPU s, {2 * count / seconds:,.0f} rows/s, {memory:.0f} MB")
    cpu, memory = (large / small for small, large in zip(*results[1:], strict=True))
    print(f"10 times the rows: {cpu:.1f} times the CPU, {memory:.2f} times the memory")


if __name__ == "__main__":
    main()
