"""A framework brings its own HIP, of any release, and loads it late."""

import os
import re
import sys

from ctf_plugin.generator.hip import model_hip, parse_hip
from ctf_plugin.toolchain.headers import find_headers
from support.traces import hip_kernels

WORK = """
    work.copy_both_ways(4096); work.launch(5, None); work.synchronize()
    files = {line.split()[-1] for line in open("/proc/self/maps")}
    say(*(file for file in files if "libamdhip64" in file or "libhsa-runtime" in file))
"""


def test_the_programs_own_copy_is_traced_and_no_other_is_loaded(record, rocm, script):
    run = record("--sys-trace", program=script(WORK))
    loaded = next(line for line in run.stdout.splitlines() if "libamdhip64" in line).split()
    assert len(loaded) == 2
    assert all(os.path.dirname(path) == str(rocm.libraries.resolve()) for path in loaded)
    events = run.events()
    assert len(hip_kernels(events)) == 5
    assert [e["sizeBytes"] for e in events if e.name == "hipMemcpyBegin"] == [4096, 4096]

    headers = model_hip(parse_hip(find_headers())).version
    told = re.search(r"runs HIP (\d+)\.(\d+) .* headers are HIP (\d+)\.(\d+)\..* Set HIP_PATH", run.stderr)
    versions = tuple(map(int, told.groups())) if told else None
    assert versions == (None if headers == rocm.version else (*rocm.version, *headers))


def test_calls_and_kernels_need_no_header_at_all(record, script, tmp_path):
    run = record("--sys-trace", program=script(WORK), env={"ROCM_PATH": tmp_path})
    events = run.events()
    assert len([e for e in events if e.name == "hipMemcpyBegin" and "sizeBytes" not in e.fields]) == 2
    assert [begin["kernel_name"] for begin, _ in hip_kernels(events)] == [
        "void demo::scale<float>(float*)"
    ] * 5
    assert len([e for e in events if e.name == "kernel_event_begin" and "scale" in e["kernel_name"]]) == 5
    assert "no HIP headers were found" in run.stderr
    assert "HSA never attached: no HSA headers" in run.stderr


def test_hip_is_traced_when_something_else_started_hsa(record, rocm):
    workload = rocm.compile("workload", shared=True)
    text = f"""import ctypes
assert ctypes.CDLL({str(next(rocm.libraries.glob("libhsa-runtime64.so*")))!r}).hsa_init() == 0
ctypes.CDLL({str(workload)!r}).get_device(3)"""
    run = record(program=[sys.executable, "-c", text])
    assert len(run.events("hipGetDeviceEnd")) == 3


def test_a_rival_for_hips_hooks_is_named(record, rocm, script):
    hook = "hipRegisterTracerCallback" if rocm.version > (5, 3) else "hipRegisterApiCallback"
    run = record(program=script(f"work.get_device(1); work.{hook}"))
    assert "is taking HIP's tracing hooks" in run.stderr
