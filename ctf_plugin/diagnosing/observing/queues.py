"""How far the GPUs had got with one process's work, and any fault."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ctf_plugin.reading.spans import Event
from ctf_plugin.reading.tails import Tail

_COLLECTIVE_KERNELS = ("ncclDevKernel", "ncclKernel", "rcclDevKernel", "mscclKernel", "cross_device_reduce")


class QueuedKernel(NamedTuple):
    name: str | None
    correlation_id: int

    @property
    def is_collective(self) -> bool:
        """Whether it ends only when other ranks have done their part."""
        return any(part in (self.name or "") for part in _COLLECTIVE_KERNELS)


@dataclass(frozen=True)
class BusyQueue:
    agent_id: int
    queue_id: int
    since: int  # When its oldest unfinished packet was first seen to be that.
    packet: str
    kernel: QueuedKernel | None
    rival: QueuedKernel | None  # It may be this one instead.
    grid: tuple[int, ...]
    workgroup: tuple[int, ...]
    kernels_behind: int
    next_kernel: str | None

    @property
    def candidates(self) -> list[QueuedKernel]:
        return [kernel for kernel in (self.kernel, self.rival) if kernel]

    @property
    def is_in_collective(self) -> bool:
        return any(kernel.is_collective for kernel in self.candidates)


@dataclass
class SeenFault:
    time: int
    fields: dict[str, Any]
    allocations: list[dict[str, Any]] = field(default_factory=list)
    queues: list[BusyQueue] | None = None  # Just after it.


@dataclass
class GpuProgress:
    sampled: int | None = None  # When the state below was taken. It holds until the next is written.
    busy: list[BusyQueue] = field(default_factory=list)
    hidden: int = 0  # Queues that the recorder cannot look into.
    last_progress: int = 0
    faults: list[SeenFault] = field(default_factory=list)


def _name(text: str) -> str | None:
    return None if text in ("", "-") else text


def _epoch(event: Event, name: str) -> int:
    cycles: int = event.fields[name]
    return cycles and cycles + event.time - event.cycles


def _busy_queue(event: Event) -> BusyQueue:
    fields = event.fields
    kernel = QueuedKernel(_name(fields["kernel_name"]), fields["correlation_id"])
    rival = QueuedKernel(_name(fields["rival_kernel_name"]), fields["rival_correlation_id"])
    return BusyQueue(
        agent_id=fields["agent_id"],
        queue_id=fields["queue_id"],
        since=_epoch(event, "since"),
        packet=fields["packet"],
        kernel=kernel if fields["packet"] == "dispatch" else None,
        rival=rival if fields["has_rival"] else None,
        grid=tuple(fields[f"grid_{axis}"] for axis in "xyz"),
        workgroup=tuple(fields[f"workgroup_{axis}"] for axis in "xyz"),
        kernels_behind=fields["kernels_behind"],
        next_kernel=_name(fields["next_kernel_name"]),
    )


def _replay(tail: Tail) -> GpuProgress:
    progress, states = GpuProgress(), []
    for event in tail.events:
        match event.name:
            case "queue_state":
                states.append(event)
            case "queues_sampled":
                if event.fields["busy"] == len(states):  # The tail may begin within a sample.
                    progress.busy = sorted(map(_busy_queue, states), key=lambda queue: queue.since)
                    progress.sampled, progress.hidden = event.time, event.fields["hidden"]
                    progress.last_progress = _epoch(event, "last_progress")
                    for fault in progress.faults:
                        fault.queues = progress.busy if fault.queues is None else fault.queues
                states = []
            case "gpu_fault":
                progress.faults.append(SeenFault(event.time, event.fields))
            case "fault_allocation" if progress.faults:
                times = {name: _epoch(event, name) for name in ("allocated", "freed")}
                progress.faults[-1].allocations.append(event.fields | times)
    return progress


def progress_from(tails: list[Tail]) -> GpuProgress:
    of_files = [_replay(tail) for tail in tails if tail.file.stream == "queues"]
    latest = max(of_files, key=lambda progress: progress.sampled or 0, default=GpuProgress())
    latest.faults = sorted(
        (fault for each in of_files for fault in each.faults), key=lambda fault: fault.time
    )
    return latest


def longest_runs(tails: list[Tail]) -> dict[str, int]:
    """By kernel, among these GPU records."""
    longest: dict[str, int] = {}
    for tail in tails:
        begun: dict[int, Event] = {}
        for event in tail.events:
            key = event.fields.get("op_id", event.fields.get("dispatch_id", 0))
            if "kernel_name" in event.fields:
                begun[key] = event
            elif begin := begun.pop(key, None):
                name = begin.fields["kernel_name"]
                longest[name] = max(longest.get(name, 0), event.time - begin.time)
    return longest
