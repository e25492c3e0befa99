"""One pass over a trace, which gathers everything that a report says."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctf_plugin.messages import UserError
from ctf_plugin.reading import DOMAINS, Process, Trace
from ctf_plugin.reading.batches import Legend, Records
from ctf_plugin.reading.library import Kind
from ctf_plugin.reporting.counters import CounterTotals
from ctf_plugin.reporting.failures import Failures
from ctf_plugin.reporting.gpus import GpuTime
from ctf_plugin.reporting.latency import Latency
from ctf_plugin.reporting.longest_gaps import LongestGaps
from ctf_plugin.reporting.selection import Selection
from ctf_plugin.reporting.tally import Statistics, Tally, merged

CALL_TABLES = ("hip_api", "hsa_api", "kfd_api")
TABLES = ("kernels", "copies", *CALL_TABLES, "ranges")

Table = dict[str, Statistics]  # By name, the greatest total first.

_SPAN_KINDS = (Kind.CALL, Kind.KERNEL, Kind.COPY, Kind.RANGE, Kind.COUNTER)


@dataclass(frozen=True)
class Summary:
    tables: dict[str, Table]  # One for each of TABLES.
    report: dict[str, Any]  # What --json prints.


def summarise(trace: Trace, range_pattern: str | None = None, progress: bool = False) -> Summary:
    kinds = [*_SPAN_KINDS, Kind.BUSY, Kind.IDLE, Kind.LOSS]
    with trace.open_source(None) as source:
        start, legend = source.next_time, trace.new_legend()
        gatherer = _Gatherer(legend, Selection(trace, legend, range_pattern))
        for batch in trace.read(source, legend, kinds, progress):
            source.raise_if_damaged()
            gatherer.add(batch.records)
    if not gatherer.selection.has_range():
        raise UserError(f"{trace.directory} has no rocTX range named {range_pattern!r}")
    return gatherer.summary(trace, start)


class _Gatherer:
    def __init__(self, legend: Legend, selection: Selection) -> None:
        self.legend, self.selection = legend, selection
        self.tallies = {table: Tally() for table in ("kernels", "copies", "calls", "ranges")}
        self.copies_with_size = Tally()
        self.in_ranges = {"kernels": Tally(), "copies": Tally()}
        self.gpus = GpuTime(legend)
        self.longest_gaps = LongestGaps(legend, selection)
        self.latency = Latency()
        self.counters = CounterTotals(legend)
        self.failures = Failures(legend)
        self.losses: Counter[str] = Counter()
        self.unfinished = self.reversed = self.last_time = 0

    def add(self, records: dict[Kind, Records]) -> None:
        calls, kernels, copies, ranges, counters = (self._counted(records[kind]) for kind in _SPAN_KINDS)
        for table, spans in (("kernels", kernels), ("copies", copies), ("calls", calls), ("ranges", ranges)):
            durations = spans["end"] - spans["begin"]
            self.reversed += int(np.count_nonzero(durations < 0))
            sizes = spans["value"] if spans is copies else 0
            self.tallies[table].add(
                spans["process"] * len(DOMAINS) + spans["domain"], spans["name"], durations, sizes
            )
            if table in self.in_ranges:
                self.in_ranges[table].add(spans["ranges"], spans["kind"], durations)
        sized = copies.compress(copies["value"] > 0)
        self.copies_with_size.add(sized["name"], sized["kind"], sized["end"] - sized["begin"], sized["value"])
        self.latency.add(kernels)
        self.counters.add(counters)
        self.failures.add(calls)
        for reason, count in records[Kind.LOSS][["name", "value"]].tolist():
            self.losses[self.legend.names[reason]] += count

        busy, idle = records[Kind.BUSY], records[Kind.IDLE]
        idle_lengths = self.selection.period_lengths(idle)
        self.gpus.add(busy, self.selection.period_lengths(busy), idle, idle_lengths)
        self.longest_gaps.add(busy, idle, idle_lengths, records[Kind.CALL])

    def _counted(self, spans: Records) -> Records:
        if not len(spans):
            return spans
        self.last_time = max(self.last_time, int(spans["end"].max()))
        spans = self.selection.spans(spans)
        unfinished = len(spans) - int(np.count_nonzero(spans["finished"]))
        self.unfinished += unfinished
        return spans.compress(spans["finished"] != 0) if unfinished else spans

    def _rows(self, table: str) -> Iterator[tuple[Process, str, Statistics]]:
        for owner, name, statistics in self.tallies["calls" if table in CALL_TABLES else table]:
            process, domain = divmod(owner, len(DOMAINS))
            if table not in CALL_TABLES or DOMAINS[domain] == table:
                yield self.legend.processes[process], self.legend.names[name], statistics

    def summary(self, trace: Trace, start: int) -> Summary:
        tables = {table: merged(row[1:] for row in self._rows(table)) for table in TABLES}
        place = {kernel: at for at, kernel in enumerate(tables["kernels"])}
        report = {
            "folders": [
                {"name": f.name, "hostname": f.hostname, "simulated": f.simulated, "repaired": f.repaired}
                for f in trace.timeline_folders
            ],
            "simulated": trace.simulated,
            "start_ns": start,
            "duration_ns": max(self.last_time - start, 0),
            "processes": len(self.legend.processes),
            "selection": {
                "from_ns": None if trace.since is None else trace.since - start,
                "to_ns": None if trace.until is None else trace.until - start,
                "ranks": None if trace.ranks is None else sorted(trace.ranks),
                "range": self.selection.range_pattern,
            },
            **_lists(tables),
            "bandwidth": {
                self.legend.names[name]: of.bytes * 1e9 / of.total
                for name, _, of in self.copies_with_size
                if of.total > 0
            },
            "gpus": self.gpus.result(),
            "longest_gaps": self.longest_gaps.result(start),
            "launch_latency": self.latency.result(),
            "ranges": self._ranges(tables["ranges"]),
            "counters": sorted(self.counters.result(), key=lambda row: place.get(row["kernel"], len(place))),
            "ranks": self._ranks(),
            "failed_calls": self.failures.result(),
            "calls_without_result": self.failures.calls_without_result,
            "losses": dict(self.losses),
            "unfinished": self.unfinished,
            "end_before_begin": self.reversed,
        }
        return Summary(tables, report)

    def _ranges(self, on_host: Table) -> list[dict[str, Any]]:
        kernels, copies = (merged(self._by_range(self.in_ranges[table])) for table in ("kernels", "copies"))
        rows: list[dict[str, Any]] = [
            {
                "name": name,
                "count": on_host[name].count if name in on_host else 0,
                "host_ns": on_host[name].total if name in on_host else 0,
                "kernels": kernels[name].count if name in kernels else 0,
                "kernel_ns": kernels[name].total if name in kernels else 0,
                "copies": copies[name].count if name in copies else 0,
                "copy_ns": copies[name].total if name in copies else 0,
            }
            for name in on_host | kernels | copies
        ]
        return sorted(rows, key=lambda row: -row["kernel_ns"] - row["copy_ns"])

    def _by_range(self, work: Tally) -> Iterator[tuple[str, Statistics]]:
        # Work counts for every range around its launch, and once for a range that is nested in itself.
        for ranges, _, statistics in work:
            for name in set(self.legend.range_names(ranges)):
                yield self.legend.names[name], statistics

    def _ranks(self) -> list[dict[str, Any]]:
        hosts = {process.rank: process.hostname for process in self.legend.processes if process.rank >= 0}
        rows: dict[tuple[int, str], list[tuple[str, Statistics]]] = defaultdict(list)
        for table in ("kernels", "copies", *CALL_TABLES):
            for process, name, statistics in self._rows(table):
                rows[process.rank, table].append((name, statistics))
        return [
            {"rank": rank, "hostname": hostname, **_lists({t: merged(rows[rank, t]) for t in TABLES})}
            for rank, hostname in sorted(hosts.items())
        ]


def _entry(name: str, of: Statistics) -> dict[str, Any]:
    return {"name": name, "calls": of.count, "total_ns": of.total, "min_ns": of.least, "max_ns": of.most}


def _lists(tables: dict[str, Table]) -> dict[str, Any]:
    calls = merged(row for table in CALL_TABLES for row in tables[table].items())
    return {
        "kernels": [_entry(*row) for row in tables["kernels"].items()],
        "api": [_entry(*row) for row in calls.items()],
        "copies": [_entry(name, of) | {"bytes": of.bytes} for name, of in tables["copies"].items()],
    }
