"""A decoded thread trace. Times are shader cycles, on the count of each shader engine."""

import marshal
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ctf_plugin.converting.parsing.input_file import BadRecord
from ctf_plugin.format.thread_trace import UNKNOWN

Instruction = tuple[int, int, int, int, int, int]  # cycle, category, stall, duration, code object, pc


class WaveSlot(NamedTuple):
    shader_engine: int
    cu: int
    simd: int
    slot: int


@dataclass
class CodeLine:
    code_object_id: int
    pc: int
    instruction: str
    source: str
    kernel_name: str
    hits: int = 0
    latency: int = 0
    stall: int = 0
    idle: int = 0


@dataclass
class Wave:
    slot: WaveSlot
    begin: int
    end: int
    context_switches: int
    position: int  # Of its states and instructions, in the file of `WaveStore`.


class WaveStore:
    """Keeps states and instructions on disk, where they wait to be written in time order."""

    def __init__(self) -> None:
        self.all: list[Wave] = []
        self.first_cycle: int | None = None
        self.state_cycles: Counter[int] = Counter()
        self.category_totals: dict[int, list[int]] = {}  # hits, latency, stall
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def add(
        self,
        slot: WaveSlot,
        begin: int,
        end: int,
        states: list[tuple[int, int]],
        instructions: list[Instruction],
        context_switches: int = 0,
    ) -> None:
        if end < begin:
            raise BadRecord(f"a wave ends at cycle {end}, before it begins at {begin}")
        instructions.sort(key=lambda instruction: instruction[0])
        self.all.append(Wave(slot, begin, end, context_switches, self._file.seek(0, 2)))
        marshal.dump(marshal.dumps((states, instructions)), self._file)
        first = min(begin, instructions[0][0]) if instructions else begin
        self.first_cycle = first if self.first_cycle is None else min(first, self.first_cycle)
        for state, duration in states:
            self.state_cycles[state] += max(duration, 0)
        for _, category, stall, duration, _, _ in instructions:
            totals = self.category_totals.setdefault(category, [0, 0, 0])
            totals[0] += 1
            totals[1] += max(duration, 0)
            totals[2] += stall

    def load(self, wave: Wave) -> tuple[list[tuple[int, int]], list[Instruction]]:
        self._file.seek(wave.position)
        states, instructions = marshal.loads(marshal.load(self._file))
        return states, instructions


class EngineSample(NamedTuple):
    """An event that belongs to no traced wave."""

    cycle: int
    shader_engine: int
    event: str
    fields: dict[str, Any]


@dataclass
class DecodedThreadTrace:
    name: str  # Of the folder to write.
    pid: int = 0
    kernel_name: str = ""
    gpu_generation: int = 0
    realtime_hz: int = 0
    host_time_ns: int | None = None  # When the trace began, if the recorder said.
    counter_names: list[str] = field(default_factory=list)
    code: list[CodeLine] = field(default_factory=list)
    waves: WaveStore = field(default_factory=WaveStore)
    samples: list[EngineSample] = field(default_factory=list)
    notices: set[tuple[int, str]] = field(default_factory=set)  # shader engine, key of ADVICE

    def add_occupancy(self, slot: WaveSlot, cycle: int, starts: bool, kernel_name: str) -> None:
        fields: dict[str, Any] = {"cu": slot.cu, "simd": slot.simd, "slot": slot.slot}
        if starts:
            fields["kernel_name"] = kernel_name or UNKNOWN
        event = "att_occupancy_begin" if starts else "att_occupancy_end"
        self.samples.append(EngineSample(cycle, slot.shader_engine, event, fields))

    def add_realtime(self, shader_engine: int, cycle: int, realtime: int) -> None:
        self.samples.append(EngineSample(cycle, shader_engine, "att_realtime", {"realtime": realtime}))

    def busiest_kernel(self) -> str:
        hits: Counter[str] = Counter()
        for line in self.code:
            hits[line.kernel_name] += line.hits
        started = Counter(sample.fields.get("kernel_name", "") for sample in self.samples)
        del started[UNKNOWN]
        return next((name for counts in (hits, started) for name, _ in counts.most_common() if name), "")
