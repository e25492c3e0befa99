"""Lays a trace's spans out on tracks: one row for each thread, queue and counter."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ctf_plugin.exporting.arrows import Arrows
from ctf_plugin.exporting.extract import Extract
from ctf_plugin.exporting.lanes import Lanes, NestingLanes
from ctf_plugin.exporting.names import domain_title, process_names, queue_name
from ctf_plugin.exporting.tracks import Group, Item, Sample, Slice, Track
from ctf_plugin.reading import Barrier, Call, Copy, Counter, Kernel, Mark, Operation, Process, Range, Span
from ctf_plugin.reading.keeping import KeptReading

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
    def __init__(self, extract: Extract, kept: KeptReading) -> None:
        self._extract = extract
        self._kept = kept
        self._origin = kept.start
        self._by_domain = extract.options.by_domain
        self._label_launches = extract.options.label_launches
        self._names = process_names(kept.processes)
        self._arrows = Arrows(kept)
        self._groups: dict[Process | str, Group] = {}
        self._rows: dict[Hashable, _Row] = {}
        self.impossible_spans = 0
        self.undefined_counters = 0

    def __iter__(self) -> Iterator[Item]:
        for span in self._kept.spans(Call, Operation, Range, Mark, Counter):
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
        if self._rows:
            yield from self._memory()
            yield from self._pauses()

    def _call(self, call: Call) -> Slice:
        details: dict[str, Any] = {"correlation_id": call.correlation_id}
        if call.result is not None:
            details["result"] = call.result_name or call.result
        drawn = self._slice(self._thread(call), call, {**(call.arguments or {}), **details})
        launched = call.kernel_name
        if work := self._kept.work_of(call.call_id):
            launched = work[0] if work[1] == 1 else f"{work[0]} and {work[1] - 1} more"
            drawn.arrows_out = self._arrows.leaving(call.call_id)
            for arrow in drawn.arrows_out:
                arrow.source = drawn.track, drawn.begin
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
        if operation.operators:
            details["operators"] = " > ".join(operation.operators[-_INNERMOST_RANGES:])
        queue = queue_name(operation.domain, operation.agent_id, operation.queue_id, operation.stream_id)
        drawn = self._slice(self._row(operation.process, "GPU", queue, _QUEUES), operation, details)
        drawn.name = drawn.name or "unnamed kernel"
        if isinstance(operation, Kernel) and operation.collective:
            drawn.name, details["kernel"] = operation.collective, operation.name
        if operation.call_id and not isinstance(operation, Barrier):
            drawn.arrow_in = self._arrows.arriving(operation.call_id)
            drawn.arrow_in.target = drawn.track, drawn.begin
        return drawn

    def _range(self, span: Range) -> Slice:
        if span.range_id is None:
            return self._slice(self._thread(span), span, {"shapes": span.shapes} if span.shapes else {})
        # It may stop on another thread, and cross any other range.
        row = self._row(span.process, "rocTX", "rocTX ranges", _RANGES)
        return self._slice(row, span, {"range_id": span.range_id, "thread_id": span.thread_id})

    def _counter(self, counter: Counter) -> Iterator[Sample]:
        if math.isfinite(counter.value):
            row = self._row(counter.process, "Counters", f"GPU {counter.agent_id} {counter.name}", _COUNTERS)
            yield Sample(row.tracks[0], max(counter.begin - self._origin, 0), counter.value)
        else:
            self.undefined_counters += 1

    def _memory(self) -> Iterator[Sample]:
        since = self._extract.options.since or 0
        for changes in self._kept.memory_changes():
            for process, is_pinned, time, held in changes.rows("process", "is_pinned", "end", "held_bytes"):
                name = f"{'Pinned host' if is_pinned else 'Device'} memory (bytes)"
                row = self._row(self._kept.legend.processes[process], "Memory", name, _COUNTERS)
                yield Sample(row.tracks[0], max(time - self._origin, since), held)

    def _pauses(self) -> Iterator[Slice]:
        for process in self._kept.processes:
            for begin, end in self._extract.pauses(process):
                row = self._row(process, "Recording", "Recording", _RANGES)
                yield Slice(row.place(begin, end), "paused", "lifecycle", begin, end, {})

    def _slice(self, row: _Row, span: Span, details: dict[str, Any]) -> Slice:
        begin, end = span.begin - self._origin, span.end - self._origin
        if span.impossible:
            self.impossible_spans += 1
            details["recorded_duration_ns"] = end - begin
            if end >= begin or begin < 0:  # Not even its begin can be believed.
                details["recorded_begin_ns"] = begin
                launch_time = span.launch_time if isinstance(span, Operation) else None
                begin = max((launch_time or 0) - self._origin, 0)
            end = begin
        if not span.finished:
            details["unfinished"] = True
        return Slice(row.place(begin, end), span.name, span.domain, begin, end, details)

    def _thread(self, span: Call | Range | Mark) -> _Row:
        return self._row(
            span.process, domain_title(span.domain), f"Thread {span.thread_id}", _THREADS, span.thread_id
        )

    def _row(
        self, process: Process, domain: str, name: str, order: int, thread_id: int | None = None
    ) -> _Row:
        key = (process, name, domain if self._by_domain else "")
        if key not in self._rows:
            heading = self._names[process]
            if self._by_domain:
                track = Track(self._groups.setdefault(domain, Group(domain)), f"{heading} {name}", order)
            else:
                group = self._groups.setdefault(process, Group(heading, process.pid))
                track = Track(group, name, order, thread_id=thread_id)
            self._rows[key] = _Row(NestingLanes() if order == _THREADS else Lanes(), [track])
        return self._rows[key]
