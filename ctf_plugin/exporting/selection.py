"""What is to be exported: a timeline, thread traces, or both, on one axis that starts at 0."""

from dataclasses import dataclass

from ctf_plugin.exporting.waves import ThreadTrace
from ctf_plugin.messages import UserError
from ctf_plugin.reading import Trace
from ctf_plugin.reading.account import read_account, sentences


@dataclass(frozen=True)
class Selection:
    trace: Trace
    since: int | None  # Nanoseconds from the start.
    until: int | None
    by_domain: bool
    label_launches: bool
    instructions: bool

    @property
    def origin(self) -> int | None:
        """None where there is no timeline."""
        return self.trace.start if self.trace.timeline_folders else None

    def thread_traces(self) -> list[ThreadTrace]:
        return [
            ThreadTrace(folder, self.origin, self.since, self.until)
            for folder in self.trace.folders
            if folder.env.get("thread_trace")
        ]

    def warnings(self) -> list[str]:
        """What whoever sees only the export must know."""
        warnings = []
        if self.trace.simulated:
            warnings.append("Simulated GPU: its times say nothing about hardware.")
        return warnings + sentences(read_account(self.trace.timeline_folders), self.origin)

    def empty(self) -> UserError:
        narrowed = (self.since, self.until, self.trace.ranks) != (None, None, None)
        where = f"{'that part of ' if narrowed else ''}{self.trace.directory}"
        return UserError(f"nothing to export: {where} holds no calls, GPU work, ranges or waves")
