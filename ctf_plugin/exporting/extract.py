"""What is to be exported: a timeline, thread traces, or both, on one axis that starts at 0."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ctf_plugin.exporting.waves import ThreadTrace
from ctf_plugin.messages import UserError
from ctf_plugin.reading import Process, Trace
from ctf_plugin.reading.account import Account, sentences
from ctf_plugin.reading.keeping import KeptReading


@dataclass(frozen=True)
class ExportOptions:
    since: int | None = None  # Nanoseconds from the start.
    until: int | None = None
    by_domain: bool = False
    label_launches: bool = False
    instructions: bool = False


@dataclass(frozen=True)
class Extract:
    trace: Trace
    timeline: KeptReading | None  # None where there are only thread traces.
    options: ExportOptions

    @property
    def origin(self) -> int | None:
        return self.timeline.start if self.timeline else None

    @functools.cached_property
    def account(self) -> Account:
        return self.trace.account()

    def thread_traces(self) -> list[ThreadTrace]:
        return [
            ThreadTrace(folder, self.origin, self.options.since, self.options.until)
            for folder in self.trace.folders
            if folder.env.get("thread_trace")
        ]

    def pauses(self, process: Process) -> list[tuple[int, int]]:
        """On the export's axis, cut to its window."""
        origin, options = self.origin or 0, self.options
        until = 2**63 if options.until is None else options.until
        pauses = (
            (max(pause.begin - origin, options.since or 0), min(pause.end - origin, until))
            for life in self.account.lives_of(process.folder, process.pid)
            for pause in life.pauses
        )
        return [(begin, end) for begin, end in pauses if begin < end]

    def warnings(self) -> list[str]:
        """What whoever sees only the export must know."""
        simulated = ["Simulated GPU: its times say nothing about hardware."] if self.trace.simulated else []
        return simulated + sentences(self.account, self.origin)

    def empty(self) -> UserError:
        narrowed = (self.options.since, self.options.until, self.trace.ranks) != (None, None, None)
        where = f"{'that part of ' if narrowed else ''}{self.trace.directory}"
        return UserError(f"nothing to export: {where} holds no calls, GPU work, ranges or waves")


@contextlib.contextmanager
def extracted(trace: Trace, options: ExportOptions, scratch: Path | None = None) -> Iterator[Extract]:
    """Decode the timeline, once. Its tables wait in a nameless file in `scratch`."""
    keeping = trace.keep(progress=True, directory=scratch) if trace.timeline_folders else None
    with keeping or contextlib.nullcontext() as timeline:
        yield Extract(trace, timeline, options)
