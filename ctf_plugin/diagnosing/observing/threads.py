"""What each thread was in, or did last."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ctf_plugin.format.schema import streams, streams_of
from ctf_plugin.reading.results import has_failed
from ctf_plugin.reading.spans import Event
from ctf_plugin.reading.tails import Tail

THREAD_STREAMS = (*streams_of("call"), "roctx")


@dataclass
class SeenCall:
    stream: str
    name: str
    thread_id: int
    begin: int
    fields: dict[str, Any]  # Of its begin, and then of its end.
    end: int | None = None

    @property
    def is_underlying(self) -> bool:
        """Whether a runtime may have made it, on a thread that is meant to wait for ever."""
        return streams()[self.stream].underlying

    @property
    def has_failed(self) -> bool:
        return has_failed(self.stream, self.name, self.fields.get("result"))


@dataclass(frozen=True, order=True)
class Annotation:
    time: int
    message: str


@dataclass
class SeenThread:
    id: int
    calls: list[SeenCall] = field(default_factory=list)  # In the order of their begins.
    ranges: list[Annotation] = field(default_factory=list)  # The open ones, outermost first.
    last_annotation: Annotation | None = None
    may_have_older_ranges: bool = False
    last_time: int = 0

    @property
    def open_calls(self) -> list[SeenCall]:
        return [call for call in self.calls if call.end is None]

    @property
    def last_call(self) -> SeenCall | None:
        """The program's own, if any is known."""
        return max(self.calls, key=lambda call: (not call.is_underlying, call.begin), default=None)


def _pair_calls(tail: Tail) -> list[SeenCall]:
    stream = tail.file.stream
    begin_suffix, end_suffix = (
        pattern.removeprefix("%s") for pattern in streams()[stream].call_patterns or ()
    )
    calls: list[SeenCall] = []
    nested: dict[int, list[SeenCall]] = defaultdict(list)
    for event in tail.events:
        thread_id = _thread_of(event)
        stack = nested[thread_id]
        if event.name.endswith(begin_suffix):
            calls.append(
                SeenCall(stream, event.name.removesuffix(begin_suffix), thread_id, event.time, event.fields)
            )
            stack.append(calls[-1])
            continue
        # Whatever began inside a call has ended with it, even where that end was lost.
        while stack:
            call = stack.pop()
            call.end = event.time
            if call.name == event.name.removesuffix(end_suffix):
                call.fields = call.fields | event.fields
                break
    return calls


def _thread_of(event: Event) -> int:
    return int(event.fields.get("thread_id", 0))


def _replay_pushes(tail: Tail, threads: dict[int, SeenThread]) -> None:
    """A pop is in the file of its push, in a ring too."""
    pushed: dict[int, list[Annotation]] = defaultdict(list)
    for event in tail.events:
        thread = threads[_thread_of(event)]
        if event.name == "roctx_pop":
            pushed[thread.id][-1:] = []
        elif "message" in event.fields:
            annotation = Annotation(event.time, event.fields["message"])
            thread.last_annotation = max(annotation, thread.last_annotation or annotation)
            pushed[thread.id] += [annotation] * (event.name == "roctx_push")
    for thread_id, ranges in pushed.items():
        threads[thread_id].ranges += ranges
    threads[_thread_of(tail.events[-1])].may_have_older_ranges |= not tail.is_whole


def _replay_starts(tails: list[Tail], threads: dict[int, SeenThread], unread_until: int) -> None:
    """Any thread may stop a range, so a start counts only if all that came later is in sight."""
    in_sight = max((unread_until, *(tail.events[0].time for tail in tails if not tail.is_whole)))
    events = [event for tail in tails for event in tail.events if "range_id" in event.fields]
    stopped = {event.fields["range_id"] for event in events if event.name == "roctx_stop"}
    for event in events:
        if event.fields["range_id"] not in stopped and event.time >= in_sight:
            threads[_thread_of(event)].ranges.append(Annotation(event.time, event.fields["message"]))


def threads_from(tails: Iterable[Tail], ranges_unread_until: int) -> list[SeenThread]:
    """Those of one process, the most recently active first."""
    tails = [tail for tail in tails if tail.file.stream in THREAD_STREAMS]
    threads: dict[int, SeenThread] = {}
    for tail in tails:
        for thread_id, time in {_thread_of(each): each.time for each in tail.events}.items():
            thread = threads.setdefault(thread_id, SeenThread(thread_id))
            thread.last_time = max(thread.last_time, time)
        for call in _pair_calls(tail) if tail.file.stream != "roctx" else ():
            threads[call.thread_id].calls.append(call)
    annotated = [tail for tail in tails if tail.file.stream == "roctx"]
    for tail in annotated:
        _replay_pushes(tail, threads)
    _replay_starts(annotated, threads, ranges_unread_until)
    for thread in threads.values():
        thread.calls.sort(key=lambda call: call.begin)
        thread.ranges.sort()
        thread.may_have_older_ranges |= ranges_unread_until > 0
    return sorted(threads.values(), key=lambda thread: -thread.last_time)
