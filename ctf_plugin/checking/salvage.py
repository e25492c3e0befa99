"""Copies the whole events of a damaged stream file into a sound one.

Each packet is given to libbabeltrace2 as a file of its own, which tells how many of its events decode.
Their sizes add up to where the packet must now end.
"""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ctf_plugin.reading.library import StreamStatus
from ctf_plugin.reading.packets import OWN_LAYOUT, PAGE_BYTES, Packet, read_packets
from ctf_plugin.reading.source import DamagedTraceError, open_source, scratch_trace

_PACKETS_AT_ONCE = 128
HEADER_BYTES, EVENT_HEADER_BYTES = OWN_LAYOUT.header.size, OWN_LAYOUT.event_header_bytes


@dataclasses.dataclass
class _Piece:
    """A packet's header, and the bytes that may still be events."""

    packet: Packet
    body: bytes
    events: int = 0

    def as_packet(self) -> bytes:
        content = HEADER_BYTES + len(self.body)
        padding = -content % PAGE_BYTES
        packet = dataclasses.replace(self.packet, content=content, size=content + padding)
        return OWN_LAYOUT.pack(packet) + self.body + bytes(padding)

    def cut_to_what_was_read(self, seen: StreamStatus) -> None:
        end = seen.field_bytes + seen.events * EVENT_HEADER_BYTES
        if end >= len(self.body):
            # The last event reached into the padding, or lay after the packet's own last time.
            self.body = self.body[: end - seen.last_field_bytes - EVENT_HEADER_BYTES]
        elif not any(self.body[end : end + EVENT_HEADER_BYTES]):
            # The copy turned to zeros, perhaps inside the last event, which then only seems whole.
            self.body = self.body[:end].rstrip(b"\0")
        else:
            self.body = self.body[:end]


def salvage(damaged: Path, metadata: bytes, output: BinaryIO) -> int:
    """Return the number of events saved."""
    saved = last_time = 0
    pieces = _pieces(damaged)
    while group := list(itertools.islice(pieces, _PACKETS_AT_ONCE)):
        doubtful = group
        while doubtful:
            doubtful = [piece for piece in _cut_those_that_fail(doubtful, metadata) if piece.body]
        # Empty packets go too: Trace Compass reads nothing after one.
        for piece in group:
            if piece.body and piece.packet.begin >= last_time:
                output.write(piece.as_packet())
                saved, last_time = saved + piece.events, piece.packet.end
    return saved


def _pieces(file: Path) -> Iterator[_Piece]:
    packets = [p for p in read_packets(file) if p.content > HEADER_BYTES and p.begin <= p.end < 2**62]
    stream_ids = Counter(packet.stream_id for packet in packets)
    with file.open("rb") as stream:
        for packet in packets:
            if packet.stream_id == stream_ids.most_common(1)[0][0]:
                start = packet.offset + HEADER_BYTES
                length = min(packet.content - HEADER_BYTES, file.stat().st_size - start)
                if length:
                    yield _Piece(packet, os.pread(stream.fileno(), length, start))


def _cut_those_that_fail(pieces: list[_Piece], metadata: bytes) -> list[_Piece]:
    """Shorten each piece that does not decode to its end, and return those."""
    failed = []
    with scratch_trace(metadata) as folder:
        for number, piece in enumerate(pieces):
            (folder / str(number)).write_bytes(piece.as_packet())
        try:
            with open_source([folder], examines=True) as source:
                source.skip_to_end()
                for file, seen in source.statuses():
                    piece = pieces[int(file.name)]
                    piece.events = seen.events
                    if seen.error or seen.field_bytes + seen.events * EVENT_HEADER_BYTES != len(piece.body):
                        piece.cut_to_what_was_read(seen)
                        failed.append(piece)
        except DamagedTraceError:
            for piece in pieces:  # The metadata does not know this kind of stream.
                piece.body = b""
    return failed
