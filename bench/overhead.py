"""What recording costs the program, on AMD's real runtime. docs/performance.md has the method."""

import contextlib
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ctf_plugin import null_gpu
from ctf_plugin.building.core import CORE_LIBRARY
from ctf_plugin.building.shims import shims_folder
from ctf_plugin.generator.hip import model_hip, parse_hip
from ctf_plugin.sources import TOOL_SHIMS
from ctf_plugin.toolchain.compiler import run_compiler
from ctf_plugin.toolchain.headers import find_headers

PROGRAMS = Path(__file__).parent / "programs"
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 7))
CALLS_PER_BATCH = 50_000
RECORD = [sys.executable, "-m", "ctf_plugin", "record", "--null-gpu"]


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.hip = model_hip(parse_hip(find_headers()))
        self.env = null_gpu.environment(os.environ | {"NULLGPU_KERNEL_NS": "100"}, 1)
        hipcc = ["hipcc", "-O2", "--offload-arch=gfx906", PROGRAMS / "calls.hip", "-o", folder / "calls"]
        subprocess.run(hipcc, env=os.environ | {"HIP_PLATFORM": "amd"}, check=True)
        shims = shims_folder()
        includes = f"-I{TOOL_SHIMS}", f"-I{shims}/include"
        run_compiler(
            *includes,
            PROGRAMS / "merge.c",
            shims / CORE_LIBRARY,
            f"-Wl,-rpath,{shims}",
            "-o",
            folder / "merge",
        )

    def tool(self, name, *flags):
        """A runner for the program under a build of baseline_tool.c."""
        path = self.folder / f"{name}.so"
        size = f"-DHIP_DATA_SIZE={self.hip.data_size}"
        run_compiler("-shared", size, f"-I{PROGRAMS}", PROGRAMS / "baseline_tool.c", *flags, "-o", path)
        # Preloaded too, for its thread-local storage.
        loading = {"HSA_TOOLS_LIB": str(path), "LD_PRELOAD": f"{path}:{self.env['LD_PRELOAD']}"}
        return lambda *work: self.run([self.folder / "calls", *work], self.env | loading)

    def untraced(self, *work):
        return self.run([self.folder / "calls", *work], self.env)

    def traced(self, *flags):
        command = [*RECORD, "-d", self.folder / "out", *flags, self.folder / "calls"]
        return lambda *work: self.run([*command, *work], os.environ | {"NULLGPU_KERNEL_NS": "100"})

    def run(self, command, env=None):
        done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
        if done.returncode or "LOST" in done.stderr:
            sys.exit(f"{command} failed: {done.stderr}")
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        return list(map(float, done.stdout.split()))


@contextlib.contextmanager
def lttng_session(folder):
    def lttng(*words, check=True):
        return subprocess.run(["lttng", "--no-sessiond", *words], check=check, capture_output=True)

    starts_daemon = lttng("list", check=False).returncode
    if starts_daemon:
        subprocess.run(
            ["lttng-sessiond", "--daemonize", "--no-kernel", f"--pidfile={folder}/pid"], check=True
        )
    try:
        lttng("create", folder.name, f"--output={folder}/lttng")
        lttng("enable-channel", "--userspace", "--subbuf-size=4M", "--num-subbuf=16", "large")
        lttng("enable-event", "--userspace", "--channel=large", "bench:*")
        lttng("start")
        yield
    finally:
        lttng("destroy", folder.name, check=False)
        if starts_daemon:
            os.kill(int((folder / "pid").read_text()), signal.SIGTERM)


def medians(runs):
    """Taken in turns, so that a slow spell of the machine falls on all alike."""
    rounds = [{name: run()[0] for name, run in runs.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(round[name] for round in rounds) for name in runs}


def compare_calls(bench, others, threads):
    runners = {"untraced": bench.untraced, **others, "ctf-plugin": bench.traced()}
    runners["ctf-plugin --args text"] = bench.traced("--args", "text")
    runners["ctf-plugin, call filtered out"] = bench.traced("--hip-filter-out", "hipGetDevice")
    runs = {name: lambda run=run: run("call", 20, threads) for name, run in runners.items()}
    times = medians({"floor": lambda: bench.untraced("floor", 20, threads), **runs})
    floor, untraced = times.pop("floor"), times.pop("untraced")
    print(f"\nhipGetDevice on {threads} thread(s): {untraced:.0f} ns untraced; the floor is {floor:.0f} ns")
    for name, value in times.items():
        print(f"  {name:32} adds {value - untraced:5.0f} ns, {(value - untraced) / floor:.2f} x the floor")
    if "LTTng-UST" in times:
        ratio = (times["LTTng-UST"] - untraced) / (times["ctf-plugin"] - untraced)
        print(f"  LTTng-UST adds {ratio:.1f} x as much")


def compare_launches(bench, empty, threads):
    runners = {"untraced": bench.untraced, "empty": empty, "ctf-plugin": bench.traced()}
    runners["ctf-plugin --kernel-trace"] = bench.traced("--kernel-trace")
    times = medians({name: lambda run=run: run("launch", 15, threads) for name, run in runners.items()})
    print(f"\nhipLaunchKernel on {threads} thread(s): {times['untraced']:.0f} ns untraced")
    print(f"  the runtime's own profiling adds {times['empty'] - times['untraced']:.0f} ns")
    print(f"  ctf-plugin adds {times['ctf-plugin'] - times['empty']:.0f} ns beyond that")
    print(f"  --kernel-trace alone adds {times['ctf-plugin --kernel-trace'] - times['untraced']:.0f} ns")


def measure_merger(bench):
    def merge(events):
        (bench.folder / "out").mkdir()
        return bench.run([bench.folder / "merge", bench.folder / "out", events])

    print("\nMerger, from the front end to the file")
    for events, record in (1, "one event"), (2, "a begin and its end"):
        rates = [merge(events) for _ in range(ROUNDS)]
        own, in_all = (statistics.median(column) / 1e6 for column in zip(*rates, strict=True))
        print(f"  records of {record}: {own:.1f} M/s, or {in_all:.1f} M/s with the kernel's time")


def measure_memory(bench):
    print("\nPeak memory")
    for calls in 2_000_000, 20_000_000:
        work = "call", calls // CALLS_PER_BATCH, 1
        added = bench.traced()(*work)[1] - bench.untraced(*work)[1]
        print(f"  {added / 1024:.1f} MB added at {calls:,} calls")


def measure_start(bench):
    def duration(*command):
        start = time.monotonic()
        bench.run(command)
        return [time.monotonic() - start]

    times = medians(
        {
            "alone": lambda: duration("true"),
            "traced": lambda: duration(*RECORD, "-d", bench.folder / "out", "true"),
        }
    )
    print(f"\nThe launcher adds {times['traced'] - times['alone']:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        bench = Bench(Path(scratch))
        print("HIP {}.{} on the stand-in driver; CPU time of the calling thread".format(*bench.hip.version))
        others = {"an empty callback": bench.tool("empty")}
        if shutil.which("lttng-sessiond"):
            stack.enter_context(lttng_session(bench.folder))
            others["LTTng-UST"] = bench.tool("lttng", "-DWITH_LTTNG", "-llttng-ust")
        else:
            print("LTTng is not installed, and is left out")
        for threads in 1, 2:
            compare_calls(bench, others, threads)
        for threads in 1, 2:
            compare_launches(bench, others["an empty callback"], threads)
        measure_merger(bench)
        measure_memory(bench)
        measure_start(bench)


if __name__ == "__main__":
    main()
