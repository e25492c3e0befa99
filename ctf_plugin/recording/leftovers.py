"""Removes the folders of a run whose program never started."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ctf_plugin.format.schema import span_streams
from ctf_plugin.recording.markers import Liveness, launchers_under


def remove_unused_trace(trace: Path) -> None:
    """Ranks share a folder: the last to leave removes it, unless the program of another did run."""
    has_events = any(any(trace.glob(f"[0-9]*_{stream}_*")) for stream in span_streams())
    if not has_events and set(launchers_under(trace).values()) <= {Liveness.KILLED}:
        shutil.rmtree(trace, ignore_errors=True)


@contextlib.contextmanager
def leaving_no_empty_folder(directory: Path) -> Iterator[None]:
    """If the block fails, remove what it made of `directory` and its parents and left empty."""
    missing = [folder for folder in (directory, *directory.parents) if not os.path.lexists(folder)]
    try:
        yield
    except BaseException:
        for folder in missing:
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise
