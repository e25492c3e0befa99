"""Summaries of a trace: summary.py gathers them in one pass, and text.py and csv_table.py print them."""

import os
from typing import Any, TextIO

from ctf_plugin.reading import Trace
from ctf_plugin.reporting import text
from ctf_plugin.reporting.summary import summarise

DEFAULT_TOP = 10


def report_as_json(trace: Trace, range_pattern: str | None = None) -> dict[str, Any]:
    return summarise(trace, range_pattern, progress=True).report


def print_report(
    trace: Trace | str | os.PathLike[str],
    stream: TextIO,
    top: int = DEFAULT_TOP,
    range_pattern: str | None = None,
) -> None:
    """Write the text report of an opened trace, or of the traces in a directory."""
    trace = trace if isinstance(trace, Trace) else Trace(trace)
    lines: list[str] = []
    if trace.timeline_folders:
        lines += text.render(summarise(trace, range_pattern, progress=True), top)
    if not lines:
        lines.append("There is no timeline to report on.")
    # One write, so that the reports of several ranks do not mix.
    stream.write("\n".join(lines).lstrip("\n") + "\n")
    stream.flush()
