"""`ctf-plugin convert` beside a bare parse of the same files: CPU time and peak memory, at two sizes.

An argument multiplies the sizes: with 10, the larger PyTorch file has 2 GB.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCALE = int(sys.argv[1]) if sys.argv[1:] else 1
NAME = "void at::native::vectorized_elementwise_kernel<4, at::native::AbsFunctor<float>>(int, float*)"
# Python's own parsers, doing nothing with the result. The JSON has one event on a line.
PARSE_CSV = "import csv, sys\nfor path in sys.argv[1:]:\n for row in csv.reader(open(path)): pass"
PARSE_JSON = (
    "import json, sys\nfor line in open(sys.argv[1]):\n if line[-2:] == ',\\n': json.loads(line[:-2])"
)


def write_rocprofv3(folder, launches):
    """Newest first, which is the worst order."""
    with (
        (folder / "7_kernel_trace.csv").open("w") as kernels,
        (folder / "7_hip_api_trace.csv").open("w") as calls,
    ):
        times = "Correlation_Id,Start_Timestamp,End_Timestamp\n"
        kernels.write(f"Kind,Agent_Id,Queue_Id,Thread_Id,Dispatch_Id,Kernel_Name,Grid_Size_X,{times}")
        calls.write(f"Domain,Function,Process_Id,Thread_Id,{times}")
        for n in range(launches, 0, -1):
            time = 10**14 + n * 10_000
            kernels.write(
                f'"KERNEL_DISPATCH","Agent 2",1,7,{n},"{NAME}",1024,{n},{time + 4001},{time + 9003}\n'
            )
            calls.write(f'"HIP_RUNTIME_API","hipLaunchKernel",7,7,{n},{time},{time + 3007}\n')
    return 2 * launches


def write_pytorch(folder, launches):
    """Each launch has a Python frame, an operator, a call, a kernel and two ends of an arrow."""
    shapes = {"Input type": ["float"] * 2, "Input Dims": [[64, 512]] * 2, "Input Strides": [[512, 1]] * 2}
    grid = {"correlation": "ID", "grid": [64, 1, 1], "block": [256, 1, 1]}
    kinds = [
        {"ph": "X", "cat": "python_function", "name": "model.py(12): forward", "dur": 9.5},
        {
            "ph": "X",
            "cat": "cpu_op",
            "name": "aten::abs",
            "dur": 8.25,
            "args": {"External id": "ID", **shapes},
        },
        {
            "ph": "X",
            "cat": "cuda_runtime",
            "name": "hipLaunchKernel",
            "dur": 3.007,
            "args": {"kernel": NAME, **grid},
        },
        {"ph": "X", "cat": "kernel", "name": NAME, "dur": 5.002, "args": {"device": 2, "stream": 0, **grid}},
        *({"ph": phase, "cat": "ac2g", "name": "ac2g", "id": "ID"} for phase in "sf"),
    ]
    with (folder / "trace.json").open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [\n')
        for number, kind in enumerate(kinds):
            line = json.dumps(kind | {"pid": 7, "tid": 7, "ts": "TIME"}) + ",\n"
            for n in range(1, launches + 1):
                file.write(
                    line.replace('"ID"', str(n)).replace('"TIME"', f"{4 * 10**12 + 10 * n}.{number}01")
                )
        file.write('{"ph": "i"}]}\n')
    return len(kinds) * launches


def measure(*arguments):
    """CPU seconds, and peak memory in MB."""
    process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def compare(write, parse, launches):
    with tempfile.TemporaryDirectory() as scratch:
        rows = write(Path(scratch), launches)
        files = sorted(Path(scratch).iterdir())
        size = sum(file.stat().st_size for file in files) / 1e6
        parsing, _ = measure("-c", parse, *files)
        seconds, peak = measure("-m", "ctf_plugin", "convert", *files, "-d", Path(scratch, "out"))
    time = f"{seconds:.1f} s, {seconds / parsing:.1f}x a bare parse"
    return f"{rows:,} rows, {size:.0f} MB: {time}, peak {peak:.0f} MB"


def main():
    compare(write_rocprofv3, PARSE_CSV, 1)  # Builds the writer.
    for launches in (30_000, 300_000):
        print("rocprofv3 CSV:", compare(write_rocprofv3, PARSE_CSV, SCALE * launches), flush=True)
    for launches in (17_000, 170_000):
        print("PyTorch JSON: ", compare(write_pytorch, PARSE_JSON, SCALE * launches), flush=True)


if __name__ == "__main__":
    main()
