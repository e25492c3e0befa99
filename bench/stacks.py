"""What --stacks adds to a call: stacks.py [PYTHON...]. docs/stacks.md has the method."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from ctf_plugin.reading.packets import read_packets

PROGRAMS = Path(__file__).parent / "programs"
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 5))
RECORD = [sys.executable, "-m", "ctf_plugin", "record", "--null-gpu"]
CALLS = 15 * 4 * (8192 + 1024 + 1024 // 16 + 1) + 1024  # Those with a stack that programs/stacks.py makes.


def bytes_in(folder, stream):
    files = Path(folder).glob(f"CTF_trace/*_{stream}_*")
    return sum(packet.content for file in files for packet in read_packets(file))


def run(python, library, *flags):
    with tempfile.TemporaryDirectory() as folder:
        command = [*RECORD, "-d", folder, *flags, python, "-I", PROGRAMS / "stacks.py", library]
        done = subprocess.run(
            command, env=os.environ | {"NULLGPU_KERNEL_NS": "100"}, capture_output=True, text=True
        )
        if done.returncode or "none lost" not in done.stderr:
            sys.exit(f"{command} failed: {done.stderr}")
        return json.loads(done.stdout) | {name: bytes_in(folder, name) for name in ("hip_api", "stacks")}


def compare(python, library):
    # They take turns, so that a slow spell falls on both alike.
    rounds = [(run(python, library), run(python, library, "--stacks")) for _ in range(ROUNDS)]
    plain = {case: statistics.median(without[case] for without, _ in rounds) for case in rounds[0][0]}
    added = {case: statistics.median(both[1][case] - both[0][case] for both in rounds) for case in plain}
    per_call, definitions = added.pop("hip_api") / CALLS, added.pop("stacks")
    version = subprocess.check_output([python, "--version"], text=True).strip()
    print(f"\n{version:48} {'traced':>8} {'added':>8} {'ratio':>6}")
    for case, ns in added.items():
        print(f"  {case:46} {plain[case]:8,.0f} {ns:8,.0f} {1 + ns / plain[case]:6.2f}")
    print(
        f"  {per_call:.1f} bytes added to a call, and {definitions / 1000:,.0f} kB for 2,000 distinct stacks"
    )


def main():
    print("Nanoseconds of the calling thread's CPU time, on the stand-in driver")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "stacks.so")
        hipcc = [
            "hipcc",
            "-O2",
            "-shared",
            "-fPIC",
            "--offload-arch=gfx906",
            PROGRAMS / "stacks.hip",
            "-o",
            library,
        ]
        subprocess.run(hipcc, env=os.environ | {"HIP_PLATFORM": "amd"}, check=True)
        for python in sys.argv[1:] or [sys.executable]:
            compare(python, library)


if __name__ == "__main__":
    main()
