"""The shims inside AMD's own profilers, where the ROCm under test has them, and the refusals where not."""

import os
import sys
from collections import Counter

import pytest

from ctf_plugin.building.shims import ROCTRACER, shims_folder
from support.events import read_events
from support.traces import hip_kernels, paired

_FILES = {"roctracer": "roctracer/libroctracer_tool.so", "sdk": "librocprofiler-sdk.so"}
pytestmark = pytest.mark.stand_in


def has(rocm, backend):
    return (rocm.libraries / _FILES[backend]).exists()


def need(rocm, backend):
    if not has(rocm, backend):
        pytest.skip(f"needs AMD's {_FILES[backend]}, which no package registry has")


def calling(rocm, script):
    load = f"import ctypes; work = ctypes.CDLL({str(rocm.compile('workload', shared=True))!r})"
    return [sys.executable, "-c", f"{load}\n{script}"]


@pytest.mark.parametrize(
    "flags", [("--backend", "roctracer"), ("--backend", "sdk"), ("--pmc", "SQ_WAVES", "--")]
)
def test_a_missing_profiler_is_named_before_the_program_starts(record, tmp_path, flags):
    prebuilt = {"CTF_PLUGIN": shims_folder(), "ROCM_PATH": tmp_path}
    run = record(*flags, program=["echo", "started"], env=prebuilt)
    assert (run.returncode, run.stdout) == (2, "")
    assert f"is not installed in {tmp_path}" in run.stderr


@pytest.mark.parametrize("backend", ["roctracer", "sdk"])
def test_a_back_end_gives_the_same_events_as_the_runtimes_hooks(rocm, record, backend):
    need(rocm, backend)
    program = [rocm.compile("every_kind_of_work"), 20]

    def shapes(chosen):
        events = record("--backend", chosen, "--sys-trace", program=program, gpus=2).events()
        # How often HSA is polled depends on timing, and only the SDK has HIP's results.
        return Counter(
            (
                e.name,
                e.fields.get("kernel_name"),
                e.fields.get("agent_id"),
                *sorted(set(e.fields) - {"result"}),
            )
            for e in events
            if e.name.startswith(("hip", "kernel_event", "hsa_op", "hsa_queue_create_begin", "roctx"))
            and (e.name.startswith("hip_op") <= (e.fields.get("op") == "dispatch"))
        )

    expected = shapes("runtime")
    assert sum(count for shape, count in expected.items() if shape[0] == "hip_op_begin") == 2 * 20 * 5
    assert shapes(backend) == expected


def test_each_of_a_thousand_kernels_gets_its_own_counter_values(rocm, record):
    need(rocm, "sdk")
    program = calling(rocm, "work.launch(1000, None); work.synchronize()")
    run = record("--pmc", "SQ_WAVES", "GRBM_COUNT", "SQ_WAVES_sum", "--", program=program)
    events = run.events()
    grids = {
        begin["dispatch_id"]: begin["grid_x"] for begin, _ in paired(events, "kernel_event", "dispatch_id")
    }
    assert list(grids.values()) == [64 * (i + 1) for i in range(1000)]
    # On the stand-in, a counter reads its dispatch's grid size.
    for name, event in ("SQ_WAVES", "counter"), ("GRBM_COUNT", "counter"), ("SQ_WAVES_sum", "counter_float"):
        assert {
            e["dispatch_id"]: e["value"] for e in events if e.name == event and e["name"] == name
        } == grids


def test_the_roctracer_shim_works_under_amds_rocprof(rocm, record, tmp_path):
    need(rocm, "roctracer")
    if not (rocprof := rocm.prefix / "bin/rocprof").exists():
        pytest.skip(f"needs AMD's {rocprof}")
    (script := tmp_path / "program.py").write_text(
        calling(rocm, "work.launch(2000, None); work.synchronize()")[-1]
    )
    plugin = os.path.relpath(shims_folder() / ROCTRACER.file_name, rocm.libraries / "roctracer")
    command = [rocprof, "--hip-trace", "-d", tmp_path / "out", sys.executable, script]
    record.untraced(command, env={"ROCTRACER_PLUGIN_LIB": plugin}, cwd=tmp_path)
    events = read_events(tmp_path / "out")
    assert len(hip_kernels(events)) == sum(e.name == "hipLaunchKernelEnd" for e in events) == 2000


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["--backend", "runtime", "--kernel-trace"], ["--kernel-trace"]),
        (["--backend", "runtime", "--kernel-trace"], ["--hsa-core-trace"]),
        (["--backend", "sdk", "--kernel-trace"], ["--kernel-trace"]),
        (["--pmc", "SQ_WAVES", "--"], ["--pmc", "GRBM_COUNT", "--kernel-trace"]),
    ],
)
def test_beside_rocprofv3_both_get_every_kernel(rocm, record, tmp_path, ours, theirs):
    need(rocm, "sdk")
    rocprofv3 = [rocm.prefix / "bin/rocprofv3", *theirs, "-f", "csv", "-d", tmp_path, "-o", "theirs", "--"]
    program = [*rocprofv3, *calling(rocm, "work.launch(100, None); work.synchronize()")]
    run = record(*ours, program=program, cwd=tmp_path)  # rocprofv3 keeps counters in its working directory.
    assert len(paired(run.events(), "kernel_event", "dispatch_id")) == 100
    if "--kernel-trace" in theirs:
        assert len(next(tmp_path.rglob("theirs_kernel_trace.csv")).read_text().splitlines()) == 1 + 100
    assert ("rocprofv3 is collecting counters" in run.stderr) == ("--pmc" in theirs)
