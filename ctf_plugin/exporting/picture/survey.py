"""The first reading of a trace, which finds a picture's extent, rows and colours."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ctf_plugin.exporting.names import queue_name
from ctf_plugin.exporting.picture.palette import Palette
from ctf_plugin.reading import Barrier, Call, Copy, Kernel, Mark, Operation, Process, Range, Span, Trace

ANY_THREAD = -1


class Place(NamedTuple):
    """What has a row of its own."""

    process: Process
    on_gpu: bool
    thread_id: int
    name: str  # A queue's, or else a domain.


def place_of(span: Span) -> Place:
    if isinstance(span, Operation):
        return Place(span.process, True, 0, queue_name(span))
    assert isinstance(span, (Call, Range, Mark))
    if isinstance(span, Range) and span.range_id is not None:
        return Place(span.process, False, ANY_THREAD, span.domain)
    return Place(span.process, False, span.thread_id, span.domain)


def drawn_spans(trace: Trace) -> Iterator[Span]:
    return trace.spans(Call, Kernel, Copy, Barrier, Range, Mark, progress=True)


class Survey:
    def __init__(self, trace: Trace) -> None:
        self.places: Counter[Place] = Counter()
        self.types: Counter[type] = Counter()
        self.palette = Palette()
        self.range_depths: dict[Place, set[int]] = defaultdict(set)
        self.begin = self.gpu_begin = 2**63
        self.end = self.gpu_end = -(2**63)
        for span in drawn_spans(trace):
            place = place_of(span)
            self.places[place] += 1
            self.types[type(span)] += 1
            self.palette.count(span)
            self.begin = min(self.begin, span.begin)
            self.end = max(self.end, span.begin, span.end)
            if isinstance(span, (Kernel, Copy)):
                self.gpu_begin = min(self.gpu_begin, span.begin, span.launch_time or span.begin)
                self.gpu_end = max(self.gpu_end, span.begin, span.end)
            elif place.name == "roctx" and place.thread_id != ANY_THREAD:
                self.range_depths[place].add(len(span.ranges))
        self.begin = self.begin if trace.since is None else trace.since
        self.end = self.end if trace.until is None else min(trace.until, self.end)
