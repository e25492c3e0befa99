import sys
import textwrap

import pytest

PRELUDE = """
import ctypes, os, signal, sys, time
work = ctypes.CDLL({workload!r})
roctx = ctypes.CDLL({roctx!r})
if hasattr(roctx, "roctxRangeStartA"): roctx.roctxRangeStartA.restype = ctypes.c_uint64
def say(*words): print(*words, flush=True)
"""


@pytest.fixture
def script(rocm, tmp_path):
    """Turns Python text into a program that has `work` (programs/workload.hip), `roctx` and `say`.

    Where ROCm has no rocTX library, `roctx` is the tracer's own functions, with nothing behind them.
    """
    roctx = str(rocm.libraries / "libroctx64.so") if rocm.has_roctx else None
    prelude = PRELUDE.format(workload=str(rocm.compile("workload", shared=True)), roctx=roctx)

    def make(text):
        path = tmp_path / f"script{len(list(tmp_path.glob('script*')))}.py"
        path.write_text(prelude + textwrap.dedent(text))
        return [sys.executable, "-I", path]

    return make


# What docs/rocm-versions.md lists as differences, by the start of the test's name.
_NOT_THROUGH = {
    "roctracer": {
        "test_a_failed_calls_wild_output": "roctracer itself follows the pointer, and crashes",
        "test_kills_at_random": "calls wait in roctracer",
        "test_crashes_keep_every_call": "calls wait in roctracer",
        "test_recording_recovers_when_descriptors": "calls wait in roctracer",
        "test_forked_children_neither": "a forked child has no thread to flush its calls",
        "test_launches_that_never_completed": "it gives no result, so they are reported and not counted",
        "test_a_period_records": "a pause goes by an operation's own time",
        "test_arguments_are_typed": "HIP's record of a copy may lack its size",
        "test_the_programs_signals": "HSA calls have no outputs",
        "test_hip_is_traced_when_something_else": "it misses a HIP that is loaded after HSA starts",
        "test_calls_and_kernels_need_no_header": "the shim needs headers",
    },
    "sdk": {
        "test_the_programs_signals": "it leaves no dispatch times in the program's signals",
        "test_a_process_whose_main_thread_leaves": "its threads keep the process alive",
        "test_calls_and_kernels_need_no_header": "the shim needs headers",
    },
}
_ONLY_THROUGH_THE_RUNTIME = {"test_guest_tracer", "test_hip_results", "test_teardown", "test_unreported_work"}


@pytest.fixture(autouse=True)
def _skip_known_differences(request):
    backend = request.config.getoption("--backend")
    if backend in _NOT_THROUGH and request.node.path.stem in _ONLY_THROUGH_THE_RUNTIME:
        pytest.skip(f"not through {backend}: it is about our own use of HIP's hooks")
    if backend == "roctracer" and request.node.path.stem.endswith("_stacks"):
        pytest.skip("not through roctracer: it tells of a call only after it has returned")
    for start, reason in _NOT_THROUGH.get(backend, {}).items():
        if request.node.name.startswith(start):
            pytest.skip(f"not through {backend}: {reason}")
