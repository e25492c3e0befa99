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
