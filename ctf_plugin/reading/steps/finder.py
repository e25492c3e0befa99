"""Keeps what it takes to find the steps of one folder, and finds them when the reading is over."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ctf_plugin.reading.column_log import ColumnLog
from ctf_plugin.reading.legend import Legend
from ctf_plugin.reading.steps.annotated import likely_series
from ctf_plugin.reading.steps.repeated import find_repetition, launch_times
from ctf_plugin.reading.tables import ABSENT, Column, Table, Timing
from ctf_plugin.reading.trace import Trace
from ctf_plugin.reading.windows import TimeWindow


@dataclass(frozen=True)
class Steps:
    process: int
    source: str  # "annotations", "kernels" or "graphs".
    name: str | None  # Of the annotation.
    marks: Column  # As `edges`, but when the host began each, however far the GPU lagged.
    edges: Column  # Step n, counted from 1, runs from edges[n - 1] to edges[n].
    weight: tuple[int, ...]  # Of several folders, the heaviest speaks for the run.

    def __len__(self) -> int:
        return len(self.edges) - 1

    def index_of(self, spans: Table) -> Column:
        """From 0, and `len(self)` outside all steps. Work belongs to the step that launched it."""
        if spans.has("launch_time"):
            places = np.searchsorted(self.marks, launch_times(spans), "right")
        else:
            places = np.searchsorted(self.edges, spans["begin"] + spans.durations // 2, "right")
        return (places - 1) % (len(self) + 1)


class StepFinder:
    TABLES = ("kernels", "copies", "ranges")

    def __init__(self, legend: Legend, complete: TimeWindow) -> None:
        self.kernels = ColumnLog("name", "launch_time", "last_wait", "call_id")
        self.copies = ColumnLog("name", "launch_time")
        self._ranges = ColumnLog("name")
        self._legend, self._complete = legend, complete
        self._counts: dict[str, Counter[int]] = {
            key: Counter() for key in ("kernels", "ranges", "unlaunched")
        }

    def add(self, table_of: Callable[[str], Table]) -> None:
        kernels, copies, ranges = (self._usable(table_of(name)) for name in self.TABLES)
        self.kernels.add(kernels)
        self.copies.add(copies)
        self._ranges.add(ranges)
        unlaunched = kernels.where(kernels["launch_time"] == ABSENT)
        for counts, table in zip(self._counts.values(), (kernels, ranges, unlaunched), strict=True):
            by_process = np.bincount(table["process"])
            counts.update({int(at): int(by_process[at]) for at in np.flatnonzero(by_process)})

    def _usable(self, spans: Table) -> Table:
        usable = spans["timing"] == Timing.SOUND
        for flag in filter(spans.has, ("internal", "is_operator")):
            usable &= ~spans[flag]
        return self._complete.apply("spans", spans.where(usable))

    def find(self) -> Steps | None:
        """Those of the process that ran the most kernels, and among equals of the lowest rank."""
        kernels, ranges, unlaunched = self._counts.values()

        def weight(number: int) -> tuple[int, ...]:
            return kernels[number], ranges[number], -self._legend.processes[number].rank

        if (process := max(kernels | ranges, key=weight, default=None)) is None:
            return None
        for series in likely_series(self._ranges, process, self._legend.names):
            if series.is_named_so or 2 * self._launched_between(series.marks, process) >= kernels[process]:
                return Steps(
                    process,
                    "annotations",
                    series.name,
                    series.marks,
                    self._edges(series.marks, process),
                    weight(process),
                )
        by_launch = 20 * unlaunched[process] < kernels[process]
        if found := find_repetition(lambda: self.kernels.of(process), kernels[process], by_launch):
            edges = self._edges(found.marks, process, by_launch)
            return Steps(
                process,
                "graphs" if found.is_of_graphs else "kernels",
                None,
                found.marks,
                edges,
                weight(process),
            )
        return None

    def kernel_counts(self, steps: Steps) -> Column:
        """How many were launched in each step."""
        counts = np.zeros(len(steps) + 1, np.int64)
        for kernels in self.kernels.of(steps.process):
            np.add.at(counts, steps.index_of(kernels), 1)
        return counts[:-1]

    def _launched_between(self, marks: Column, process: int) -> int:
        launches = map(launch_times, self.kernels.of(process))
        return sum(int(np.count_nonzero((times >= marks[0]) & (times < marks[-1]))) for times in launches)

    def _edges(self, marks: Column, process: int, by_launch: bool = True) -> Column:
        """A step begins when the host has begun it and the GPU has finished what was launched before."""
        edges = np.append(marks, 0)
        for log in (self.kernels, self.copies):
            for work in log.of(process):
                launched = launch_times(work) if by_launch else work["begin"]
                np.maximum.at(edges, np.searchsorted(marks, launched, "right"), work["end"])
        edges = np.maximum.accumulate(edges[:-1])
        # A kernel that runs through all steps would leave them no time.
        return edges if np.median(np.diff(edges)) > 0 else marks


def steps_of(trace: Trace, progress: bool = False) -> Steps | None:
    """The same steps as the report's, from a reading of their own."""
    found = []
    for reading in trace.read_each_folder(*StepFinder.TABLES, progress=progress):
        finder = StepFinder(reading.legend, reading.complete)
        for batch in reading:
            finder.add(batch.__getitem__)
        found.append(finder.find())
    return max(filter(None, found), key=lambda steps: (steps.weight, steps.edges[0]), default=None)
