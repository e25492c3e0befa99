"""Copies the whole events of a damaged stream file into a sound one.

Each packet is given to libbabeltrace2 as a file of its own, which tells how many of its events decode.
Their sizes add up to where the packet must now end. A header is trusted no further than it must be, so
that damage to its times or its size costs no event.
"""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ctf_plugin.reading.library import StreamStatus
from ctf_plugin.reading.packets import Packet, PacketLayout, find_packets, layout_of
from ctf_plugin.reading.source import DamagedTraceError, open_source, scratch_trace

_PACKETS_AT_ONCE = 128
_LATEST_TIME = 2**62
_TIME_BYTES = 8


@dataclasses.dataclass
class _Piece:
    """A packet's header, and the bytes that may still be events."""

    layout: PacketLayout
    packet: Packet
    body: bytes
    next_begin: int | None  # According to the next packet's header.
    events: int = 0
    last_event: int = 0  # Where it begins in `body`.
    was_cut: bool = False
    may_end_late: bool = True

    @property
    def first_time(self) -> int:
        return self._time_at(0)

    @property
    def last_time(self) -> int:
        return self._time_at(self.last_event)

    def as_packet(self, **changes: int) -> bytes:
        content = self.layout.header.size + len(self.body)
        padding = -content % self.layout.alignment
        packet = Packet(**vars(self.packet) | changes | {"content": content, "size": content + padding})
        return self.layout.pack(packet) + self.body + bytes(padding)

    def as_trial(self, number: int) -> bytes:
        # Zeros decode as events of time 0, which only a later begin shows to be wrong.
        begin = min(self.packet.begin, self.first_time or _LATEST_TIME, _LATEST_TIME)
        end = self.packet.end if begin <= self.packet.end < _LATEST_TIME else begin
        return self.as_packet(begin=begin, end=end, instance_id=number)

    def keep_what_was_read(self, seen: StreamStatus) -> bool:
        """Returns whether that is all of it."""
        header = self.layout.event_header_bytes
        end = seen.field_bytes + seen.events * header
        self.events, self.last_event = seen.events, end - seen.last_field_bytes - header
        if end > len(self.body):
            self.body = self.body[: self.last_event]  # It reached into the padding.
        elif end == len(self.body):
            if not self._ends_late():
                return True
            self.body, self.may_end_late = self.body[: self.last_event], False
        elif any(self.body[end : end + header]):
            self.body = self.body[:end]
        else:
            # The copy turned to zeros, perhaps inside the last event, which then only seems whole.
            self.body = self.body[:end].rstrip(b"\0")
        self.was_cut = True
        return False

    def _ends_late(self) -> bool:
        """Whether the last event's time is damaged. It would shut out every later packet."""
        has_witness = self.next_begin is not None or (self.was_cut and self.packet.begin <= self.packet.end)
        return (
            self.may_end_late and has_witness and self.last_time > max(self.packet.end, self.next_begin or 0)
        )

    def _time_at(self, event: int) -> int:
        end = event + self.layout.event_header_bytes
        return int.from_bytes(self.body[end - _TIME_BYTES : end], "little")


def salvage(damaged: Path, metadata: bytes, output: BinaryIO) -> int:
    """Return the number of events saved."""
    saved = last_time = reached = 0
    pieces = _pieces(damaged)
    while group := list(itertools.islice(pieces, _PACKETS_AT_ONCE)):
        doubtful = group
        while doubtful:
            doubtful = [piece for piece in _cut_those_that_fail(doubtful, metadata) if piece.body]
        # Empty packets go too: Trace Compass reads nothing after one.
        for piece in group:
            if piece.body and piece.first_time >= last_time and piece.packet.offset >= reached:
                output.write(piece.as_packet(begin=piece.first_time, end=piece.last_time))
                saved, last_time = saved + piece.events, piece.last_time
                reached = piece.packet.offset + len(piece.body)
    return saved


def _pieces(file: Path) -> Iterator[_Piece]:
    layout = layout_of(file.parent)
    packets = [packet for packet in find_packets(file, layout) if packet.content > layout.header.size]
    if not packets:
        return
    [((stream_id, uuid, instance_id), _)] = Counter(
        (packet.stream_id, packet.uuid, packet.instance_id) for packet in packets
    ).most_common(1)
    packets = [packet for packet in packets if packet.stream_id == stream_id]
    with file.open("rb") as stream:
        for packet, following in itertools.zip_longest(packets, packets[1:]):
            start = packet.offset + layout.header.size
            length = min(packet.content - layout.header.size, file.stat().st_size - start)
            if body := os.pread(stream.fileno(), length, start):
                header = dataclasses.replace(packet, uuid=uuid, instance_id=instance_id)
                yield _Piece(layout, header, body, following.begin if following else None)


def _cut_those_that_fail(pieces: list[_Piece], metadata: bytes) -> list[_Piece]:
    """Shorten each piece that does not decode to its end, and return those."""
    try:
        with scratch_trace(metadata) as folder:
            files = {folder / f"0_piece_{number}": piece for number, piece in enumerate(pieces)}
            for number, (file, piece) in enumerate(files.items()):
                file.write_bytes(piece.as_trial(number))
            with open_source([folder], examines=True) as source:
                source.skip_to_end()
                tried = ((files[file], seen) for file, seen in source.statuses())
                return [piece for piece, seen in tried if not piece.keep_what_was_read(seen)]
    except DamagedTraceError:
        # The library does not say whose header it refused.
        if half := len(pieces) // 2:
            return _cut_those_that_fail(pieces[:half], metadata) + _cut_those_that_fail(
                pieces[half:], metadata
            )
        pieces[0].body = b""
        return []
