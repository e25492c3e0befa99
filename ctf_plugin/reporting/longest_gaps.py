"""The longest idle gaps, and what the host did during each.

A gap is known only when it ends, by which time its calls may be many batches back. So calls are added up
for every GPU since its latest work, in case that turns out to be the start of a long gap.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ctf_plugin.reading.batches import NO_TIME, Integers, Kind, Legend, Records
from ctf_plugin.reporting.selection import Selection

_GAPS_KEPT = 10
_CALLS_NAMED = 3


@dataclass
class _Period:
    begin: int
    end: int
    in_calls: Counter[tuple[int, int]] = field(default_factory=Counter)  # By thread key and function.


def _thread_keys(records: Records | np.void) -> Any:
    return records["process"] << 32 | records["thread_id"]


class _Calls:
    """A batch's outermost calls."""

    def __init__(self, calls: Records) -> None:
        outermost = calls["depth"] == 0
        self.begins, self.ends, self.names = (calls[name][outermost] for name in ("begin", "end", "name"))
        self.threads = _thread_keys(calls)[outermost]

    def add_to(self, period: _Period, among: Any) -> None:
        inside = among & (self.ends > period.begin) & (self.begins < period.end)
        if not inside.any():
            return
        overlaps = np.minimum(self.ends[inside], period.end) - np.maximum(self.begins[inside], period.begin)
        threads, thread_places = np.unique(self.threads[inside], return_inverse=True)
        keys, places = np.unique(thread_places << 32 | self.names[inside], return_inverse=True)
        for key, total in zip(keys.tolist(), np.bincount(places, overlaps).tolist(), strict=True):
            period.in_calls[int(threads[key >> 32]), key & 0xFFFFFFFF] += int(total)


class LongestGaps:
    def __init__(self, legend: Legend, selection: Selection) -> None:
        self._legend, self._selection = legend, selection
        self._longest: list[tuple[_Period, np.void]] = []
        self._since_last_work: dict[int, _Period] = {}  # By folder and agent.

    def add(self, periods: Records, lengths: Integers, calls: Records) -> None:
        folders = np.array(self._legend.folder_numbers, np.int64)
        gpus = folders[periods["process"]] << 32 | periods["agent_id"]
        self._keep_longest(periods, np.where(periods["kind"] == Kind.IDLE, lengths, 0), gpus)

        distinct, from_the_end = np.unique(gpus[::-1], return_index=True)
        for gpu, last_end in zip(distinct.tolist(), periods["end"][::-1][from_the_end].tolist(), strict=True):
            self._since_last_work[gpu] = _Period(max(last_end, self._selection.since), self._selection.until)

        outermost = _Calls(calls)
        for period, gap in self._longest:
            outermost.add_to(period, outermost.threads >> 32 == gap["process"])
        folder_of_call = folders[outermost.threads >> 32]
        for gpu, period in self._since_last_work.items():
            outermost.add_to(period, folder_of_call == gpu >> 32)

    def _keep_longest(self, periods: Records, lengths: Integers, gpus: Integers) -> None:
        shortest = self._longest[-1][0] if len(self._longest) == _GAPS_KEPT else _Period(0, 0)
        longer = np.flatnonzero(lengths > shortest.end - shortest.begin)
        for place in longer[np.argsort(-lengths[longer], kind="stable")[:_GAPS_KEPT]]:
            gap = periods[place].copy()
            begin = max(int(gap["begin"]), self._selection.since)
            period = _Period(begin, begin + int(lengths[place]))
            earlier = self._since_last_work.get(int(gpus[place]))
            if earlier and earlier.begin == begin:
                period.in_calls = earlier.in_calls
            self._longest.append((period, gap))
        self._longest.sort(key=lambda kept: kept[0].begin - kept[0].end)
        del self._longest[_GAPS_KEPT:]

    def result(self, start: int) -> list[dict[str, Any]]:
        return [self._describe(period, gap, start) for period, gap in self._longest]

    def _describe(self, period: _Period, gap: np.void, start: int) -> dict[str, Any]:
        process, names = self._legend.processes[gap["process"]], self._legend.names
        # Other threads may wait all the time, and say nothing about why the next work came late.
        launcher = _thread_keys(gap)
        in_calls = Counter({name: ns for (thread, name), ns in period.in_calls.items() if thread == launcher})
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
