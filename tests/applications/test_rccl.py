"""Two ranks of Debian's RCCL."""

from collections import Counter

import pytest

pytestmark = [pytest.mark.application, pytest.mark.stand_in]
SETTINGS = {
    "NULLGPU_ARCH": "gfx942",
    "HSA_NO_SCRATCH_RECLAIM": 1,  # RCCL insists on it for this GPU.
    "NCCL_P2P_DISABLE": 1,  # The stand-in shares no memory between processes.
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": 1,
    "NCCL_RAS_ENABLE": 0,
}
COLLECTIVES_OF_A_RANK = 3 * 4


def test_two_ranks(rocm, record, flags, true_report, programs):
    program = rocm.compile(programs / "collectives.c", "-lrccl")
    run = record(*flags, program=[program], env=SETTINGS, gpus=2)
    assert (run.returncode, sorted(run.stdout.splitlines())) == (0, ["rank 0 done", "rank 1 done"])
    report = true_report(run)
    assert sorted(gpu["agent_id"] for gpu in report["gpus"]) == [0, 1]

    kernels = run.events("kernel_event_begin" if flags else "hip_op_begin")
    collectives = Counter((e["pid"], e["agent_id"]) for e in kernels if "ncclDevKernel" in e["kernel_name"])
    assert list(collectives.values()) == [COLLECTIVES_OF_A_RANK] * 2
    assert len({pid for pid, _ in collectives}) == 2
