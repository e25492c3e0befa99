"""How long `ctf-plugin why` takes, by the size of a trace and by the number of ranks.

One host is real: eight launchers record a HIP program on the stand-in driver. The last rank's last kernel
hangs, and everything is killed. For more ranks, that folder is copied under other names. It needs hipcc,
and about twice --gigabytes in the temporary folder.
"""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ranks import CTF_PLUGIN, RANKS_PER_HOST, copy_host

BYTES_PER_CALL = 60
PROGRAM = """
#include <hip/hip_runtime.h>
#include <unistd.h>
__global__ void step() {}
__global__ void stuck() {}
int main(int, char **argv) {
    int device;
    for (long i = atol(argv[1]); i > 0; i--) (void)hipGetDevice(&device);
    for (int i = 0; i < 3000; i++) step<<<1, 1>>>();
    (void)hipDeviceSynchronize();
    stuck<<<7777, 1>>>();
    (void)!write(1, "\\n", 1);
    pause();
}
"""


def record_host(program: Path, directory: Path, calls: int, *flags: str) -> Path:
    command = [*CTF_PLUGIN, "record", "--null-gpu", *flags, "-d", directory, program, str(calls)]
    hang = {RANKS_PER_HOST - 1: {"NULLGPU_HANG": "grid=7777"}}
    ranks = [
        subprocess.Popen(
            command,
            env=os.environ | {"PMI_RANK": str(rank)} | hang.get(rank, {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        for rank in range(RANKS_PER_HOST)
    ]
    for rank in ranks:
        rank.stdout.readline()
    time.sleep(3)
    for rank in ranks:
        os.killpg(rank.pid, signal.SIGKILL)
        rank.wait()
    (trace,) = directory.iterdir()
    return trace


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(title: str, directory: Path) -> None:
    cpu, start = cpu_seconds(), time.monotonic()
    asked = subprocess.run([*CTF_PLUGIN, "why", "--json", "--stall", "1s", directory], stdout=subprocess.PIPE)
    cpu, wall = cpu_seconds() - cpu, time.monotonic() - start
    answer = json.loads(asked.stdout)
    if (answer["verdict"], answer["suspects"][0]["kernel"]) != ("gpu_hang", "stuck()"):
        sys.exit(f"wrong answer: {answer['sentence']}")
    size = sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())
    print(
        f"{len(answer['processes']):>6,} ranks {size / 1e6:>9,.0f} MB {cpu:>7.2f} CPU s "
        f"{wall:>7.2f} s  {title}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1, help="of the long trace")
    parser.add_argument("--hosts", type=int, default=125)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "rank.hip").write_text(PROGRAM)
        compile_command = ["hipcc", "-w", "--offload-arch=gfx906", "rank.hip", "-o", "rank"]
        subprocess.run(compile_command, cwd=scratch, env=os.environ | {"HIP_PLATFORM": "amd"}, check=True)
        program = scratch / "rank"

        short = record_host(program, scratch / "short", 0)
        subprocess.run([*CTF_PLUGIN, "why", short], stdout=subprocess.DEVNULL)  # Builds the reader.
        measure("short", short)
        calls = int(args.gigabytes * 1e9 / RANKS_PER_HOST / BYTES_PER_CALL)
        measure("long", record_host(program, scratch / "long", calls))
        measure("--keep 8M", record_host(program, scratch / "ring", 10**6, "--keep", "8M"))
        for host in range(args.hosts):
            copy_host(short, scratch / "job", host)
        measure("copies of the short one", scratch / "job")


if __name__ == "__main__":
    main()
