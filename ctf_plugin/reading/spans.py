"""What a trace yields. Times are integer nanoseconds since the Unix epoch."""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True, eq=False)
class Process:
    """One traced process. A trace has one object for each, so it is a key even where pids repeat."""

    folder: str  # Relative to the opened directory: one per host and run.
    hostname: str
    pid: int
    rank: int  # -1 outside a parallel job.
    name: str = ""


@dataclass(slots=True)
class Span:
    process: Process
    domain: str  # The stream that it came from, such as "hip_api".
    name: str
    begin: int
    end: int  # As recorded: a GPU can report an end before its begin.
    finished: bool  # False if the trace has no end for it. `end` is then the last time that is known.
    ranges: tuple[str, ...]  # The rocTX ranges around it, or around its launch; outermost first.
    impossible: bool  # It ends before it begins, or lies outside the run. Count it, but not its time.

    @property
    def duration(self) -> int:
        return self.end - self.begin


@dataclass(slots=True)
class Call(Span):
    """A HIP, HSA or KFD call."""

    thread_id: int
    correlation_id: int
    depth: int  # How many traced calls enclose it on its thread.
    kernel_name: str  # Only hipLaunchKernel has one.
    result: int | None  # None where the back end gives none.
    result_name: str  # Its label, such as "hipErrorOutOfMemory", or "".
    arguments: dict[str, Any] | None  # On request. Outputs replace the address that they were written to.
    call_id: int  # Numbers the calls of one loop over a trace, from 1.
    internal: bool  # The runtime made it, and not the program.
    stack_id: int  # 0 if it has none. `Trace.stack` gives the frames.


@dataclass(slots=True)
class Operation(Span):
    """Work on a GPU."""

    agent_id: int  # -1 for a copy that involves no GPU.
    queue_id: int  # Numbered separately in each domain; 0 in hsa_activity.
    correlation_id: int
    thread_id: int  # The thread that launched it, or 0.
    launch_time: int | None  # When the launching call began, or else when the packet was submitted.
    call_id: int  # That of the launching call, or 0.
    stream_id: int | None  # The `queue_id` that hip_activity has for it, whatever its own domain.
    internal: bool  # The runtime's own, such as the kernel with which HIP fills a buffer.
    operators: tuple[str, ...]  # PyTorch's operators around its launch; outermost first.
    stack_id: int  # That of its launch, or of the launch that its graph captured.


@dataclass(slots=True)
class Kernel(Operation):
    """A kernel. The fields below are 0 unless its domain is kernel_events."""

    dispatch_id: int
    grid_x: int
    grid_y: int
    grid_z: int
    workgroup_x: int
    workgroup_y: int
    workgroup_z: int
    lds_bytes: int
    scratch_bytes: int
    vgpr_count: int
    sgpr_count: int
    collective: str  # What one of RCCL's kernels did, such as "AllReduce, 16 KiB", in any domain; or "".


@dataclass(slots=True)
class Copy(Operation):
    """A copy or a fill, named by its kind, such as "CopyHostToDevice"."""

    bytes: int


@dataclass(slots=True)
class Barrier(Operation):
    """A queue waiting or marking an event. It does not count as busy time."""


@dataclass(slots=True)
class Range(Span):
    """A rocTX range, named by its message, or one of PyTorch's operators or annotations."""

    thread_id: int  # The thread that began it.
    range_id: int | None  # None for push and pop, which nest. Start and stop ranges may overlap.
    is_operator: bool  # Then it is in the `operators` of the work that it launched, and not in its `ranges`.
    shapes: str  # Of an operator's inputs, where a converted trace has them.


@dataclass(slots=True)
class Mark(Span):
    """A rocTX mark. It ends where it begins."""

    thread_id: int


@dataclass(slots=True)
class Counter(Span):
    """One counter's value for one kernel. It begins and ends at that kernel's begin."""

    agent_id: int
    queue_id: int
    dispatch_id: int
    kernel_name: str
    value: int | float


@dataclass(slots=True)
class MemoryOp(Span):
    """An allocation or a release in a converted trace, named by its kind."""

    agent_id: int  # -1 for the host's memory.
    correlation_id: int
    bytes: int
    address: int


@dataclass(slots=True)
class Collective(Span):
    """An operation of RCCL, such as "AllReduce", from its call until its kernel has been launched."""

    thread_id: int
    communicator: int  # The same on all of its ranks; 0 if unknown.
    member: int  # This rank within the communicator, or -1.
    members: int
    sequence: int  # From 1 in each communicator. Send and Recv are counted apart, for each peer.
    count: int
    data_type: str
    bytes: int
    reduction: str
    peer: int  # The root or the peer, or -1.
    gpu_stream: int
    agent_id: int  # -1 if unknown.
    result: int | None
    kernel_begin: int | None
    kernel_end: int | None
    shared_by: int  # How many collectives its kernel ran; 0 if the trace has no kernel for it.


@dataclass(slots=True)
class Event:
    """One event as it was written, for the event types that are not spans."""

    name: str
    time: int
    cycles: int  # The clock's raw value.
    pid: int
    rank: int
    fields: dict[str, Any]  # Context and payload. An enumeration is its label.
