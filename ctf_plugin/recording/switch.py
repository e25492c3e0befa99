"""Pauses and resumes the programs that write to a folder.

tool_shims/core/session/window.c is the other end.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from ctf_plugin.messages import UserError, say

# Programs look at the switch every 0.2 s.
_SECONDS_TO_TAKE_EFFECT = 0.3


@contextlib.contextmanager
def marked_as_running(trace: Path) -> Iterator[None]:
    marker = trace / f".running_{os.getpid()}"
    # A full disk or a deleted folder must not stop the program, or change its status.
    with contextlib.suppress(OSError):
        marker.touch()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            marker.unlink()


def _folders_with(pattern: str, directory: Path) -> list[Path]:
    return sorted({marker.parent for marker in directory.rglob(pattern)})


def set_recording(directory: Path, on: bool) -> int:
    """Return the exit status."""
    running = _folders_with(".running_*", directory)
    traces = running or _folders_with(".run_*", directory)
    if not traces:
        raise UserError(f"{directory} holds no recorded trace")
    for trace in traces:
        (trace / ".switch").write_text("on\n" if on else "")
    time.sleep(_SECONDS_TO_TAKE_EFFECT)
    if not running:
        say(f"no launcher is running in {directory}; only a process that outlived one will follow")
        return 1
    say(f"recording is {'on' if on else 'paused'} in {', '.join(map(str, traces))}")
    return 0
