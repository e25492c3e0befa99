"""Copies the whole events of a damaged stream file into a sound one.

Each packet is given to libbabeltrace2 as a file of its own, which tells the time and the size of every
event that decodes. Those in order are kept. A header is trusted no further than it must be, so that damage
to its times or its size costs no event.
"""

import bisect
import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ctf_plugin.reading.packets import Packet, PacketLayout, find_packets, layout_of
from ctf_plugin.reading.source import DamagedTraceError, Scrutiny, open_source, scratch_trace

_PACKETS_AT_ONCE = 64
_LATEST_TIME = 2**62


class _Decoded(NamedTuple):
    """What may be an event."""

    time: int
    begin: int  # In its packet's body.
    end: int


@dataclasses.dataclass
class _Piece:
    header: Packet
    body: bytes
    next_begin: int | None  # According to the next packet's header.


def salvage(damaged: Path, metadata: bytes, output: BinaryIO) -> int:
    """Return the number of events saved."""
    layout = layout_of(damaged.parent)
    saved = last_time = 0
    pieces = _pieces(damaged, layout)
    while group := list(itertools.islice(pieces, _PACKETS_AT_ONCE)):
        for piece, decoded in _decode(group, metadata, layout):
            # Empty packets go too: Trace Compass reads nothing after one.
            if events := _in_order(_credible(piece, decoded, last_time, layout)):
                body = b"".join(piece.body[event.begin : event.end] for event in events)
                output.write(_packet(piece.header, body, layout, begin=events[0].time, end=events[-1].time))
                saved, last_time = saved + len(events), events[-1].time
    return saved


def _pieces(file: Path, layout: PacketLayout) -> Iterator[_Piece]:
    packets = [packet for packet in find_packets(file, layout) if packet.content > layout.header.size]
    if not packets:
        return
    [((stream_id, uuid, instance_id), _)] = Counter(
        (packet.stream_id, packet.uuid, packet.instance_id) for packet in packets
    ).most_common(1)
    with file.open("rb") as stream:
        for packet, following in itertools.zip_longest(packets, packets[1:]):
            start = packet.offset + layout.header.size
            stop = min(packet.offset + packet.content, following.offset if following else file.stat().st_size)
            if packet.stream_id == stream_id and stop > start:
                header = dataclasses.replace(packet, uuid=uuid, instance_id=instance_id)
                body = os.pread(stream.fileno(), stop - start, start)
                yield _Piece(header, body, following.begin if following else None)


def _packet(header: Packet, body: bytes, layout: PacketLayout, **changes: Any) -> bytes:
    content = layout.header.size + len(body)
    padding = -content % layout.alignment
    header = dataclasses.replace(header, content=content, size=content + padding, **changes)
    return layout.pack(header) + body + bytes(padding)


def _decode(
    pieces: list[_Piece], metadata: bytes, layout: PacketLayout
) -> Iterator[tuple[_Piece, list[_Decoded]]]:
    with scratch_trace(metadata) as folder:
        files = {folder / f"0_piece_{number}": piece for number, piece in enumerate(pieces)}
        for number, (file, piece) in enumerate(files.items()):
            file.write_bytes(_packet(piece.header, piece.body, layout, begin=0, end=0, instance_id=number))
        try:
            with open_source([folder], scrutiny=Scrutiny.NONE) as source:
                for file, piece in files.items():
                    measured = source.measure(file, len(piece.body) // layout.event_header_bytes)
                    ends = itertools.accumulate(size + layout.event_header_bytes for _, size in measured)
                    places = itertools.pairwise([0, *ends])
                    yield piece, [_Decoded(time, *at) for (time, _), at in zip(measured, places, strict=True)]
        except DamagedTraceError:
            return  # The metadata does not know this kind of stream.


def _credible(piece: _Piece, decoded: list[_Decoded], earliest: int, layout: PacketLayout) -> list[_Decoded]:
    """Damage can decode too: zeros do, and so does an event with a wrong time or half a name."""
    header, body = piece.header, piece.body
    times = [event.time for event in decoded]
    is_intact = bool(decoded) and decoded[-1].end == len(body) and times == sorted(times)
    latest = _LATEST_TIME
    if piece.next_begin is not None:
        latest = max(header.end, piece.next_begin)  # A later time would shut out the packets that follow.
    if not is_intact and header.begin <= header.end:
        earliest, latest = max(earliest, header.begin), max(header.end, piece.next_begin or 0)

    def is_whole(event: _Decoded) -> bool:
        # Where zeros follow, they may have begun inside it.
        following = body[event.end : event.end + layout.event_header_bytes]
        meets_zeros = bool(following) and not any(following) and not body[event.end - 1]
        return event.end <= len(body) and any(body[event.begin : event.end]) and not meets_zeros

    latest = min(latest, _LATEST_TIME)
    return [event for event in decoded if earliest <= event.time <= latest and is_whole(event)]


def _in_order(events: list[_Decoded]) -> list[_Decoded]:
    """The most of them among which time never goes back."""
    least_ends: list[int] = []  # The earliest time with which a row of each length can end.
    lengths = []
    for event in events:
        length = bisect.bisect_right(least_ends, event.time)
        least_ends[length : length + 1] = [event.time]
        lengths.append(length)
    kept: list[_Decoded] = []
    for event, length in zip(reversed(events), reversed(lengths), strict=True):
        if length == len(least_ends) - len(kept) - 1:
            kept.append(event)
    return kept[::-1]
