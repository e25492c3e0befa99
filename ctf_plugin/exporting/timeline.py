"""Lays a trace's spans out on tracks: one row for each thread, queue and counter."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ctf_plugin.exporting.lanes import Lanes, NestingLanes
from ctf_plugin.exporting.launches import Launches
from ctf_plugin.exporting.names import DOMAIN_NAMES, process_names, queue_name
from ctf_plugin.exporting.tracks import Group, Item, Sample, Slice, Track
from ctf_plugin.reading import (
    Barrier,
    Call,
    Copy,
    Counter,
    Kernel,
    Mark,
    Operation,
    Process,
    Range,
    Span,
    Trace,
)

_RANGES, _THREADS, _QUEUES, _COUNTERS = range(4)  # From the top down.
_INNERMOST_RANGES = 8
_KERNEL_DETAILS = ("dispatch_id", "lds_bytes", "scratch_bytes", "vgpr_count", "sgpr_count")


@dataclass(slots=True)
class _Row:
    lanes: Lanes | NestingLanes
    tracks: list[Track] = field(default_factory=list)

    def place(self, begin: int, end: int) -> Track:
        lane = self.lanes.place(begin, end)
        if lane == len(self.tracks):
            first = self.tracks[0]
            self.tracks.append(Track(first.group, first.name, first.order, lane))
        return self.tracks[lane]


class Timeline:
    def __init__(self, trace: Trace, *, by_domain: bool, label_launches: bool) -> None:
        self._trace = trace
        self._origin = trace.start
        self._by_domain = by_domain
        self._label_launches = label_launches
        self._names = process_names(trace.processes())
        self._launches = Launches(trace.spans(Kernel, Copy))
        self._groups: dict[Process | str, Group] = {}
        self._rows: dict[Hashable, _Row] = {}
        self.reversed_spans = 0
        self.undefined_counters = 0

    def __iter__(self) -> Iterator[Item]:
        for span in self._trace.spans(progress=True):
            if isinstance(span, Call):
                yield self._call(span)
            elif isinstance(span, Operation):
                yield self._operation(span)
            elif isinstance(span, Range):
                yield self._range(span)
            elif isinstance(span, Mark):
                track = self._thread(span).tracks[0]
                yield Slice(track, span.name, span.domain, span.begin - self._origin, None, {})
            elif isinstance(span, Counter):
                yield from self._counter(span)

    def _call(self, call: Call) -> Slice:
        details: dict[str, Any] = {"correlation_id": call.correlation_id}
        if call.result is not None:
            details["result"] = call.result_name or call.result
        drawn = self._slice(self._thread(call), call, {**(call.arguments or {}), **details})
        launch = self._launches.made_by(call)
        if launch:
            drawn.arrows_out = launch.arrows
            for arrow in launch.arrows:
                arrow.source = drawn.track, drawn.begin
        launched = launch.name if launch else call.kernel_name
        if launch and len(launch.arrows) > 1:
            launched += f" and {len(launch.arrows) - 1} more"
        if launched:
            drawn.details["launched"] = launched
            if self._label_launches:
                drawn.name = f"{call.name}: {launched}"
        return drawn

    def _operation(self, operation: Operation) -> Slice:
        details: dict[str, Any] = {"correlation_id": operation.correlation_id}
        if isinstance(operation, Copy):
            details["bytes"] = operation.bytes
        elif isinstance(operation, Kernel) and operation.domain == "kernel_events":
            details["grid"] = f"{operation.grid_x}x{operation.grid_y}x{operation.grid_z}"
            details["workgroup"] = f"{operation.workgroup_x}x{operation.workgroup_y}x{operation.workgroup_z}"
            details.update((name, getattr(operation, name)) for name in _KERNEL_DETAILS)
        if operation.ranges:
            details["ranges"] = " > ".join(operation.ranges[-_INNERMOST_RANGES:])
        drawn = self._slice(self._row(operation, "GPU", queue_name(operation), _QUEUES), operation, details)
        drawn.name = drawn.name or "unnamed kernel"
        if not isinstance(operation, Barrier) and (arrow := self._launches.arrow_to(operation)):
            arrow.target = drawn.track, drawn.begin
            drawn.arrow_in = arrow
        return drawn

    def _range(self, span: Range) -> Slice:
        if span.range_id is None:
            return self._slice(self._thread(span), span, {})
        # It may stop on another thread, and cross any other range.
        row = self._row(span, "rocTX", "rocTX ranges", _RANGES)
        return self._slice(row, span, {"range_id": span.range_id, "thread_id": span.thread_id})

    def _counter(self, counter: Counter) -> Iterator[Sample]:
        if math.isfinite(counter.value):
            row = self._row(counter, "Counters", f"GPU {counter.agent_id} {counter.name}", _COUNTERS)
            yield Sample(row.tracks[0], counter.begin - self._origin, counter.value)
        else:
            self.undefined_counters += 1

    def _slice(self, row: _Row, span: Span, details: dict[str, Any]) -> Slice:
        begin, end = span.begin - self._origin, span.end - self._origin
        if end < begin:
            self.reversed_spans += 1
            details["recorded_duration_ns"] = end - begin
            end = begin
        if not span.finished:
            details["unfinished"] = True
        return Slice(row.place(begin, end), span.name, span.domain, begin, end, details)

    def _thread(self, span: Call | Range | Mark) -> _Row:
        return self._row(
            span, DOMAIN_NAMES[span.domain], f"Thread {span.thread_id}", _THREADS, span.thread_id
        )

    def _row(self, span: Span, domain: str, name: str, order: int, thread_id: int | None = None) -> _Row:
        key = (span.process, name, domain if self._by_domain else "")
        if key not in self._rows:
            process = self._names[span.process]
            if self._by_domain:
                track = Track(self._groups.setdefault(domain, Group(domain)), f"{process} {name}", order)
            else:
                group = self._groups.setdefault(span.process, Group(process, span.process.pid))
                track = Track(group, name, order, thread_id=thread_id)
            self._rows[key] = _Row(NestingLanes() if order == _THREADS else Lanes(), [track])
        return self._rows[key]
