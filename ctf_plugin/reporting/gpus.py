"""How busy each GPU was, and its idle gaps by decade."""

from collections import defaultdict
from typing import Any

import numpy as np

from ctf_plugin.reading.batches import Integers, Legend, Records
from ctf_plugin.reporting.tally import Statistics, Tally, merged

# Decade n holds gaps from DECADES[n] up to the next: under 10 µs, 10 to 100 µs, ..., 1 s and over.
DECADES = (0, *(10**power for power in range(4, 10)))
_BUSY = len(DECADES)
_CLASSES = _BUSY + 1


class GpuTime:
    def __init__(self, legend: Legend) -> None:
        self._legend = legend
        self._tally = Tally()

    def add(self, busy: Records, busy_lengths: Integers, idle: Records, idle_lengths: Integers) -> None:
        decades = np.searchsorted(DECADES, idle["end"] - idle["begin"], "right") - 1
        for periods, lengths, classes in ((busy, busy_lengths, _BUSY), (idle, idle_lengths, decades)):
            kept = lengths > 0
            self._tally.add(
                (periods["process"] * _CLASSES + classes)[kept], periods["agent_id"][kept], lengths[kept]
            )

    def result(self) -> list[dict[str, Any]]:
        # Two runs on one host are in two folders, and the time between them is not a gap.
        gpus: dict[tuple[str, str, int], list[tuple[int, Statistics]]] = defaultdict(list)
        for owner, agent_id, statistics in self._tally:
            process = self._legend.processes[owner // _CLASSES]
            gpus[process.folder, process.hostname, agent_id].append((owner % _CLASSES, statistics))
        in_order = sorted(gpus, key=lambda gpu: (len(gpu[0]), gpu))
        return [_describe(*gpu, merged(gpus[gpu])) for gpu in in_order]


def _describe(folder: str, hostname: str, agent_id: int, classes: dict[int, Statistics]) -> dict[str, Any]:
    busy = classes.pop(_BUSY).total if _BUSY in classes else 0
    idle = sum(gaps.total for gaps in classes.values())
    return {
        "folder": folder,
        "hostname": hostname,
        "agent_id": agent_id,
        "busy_ns": busy,
        "idle_ns": idle,
        "busy_share": busy / (busy + idle),
        "gaps": [
            {
                "from_ns": DECADES[decade],
                "below_ns": DECADES[decade + 1] if decade + 1 < len(DECADES) else None,
                "count": gaps.count,
                "total_ns": gaps.total,
                "min_ns": gaps.least,
                "max_ns": gaps.most,
            }
            for decade, gaps in sorted(classes.items())
        ],
    }
