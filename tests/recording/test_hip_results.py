"""What each HIP call returned, and which way each copy went."""

import pytest

UNKNOWN = "unknown"
# Each call is printed with the name of what it returned. A success must not be taken for the failure before
# it, which HIP 7 keeps as the last error.
CALLS = """
    work.hipGetErrorName.restype = ctypes.c_char_p
    def call(name, *arguments): say(name, work.hipGetErrorName(getattr(work, name)(*arguments)).decode())
    pointer, number = ctypes.c_void_p(0xBAD), ctypes.c_int()
    stream, graph = ctypes.c_void_p(), ctypes.c_void_p()
    call("hipMalloc", ctypes.byref(pointer), ctypes.c_size_t(1 << 50))
    call("hipMalloc", ctypes.byref(pointer), ctypes.c_size_t(64))
    call("hipPeekAtLastError")
    call("hipSetDevice", 99)
    call("hipSetDevice", 99)
    call("hipPeekAtLastError")
    call("hipGetLastError")
    call("hipGetLastError")
    call("hipGetDevice", None)
    call("hipGetDevice", ctypes.byref(number))
    call("hipFree", ctypes.c_void_p(8))
    call("hipStreamCreate", ctypes.byref(stream))
    call("hipStreamEndCapture", stream, ctypes.byref(graph))
    call("hipStreamBeginCapture", stream, 0)
    call("hipMemsetAsync", pointer, 0, ctypes.c_size_t(64), stream)
    call("hipMemset", pointer, 0, ctypes.c_size_t(64))
    call("hipDeviceSynchronize")
    call("hipPeekAtLastError")
    call("hipStreamEndCapture", stream, ctypes.byref(graph))
    call("hipGetLastError")
"""


def results(run):
    return [(e.name.removesuffix("End"), e["result"]) for e in run.events() if e.name.endswith("End")]


def test_results_are_the_programs_and_it_sees_what_it_would_untraced(record, script):
    untraced, run = record.untraced(script(CALLS)), record(program=script(CALLS))
    assert (run.returncode, run.stdout) == (0, untraced.stdout)
    seen = [tuple(line.split()) for line in run.stdout.splitlines()]
    assert seen[:2] == [("hipMalloc", "hipErrorOutOfMemory"), ("hipMalloc", "hipSuccess")]
    traced = results(run)
    assert traced[:12] == seen[:12]
    # Within a capture, some calls return without HIP's noting how.
    assert all(ours in (its, (its[0], UNKNOWN)) for ours, its in zip(traced, seen, strict=True))
    failed, succeeded = run.events("hipMallocEnd")
    assert (failed["ptr"], succeeded["ptr"] > 0xBAD) == (0, True)


def test_other_flags_leave_the_last_error_as_it_was(record, script):
    untraced = record.untraced(script(CALLS))
    for flags in ["--trace-start", "off"], ["--args", "none"]:
        assert record(*flags, program=script(CALLS)).stdout == untraced.stdout


def test_results_need_no_header(record, script, tmp_path):
    run = record(program=script(CALLS), env={"ROCM_PATH": tmp_path})
    assert results(run)[:2] == [("hipMalloc", 2), ("hipMalloc", 0)]


@pytest.mark.parametrize("size", [4, 4096, 4 << 20])
def test_a_copy_has_the_direction_that_its_call_asked_for(record, script, size):
    text = f"""
        size, stream = ctypes.c_size_t({size}), ctypes.c_void_p()
        pinned, device, other = (ctypes.c_void_p() for _ in range(3))
        work.hipHostMalloc(ctypes.byref(pinned), size, 0); work.hipStreamCreate(ctypes.byref(stream))
        work.hipMalloc(ctypes.byref(device), size); work.hipMalloc(ctypes.byref(other), size)
        ways = (1, "HtoD", device, pinned), (2, "DtoH", pinned, device), (3, "DtoD", other, device)
        for kind, name, target, source in ways:
            assert work.hipMemcpyAsync(target, source, size, kind, stream) == 0
            assert work.hipMemcpyAsync(target, source, size, 4, stream) == 0
            assert getattr(work, f"hipMemcpy{{name}}Async")(target, source, size, stream) == 0
            assert work.hipMemcpy(target, source, size, kind) == 0
        work.synchronize()
    """
    run = record(program=script(text))
    copies = sorted(
        (e for e in run.events("hip_op_begin") if e["op"] == "copy"), key=lambda e: e["correlation_id"]
    )
    kinds = ["CopyHostToDevice"] * 4 + ["CopyDeviceToHost"] * 4 + ["CopyDeviceToDevice"] * 4
    assert [(e["kind"], e["bytes"]) for e in copies] == [(kind, size) for kind in kinds]
    assert "none lost" in run.stderr
