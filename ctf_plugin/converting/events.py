"""Writes one process's records, which come in the order of their begins, as the events of docs/format.md."""

import itertools
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from ctf_plugin.converting.parsing.records import (
    HOST,
    CallRecord,
    CopyRecord,
    Dispatch,
    HipOperation,
    MemoryOperation,
    RangeRecord,
    Record,
)
from ctf_plugin.converting.parsing.vocabulary import hip_operation_fields
from ctf_plugin.writing import ProcessWriter

_REMEMBERED_LAUNCHES = 100_000


class _SmallNumbers:
    """Trace Compass cuts ids to 32 bits, so handles are numbered afresh. Small ids stay as they are."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._numbers: dict[int, int] = {}

    def __call__(self, handle: int) -> int:
        return handle if handle < self._limit else self._numbers.setdefault(handle, len(self._numbers))


def _remember(recent: OrderedDict[int, Any], correlation_id: int, value: Any) -> None:
    if correlation_id and value:
        recent[correlation_id] = value
        if len(recent) > _REMEMBERED_LAUNCHES:
            recent.popitem(last=False)


class EventWriter:
    def __init__(
        self,
        process: ProcessWriter,
        *,
        start_time: int,
        fractional: Mapping[str, bool],
        kernel_launched_by: Callable[[int], str],
        has_hip_operations: bool,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._process = process
        self._start_time = start_time
        self._fractional = fractional
        self._kernel_launched_by = kernel_launched_by
        self._has_hip_operations = has_hip_operations
        self._ids = itertools.count(1)
        self._small_agent, self._queue = _SmallNumbers(1024), _SmallNumbers(2**31)
        self._kernel_names: OrderedDict[int, str] = OrderedDict()  # By the id of their launch.
        self._hip_calls: dict[int, CallRecord] = {}  # Each thread's latest outermost one.
        self._launches: OrderedDict[int, int] = OrderedDict()  # From an HSA call's id to its HIP call's.
        self._pushed: defaultdict[int, list[int]] = defaultdict(
            list
        )  # The ends of each thread's open ranges.

    def write(self, record: Record) -> None:
        match record:
            case CallRecord():
                self._call(record)
            case RangeRecord():
                self._range(record)
            case Dispatch():
                self._dispatch(record)
            case CopyRecord():
                self._copy(record)
            case HipOperation():
                fields = hip_operation_fields(record.name)
                if (
                    fields["op"] == "dispatch"
                ):  # roctracer cuts the name here. rocprof also uses the launch's.
                    fields["kernel_name"] = self._kernel_names.get(record.correlation_id, record.name)
                self.counts[{"dispatch": "kernel", "copy": "copy"}.get(fields["op"], "barrier")] += 1
                self._hip_operation(record, record.agent_id, record.queue_id, bytes=record.bytes, **fields)
            case MemoryOperation():
                self._memory_operation(record)

    def _agent(self, agent_id: int | None, unknown: int) -> int:
        return unknown if agent_id is None else self._small_agent(agent_id)

    def _span(self, event: str, record: Record, **fields: Any) -> None:
        launch = self._launches.get(record.correlation_id, record.correlation_id)
        names = f"{event}_begin", f"{event}_end"
        self._process.span(*names, record.begin, record.end, correlation_id=launch, **fields)

    def _call(self, call: CallRecord) -> None:
        self.counts["call"] += 1
        outer = self._hip_calls.get(call.thread_id)
        if outer is None or outer.end < call.end:
            if call.api == "hip_api":
                self._hip_calls[call.thread_id] = call
        elif call.api == "hsa_api":
            # With HSA traced too, GPU work has the id of the HSA call inside its launch.
            _remember(self._launches, call.correlation_id, outer.correlation_id)
        _remember(self._kernel_names, call.correlation_id, call.kernel_name)
        if call.name == "hipLaunchKernel" and not call.kernel_name:
            call.kernel_name = self._kernel_launched_by(call.correlation_id)
        self._process.call(
            call.api,
            call.name,
            call.begin,
            call.end,
            thread_id=call.thread_id,
            correlation_id=call.correlation_id,
            args=call.args,
            result=call.result,
            kernel_name=call.kernel_name,
        )

    def _range(self, record: RangeRecord) -> None:
        fields: dict[str, Any] = {"thread_id": record.thread_id, "message": record.name}
        if record.begin == record.end and not record.style:
            self.counts["mark"] += 1
            self._process.instant("roctx_mark", record.begin, **fields)
            return
        self.counts["range"] += 1
        if record.style == "push" or (not record.style and self._nests(record)):
            self._process.instant("roctx_push", record.begin, **fields)
            if not record.unfinished:
                self._process.instant("roctx_pop", record.end, thread_id=record.thread_id)
            return
        range_id = next(self._ids)
        self._process.instant("roctx_start", record.begin, range_id=range_id, **fields)
        if not record.unfinished:
            thread_id = record.stop_thread_id or record.thread_id
            self._process.instant("roctx_stop", record.end, range_id=range_id, thread_id=thread_id)

    def _nests(self, record: RangeRecord) -> bool:
        ends = self._pushed[record.thread_id]
        while ends and ends[-1] <= record.begin:
            ends.pop()
        if not record.thread_id or (ends and ends[-1] < record.end):
            return False
        ends.append(record.end)
        return True

    def _dispatch(self, kernel: Dispatch) -> None:
        timed = kernel.end != 0
        if not timed:
            kernel.begin = kernel.end = self._start_time
            self.counts["untimed"] += 1
        agent_id = max(self._agent(kernel.agent_id, 0), 0)
        ids = {
            "agent_id": agent_id,
            "queue_id": self._queue(kernel.queue_id),
            "dispatch_id": kernel.dispatch_id,
        }
        fields = {"thread_id": kernel.thread_id, "kernel_name": kernel.name, **ids, **kernel.details}
        self._span("kernel_event", kernel, **fields)
        if not self._has_hip_operations:
            self.counts["kernel"] += 1
            if timed:  # Trace Compass draws queues from HIP operations alone.
                named = {"op": "dispatch", "kind": "KernelExecution", "kernel_name": kernel.name}
                self._hip_operation(kernel, agent_id, kernel.queue_id, **named)
        for name, value in kernel.counters.items():
            self.counts["counter value"] += 1
            event = "counter_float" if self._fractional[name] or value >= 2**64 else "counter"
            self._process.instant(event, kernel.begin, name=name, value=value, **ids)

    def _copy(self, copy: CopyRecord) -> None:
        source, target = self._agent(copy.src_agent_id, HOST), self._agent(copy.dst_agent_id, HOST)
        fields = {"kind": copy.name, "bytes": copy.bytes}
        self._span("hsa_op", copy, op_id=next(self._ids), src_agent_id=source, dst_agent_id=target, **fields)
        if not self._has_hip_operations:
            self.counts["copy"] += 1
            if copy.src_agent_id is not None:  # rocprof's copies name no GPU to draw them on.
                self._hip_operation(
                    copy, source if source != HOST else max(target, 0), 0, op="copy", **fields
                )

    def _hip_operation(self, record: Record, agent_id: int, queue_id: int, **fields: Any) -> None:
        ids = {
            "op_id": next(self._ids),
            "agent_id": self._small_agent(agent_id),
            "queue_id": self._queue(queue_id),
        }
        self._span("hip_op", record, **ids, **fields)

    def _memory_operation(self, record: MemoryOperation) -> None:
        self.counts["memory operation"] += 1
        fields = {"operation": record.name, "bytes": record.bytes, "location": record.address}
        self._span(
            "memory_op", record, op_id=next(self._ids), agent_id=self._agent(record.agent_id, HOST), **fields
        )
