"""The fixed header of each packet. Events are left to libbabeltrace2."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_MAGIC = 0xC1FC1FC1
_HEADER = struct.Struct("<IIQQQQQIi")
HEADER_BYTES = _HEADER.size
PAGE_BYTES = 4096  # Every packet is a whole number of these.
EVENT_HEADER_BYTES = 10


@dataclass(frozen=True)
class Packet:
    offset: int
    stream_id: int
    size: int  # In bytes, as is `content`. Both include the header.
    content: int
    begin: int
    end: int
    discarded: int
    pid: int
    rank: int

    def header(self) -> bytes:
        sizes = (8 * self.size, 8 * self.content)
        return _HEADER.pack(
            _MAGIC, self.stream_id, *sizes, self.begin, self.end, self.discarded, self.pid, self.rank
        )


def _packet_at(descriptor: int, offset: int) -> Packet | None:
    header = os.pread(descriptor, HEADER_BYTES, offset)
    if len(header) < HEADER_BYTES:
        return None
    magic, stream_id, size_bits, content_bits, *rest = _HEADER.unpack(header)
    if magic != _MAGIC or size_bits % (8 * PAGE_BYTES) or not 8 * HEADER_BYTES <= content_bits <= size_bits:
        return None
    return Packet(offset, stream_id, size_bits // 8, content_bits // 8, *rest)


def read_packets(file: Path) -> Iterator[Packet]:
    """Every packet that has a sound header. After damage, the search goes on at each later page."""
    with file.open("rb") as stream:
        offset, size = 0, file.stat().st_size
        while offset < size:
            packet = _packet_at(stream.fileno(), offset)
            offset += packet.size if packet else PAGE_BYTES
            if packet:
                yield packet


def packet_problem(file: Path) -> str | None:
    """Why the file is not a row of whole packets, or None."""
    # A running program may join pages into one packet while we look. Damage is still there a second time.
    return _packet_problem(file) and _packet_problem(file)


def _packet_problem(file: Path) -> str | None:
    # A running program makes its files longer, so each comparison takes the size that cannot mislead.
    size_before, reached = file.stat().st_size, 0
    for packet in read_packets(file):
        if packet.offset != reached:
            return f"has no packet from byte {reached:,} to {packet.offset:,}"
        reached += packet.size
    if (missing := reached - file.stat().st_size) > 0:
        return f"is cut: its last packet lacks {missing:,} bytes"
    if reached < size_before:
        return f"ends with {size_before - reached:,} bytes that are not a packet"
    return None
