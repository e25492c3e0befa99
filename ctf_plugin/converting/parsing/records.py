"""What every format is parsed into. A `pid` of 0 means that the file does not say.

Other fields are 0, "" or None when unknown, so that a second file of the same run can fill them in.
"""

from dataclasses import dataclass, field

from ctf_plugin.converting.parsing.input_file import BadRecord

HOST = -1  # The agent id of a CPU.


@dataclass(slots=True)
class Record:
    begin: int
    end: int
    name: str
    pid: int = 0
    thread_id: int = 0
    correlation_id: int = 0

    def identity(self) -> str:
        """With the class and the times, what two files agree on when they hold the same record."""
        return self.name

    def serial(self) -> tuple[str, int]:
        """A numbering, and this record's number in it or 0. One process never uses a number twice."""
        return type(self).__name__, self.correlation_id

    def check_times(self) -> None:
        """A GPU can report an end just before its begin. Anything worse is damage."""
        if not (0 <= self.begin < 2**62 and 0 <= self.end < 2**62):  # Readers overflow just under 2**63.
            raise BadRecord("a timestamp is out of range")
        if self.begin - self.end > (0 if isinstance(self, CallRecord | RangeRecord) else 10**9):
            raise BadRecord(f"it ends at {self.end}, before it begins at {self.begin}; was it cut short?")
        if self.begin == 0 and self.end > 10**11:
            raise BadRecord("it has an end but no begin")


@dataclass(slots=True)
class CallRecord(Record):
    api: str = ""  # The stream, such as hip_api.
    args: str | None = None
    result: int | None = None
    kernel_name: str = ""

    def identity(self) -> str:
        return f"{self.thread_id} {self.name}"

    def serial(self) -> tuple[str, int]:
        return self.api, self.correlation_id


@dataclass(slots=True)
class RangeRecord(Record):
    """A rocTX range, or a mark if it has no length."""

    style: str = ""  # "push" or "start", where the file says.
    stop_thread_id: int = 0
    unfinished: bool = False

    def identity(self) -> str:
        return str(self.correlation_id or f"{self.thread_id} {self.name}")


@dataclass(slots=True)
class Dispatch(Record):
    """A kernel. Its times are 0 where counters were collected without timestamps."""

    dispatch_id: int = 0
    agent_id: int | None = None
    queue_id: int = 0
    details: dict[str, int] = field(default_factory=dict)  # Further fields of kernel_event_begin.
    counters: dict[str, int | float] = field(default_factory=dict)

    def identity(self) -> str:
        return str(self.dispatch_id)

    def serial(self) -> tuple[str, int]:
        return "Dispatch", self.dispatch_id


@dataclass(slots=True)
class CopyRecord(Record):
    """A copy that HSA saw. Its name is a label of `operation_kind`."""

    bytes: int = 0
    src_agent_id: int | None = None
    dst_agent_id: int | None = None

    def identity(self) -> str:
        # Of rocprof's copies, which have no direction, not every file gives the id.
        return "" if self.name == "Other" else f"{self.correlation_id} {self.name}"


@dataclass(slots=True)
class HipOperation(Record):
    """What HIP reported of a queue. Its name is a kernel's, or HIP's word for the command."""

    agent_id: int = 0
    queue_id: int = 0
    bytes: int = 0

    def identity(self) -> str:
        return f"{self.agent_id}/{self.queue_id}"


@dataclass(slots=True)
class MemoryOperation(Record):
    agent_id: int | None = None
    bytes: int = 0
    address: int = 0


@dataclass(slots=True)
class ProcessInfo:
    pid: int
    hostname: str = ""
    name: str = ""
    rank: int = -1


Parsed = Record | ProcessInfo
