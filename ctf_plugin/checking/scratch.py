"""Asks libbabeltrace2 about parts of a trace, which it tries apart from the rest."""

from collections.abc import Iterable
from pathlib import Path

from ctf_plugin.reading.source import DamagedTraceError, open_source, scratch_trace


def opens(metadata: bytes, streams: Iterable[Path] = ()) -> bool:
    """Whether libbabeltrace2 accepts the metadata, and the streams' packet headers."""
    try:
        with scratch_trace(metadata, streams) as folder, open_source([folder], lambda domain: False):
            return True
    except DamagedTraceError:
        return False
