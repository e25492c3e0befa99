"""Counts the launches whose GPU work is not in the trace."""

from collections import Counter

from ctf_plugin.reading.batches import Batch
from ctf_plugin.reading.spans import Process


class LaunchesWithoutWork:
    TABLES = ("kernels", "lone_launches")

    def __init__(self) -> None:
        self._counts: Counter[Process] = Counter()

    def add(self, batch: Batch) -> None:
        processes, kernels = batch.legend.processes, batch["kernels"]
        self._counts.update(map(processes.__getitem__, batch["lone_launches"]["process"].tolist()))
        # A kernel that names no launch may be that of any.
        unclaimed = kernels.where((kernels["correlation_id"] == 0) & ~kernels["internal"])
        for number, count in Counter(unclaimed["process"].tolist()).items():
            self._counts[processes[number]] -= count

    def by_process(self) -> dict[Process, int]:
        return dict(+self._counts)
