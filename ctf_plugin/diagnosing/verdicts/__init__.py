"""One module for each verdict, each with `judge(job) -> Diagnosis | None`."""

from ctf_plugin.diagnosing.diagnosis import Diagnosis
from ctf_plugin.diagnosing.observing.job import ObservedJob
from ctf_plugin.diagnosing.verdicts import (
    collective_mismatch,
    died,
    finished,
    gpu_fault,
    gpu_hang,
    host_stall,
    out_of_memory,
    rank_missing,
    running,
)

# The first that holds is given, so a cause comes before what it leads to.
VERDICTS = {
    "gpu_fault": gpu_fault.judge,
    "collective_mismatch": collective_mismatch.judge,
    "out_of_memory": out_of_memory.judge,
    "rank_missing": rank_missing.judge,
    "gpu_hang": gpu_hang.judge,
    "died": died.judge,
    "host_stall": host_stall.judge,
    "running": running.judge,
    "finished": finished.judge,
}
HEALTHY = ("running", "finished")


def judge(job: ObservedJob) -> tuple[str, Diagnosis]:
    return next((name, diagnosis) for name, rule in VERDICTS.items() if (diagnosis := rule(job)))
