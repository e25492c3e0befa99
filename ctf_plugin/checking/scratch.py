"""Temporary trace folders. libbabeltrace2 takes a folder whole or not at all, so parts are tried apart."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctf_plugin.reading.source import DamagedTraceError, open_source


@contextlib.contextmanager
def scratch_trace(metadata: bytes, streams: Iterable[Path] = ()) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ctf-plugin-") as name:
        folder = Path(name)
        (folder / "metadata").write_bytes(metadata)
        for stream in streams:
            (folder / stream.name).symlink_to(stream)
        yield folder


def opens(metadata: bytes, streams: Iterable[Path] = ()) -> bool:
    """Whether libbabeltrace2 accepts the metadata, and the streams' packet headers."""
    try:
        with scratch_trace(metadata, streams) as folder, open_source([folder], lambda domain: False):
            return True
    except DamagedTraceError:
        return False
