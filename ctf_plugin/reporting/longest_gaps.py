"""The longest idle gaps, and what the host did during each.

A gap is known only when it ends, by which time its calls may be many batches back. So calls are added up
for every GPU since its latest work, in case that turns out to be the start of a long gap.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sortedcontainers import SortedKeyList

from ctf_plugin.reading.batches import NO_TIME, Integers, Legend, Records
from ctf_plugin.reporting.selection import Selection
from ctf_plugin.reporting.tally import Tally

_GAPS_KEPT = 10
_CALLS_NAMED = 3


@dataclass
class _Period:
    begin: int
    end: int
    in_calls: Tally = field(default_factory=Tally)  # By thread key and function.

    def add(self, calls: Records) -> None:
        """Only outermost calls count, so that a thread's time is counted once."""
        overlaps = np.minimum(calls["end"], self.end) - np.maximum(calls["begin"], self.begin)
        kept = (overlaps > 0) & (calls["depth"] == 0)
        self.in_calls.add(_thread_keys(calls)[kept], calls["name"][kept], overlaps[kept])


def _thread_keys(records: Records | np.void) -> Any:
    return records["process"] << 32 | records["thread_id"]


class LongestGaps:
    def __init__(self, legend: Legend, selection: Selection) -> None:
        self._legend, self._selection = legend, selection
        # A period and its IDLE record, the longest first.
        self._longest = SortedKeyList(key=lambda kept: kept[0].begin - kept[0].end)
        self._since_last_work: dict[int, _Period] = {}  # By folder and agent.

    def add(self, busy: Records, idle: Records, idle_lengths: Integers, calls: Records) -> None:
        folders = np.array(self._legend.folder_numbers, np.int64)
        busy_gpus, idle_gpus = (folders[of["process"]] << 32 | of["agent_id"] for of in (busy, idle))
        self._keep_longest(idle, idle_lengths, idle_gpus)

        last_work = Tally()
        last_work.add(busy_gpus, busy_gpus, busy["end"])
        last_work.add(idle_gpus, idle_gpus, idle["end"])
        for gpu, _, work in last_work:
            self._since_last_work[gpu] = _Period(max(work.most, self._selection.since), self._selection.until)

        watched = [(period, folders[gap["process"]]) for period, gap in self._longest]
        watched += ((period, gpu >> 32) for gpu, period in self._since_last_work.items())
        first_begin, ends = calls["begin"].min(initial=self._selection.until), calls["end"].copy()
        for period, folder in watched:
            if period.end > first_begin:
                late = np.flatnonzero(ends > period.begin)
                period.add(calls.take(late[folders[calls["process"][late]] == folder]))

    def _keep_longest(self, periods: Records, lengths: Integers, gpus: Integers) -> None:
        kept = [period.end - period.begin for period, _ in self._longest]
        longer = np.flatnonzero(lengths > (kept[-1] if len(kept) == _GAPS_KEPT else 0))
        for place in longer[np.argsort(-lengths[longer], kind="stable")[:_GAPS_KEPT]]:
            gap = periods[place].copy()
            begin = max(int(gap["begin"]), self._selection.since)
            period = _Period(begin, begin + int(lengths[place]))
            earlier = self._since_last_work.get(int(gpus[place]))
            if earlier and earlier.begin == begin:
                period.in_calls = earlier.in_calls
            self._longest.add((period, gap))
        del self._longest[_GAPS_KEPT:]

    def result(self, start: int) -> list[dict[str, Any]]:
        return [self._describe(period, gap, start) for period, gap in self._longest]

    def _describe(self, period: _Period, gap: np.void, start: int) -> dict[str, Any]:
        process, names = self._legend.processes[gap["process"]], self._legend.names
        # Other threads may wait all the time, and say nothing about why the next work came late.
        launcher = _thread_keys(gap)
        in_calls = Counter({name: of.total for thread, name, of in period.in_calls if thread == launcher})
        launched = None if gap["launch_time"] == NO_TIME else int(gap["launch_time"]) - start
        return {
            "folder": process.folder,
            "hostname": process.hostname,
            "agent_id": int(gap["agent_id"]),
            "pid": process.pid,
            "rank": process.rank,
            "at_ns": period.begin - start,
            "duration_ns": period.end - period.begin,
            "next": names[gap["name"]],
            "next_launched_at_ns": launched,
            "thread_id": int(gap["thread_id"]) or None,
            "ranges": [names[name] for name in self._legend.range_names(int(gap["ranges"]))],
            "in_calls_ns": in_calls.total(),
            "calls": [
                {"name": names[name], "total_ns": ns} for name, ns in in_calls.most_common(_CALLS_NAMED)
            ],
        }
