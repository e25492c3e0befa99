"""Reads a window of a large folder from the packets around it.

A span can begin, end or be launched far from the window. So those packets are tried first, and more are
taken until all that reaches into the window lies well within them.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ctf_plugin.format.schema import streams_of
from ctf_plugin.reading.batches import Batch, read_source
from ctf_plugin.reading.folders import DOMAINS, Folder, domain_of
from ctf_plugin.reading.packets import Packet, layout_of, read_packets
from ctf_plugin.reading.pinning import scratch_trace
from ctf_plugin.reading.source import DamagedTraceError, open_source
from ctf_plugin.reading.tables import ABSENT, SPAN_TABLES
from ctf_plugin.reading.windows import SpanRule, TimeWindow

SMALLEST_FOLDER = 16 << 20  # Bytes.
FIRST_MARGIN = 200 * 10**6  # Nanoseconds.
_LONG_GAP = 10**6
_GROWTH = 8
_MOST_BYTES = 1 << 30  # They are copied to a temporary folder.
_CLOCK = re.compile(
    rb"^clock \{[^}]*freq = 1000000000;[^}]*offset_s = (\d+);\s*offset = (\d+);", re.MULTILINE
)
_WORK = ("kernels", "copies")
_TRIED = (*dict.fromkeys(SPAN_TABLES.values()), "gaps", "stray_ends", "lone_launches")


def is_worth_seeking(folder: Folder) -> bool:
    return folder.size >= SMALLEST_FOLDER and not folder.env.get("ring")


@contextlib.contextmanager
def around(folder: Folder, window: TimeWindow) -> Iterator[Path]:
    """A folder that gives the same rows for that window: the folder itself, unless a small part will do."""
    layout = layout_of(folder.path)
    # A range may enclose everything, so those streams stay whole.
    parted = set(DOMAINS) - set(streams_of("range"))
    files = folder.files()
    packets = {
        file: [packet for packet in read_packets(file, layout) if packet.content > layout.header.size]
        for file in files
        if domain_of(file.name) in parted
    }
    most = min(sum(map(_size, packets.values())) // 4, _MOST_BYTES)
    metadata, margin = (folder.path / "metadata").read_bytes(), FIRST_MARGIN
    while clock := _CLOCK.search(metadata):
        clock_offset = int(clock[1]) * 10**9 + int(clock[2])
        covered = TimeWindow.between(window.since - margin, window.until + margin, SpanRule.OVERLAPS)
        since, until = covered.since - clock_offset, covered.until - clock_offset
        chosen = {file: _near(each, since, until) for file, each in packets.items()}
        if not packets or sum(map(_size, chosen.values())) >= most:
            break
        with scratch_trace(metadata, (file for file in files if file not in packets)) as part:
            for file, each in chosen.items():
                _copy(file, each, part / file.name)
            if _suffices(part, folder, window, covered):
                yield part
                return
        margin *= _GROWTH
    yield folder.path


def _size(packets: list[Packet]) -> int:
    return sum(packet.size for packet in packets)


def _near(packets: list[Packet], since: int, until: int) -> list[Packet]:
    """With one more on each side, for an open call, and the last, which tells when its process ended."""
    first = max(sum(packet.end < since for packet in packets) - 1, 0)
    beyond = sum(packet.begin < until for packet in packets) + 1
    return packets[first:beyond] + packets[beyond:][-1:]


def _copy(source: Path, packets: list[Packet], target: Path) -> None:
    with source.open("rb", buffering=0) as stream, target.open("wb") as output:
        output.writelines(os.pread(stream.fileno(), packet.size, packet.offset) for packet in packets)


def _suffices(part: Path, folder: Folder, window: TimeWindow, covered: TimeWindow) -> bool:
    calls = streams_of("call")
    has_calls = any(domain_of(name) in calls for name in os.listdir(part))
    try:
        with (
            open_source([part], DOMAINS.__contains__) as source,
            read_source(source, [folder], _TRIED) as reading,
        ):
            reading.raises_on_damage = True
            met: set[int] = set()
            return all(
                _lies_within(batch, window, covered, has_calls) and not _may_seem_new(batch, window, met)
                for batch in reading
            )
    except DamagedTraceError:
        return False  # Reading the folder itself will name the file.


def _may_seem_new(batch: Batch, window: TimeWindow, met: set[int]) -> bool:
    """A wait for work that has never run is put down to loading its code, but it may have run long ago."""
    for name in _WORK:
        work = batch.whole[name]
        met.update(np.unique(work["name"][work["begin"] < window.since]).tolist())
    gaps = window.apply("gaps", batch.whole["gaps"])
    waits = gaps.where((gaps["length"] >= _LONG_GAP) | (gaps["loading"] > 0))
    return not met.issuperset(waits["name"].tolist())


def _lies_within(batch: Batch, window: TimeWindow, covered: TimeWindow, has_calls: bool) -> bool:
    for name in set(_TRIED) - {"ranges", "marks"}:
        rows = batch.whole[name]
        if name == "stray_ends":
            if ((rows["end"] >= window.since) & (rows["end"] < covered.until)).any():
                return False
            continue
        rows = rows.where((rows["end"] >= window.since) & (rows["begin"] < window.until))
        doubtful = (
            (rows["begin"] < covered.since) | (rows["end"] >= covered.until) | (name == "lone_launches")
        )
        if rows.has("launch_time"):
            doubtful |= (rows["launch_time"] != ABSENT) & (rows["launch_time"] < covered.since)
        if has_calls and name in _WORK:
            doubtful |= (rows["correlation_id"] != 0) & (rows["call_id"] == 0)
        if doubtful.any():
            return False
    return True
