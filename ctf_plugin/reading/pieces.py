"""Takes packets apart into events, and puts chosen ones together again, byte for byte.

Each packet is given to libbabeltrace2 as a file of its own, which tells the time and the size of every
event that decodes. Only their headers, which it hides, are looked at here.
"""

import contextlib
import dataclasses
import re
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ctf_plugin.reading.folders import FRAGMENT_START
from ctf_plugin.reading.packets import Packet, PacketLayout
from ctf_plugin.reading.pinning import scratch_trace
from ctf_plugin.reading.source import Scrutiny, Source, open_source
from ctf_plugin.reading.spans import Event

PIECES_AT_ONCE = 64

_SHORT_STREAM = re.compile(
    rb"^stream \{\s+id = (\d+);(?:(?!^\};).)*?:= short_header;", re.DOTALL | re.MULTILINE
)
# A short header has 11 bits of id and 21 of time. The last id announces a whole id and a whole time.
_SHORT_BYTES, _EXTENDED_ID = 4, 2047
_EXTENDED = struct.Struct("<HHQ")


@dataclasses.dataclass(eq=False)
class Piece:
    header: Packet
    body: bytes


class Placed(NamedTuple):
    """An event in its piece's body."""

    cycles: int
    begin: int
    end: int
    is_relative: bool  # Its time counts on from the event before it.


class Workbench:
    def __init__(self, metadata: bytes, layout: PacketLayout) -> None:
        self.layout = layout
        self._metadata = metadata
        is_tsdl = not metadata.startswith(FRAGMENT_START)
        self._short_streams = set(map(int, _SHORT_STREAM.findall(metadata))) if is_tsdl else set()

    def places(self, pieces: Sequence[Piece]) -> list[list[Placed]]:
        """For each piece, the events that decode, whatever their times."""
        with self._opened(pieces) as source:
            files = sorted(source.files, key=lambda file: int(file.name.rpartition("_")[2]))
            return [
                list(self._placed(piece, source.measure(file, len(piece.body) // _SHORT_BYTES)))
                for piece, file in zip(pieces, files, strict=True)
            ]

    def events(self, pieces: Sequence[Piece]) -> list[list[Event]]:
        """The same events, with their fields."""
        events: list[list[Event]] = [[] for _ in pieces]
        with self._opened(pieces) as source:
            for event in source.events(()):
                events[event.pid].append(event)
                event.pid = pieces[event.pid].header.pid
        return events

    def packet_of(self, piece: Piece, events: Sequence[Placed], **changes: Any) -> bytes:
        """A packet with only these of its events, of which there is at least one."""
        parts, reached = [], 0
        for event in events:
            data = piece.body[event.begin : event.end]
            if event.is_relative and event.begin != reached:
                own_id = int.from_bytes(data[:2], "little") & _EXTENDED_ID
                data = _EXTENDED.pack(_EXTENDED_ID, own_id, event.cycles) + data[_SHORT_BYTES:]
            parts.append(data)
            reached = event.end
        times = {"begin": events[0].cycles, "end": events[-1].cycles}
        return self.packet(Piece(piece.header, b"".join(parts)), **times | changes)

    def packet(self, piece: Piece, **changes: Any) -> bytes:
        content = self.layout.header.size + len(piece.body)
        padding = -content % self.layout.alignment
        header = dataclasses.replace(piece.header, content=content, size=content + padding, **changes)
        return self.layout.pack(header) + piece.body + bytes(padding)

    def _placed(self, piece: Piece, measured: list[tuple[int, int]]) -> Iterator[Placed]:
        at, may_be_short = 0, piece.header.stream_id in self._short_streams
        for cycles, field_bytes in measured:
            header = self.layout.event_header_bytes
            if may_be_short:
                own_id = int.from_bytes(piece.body[at : at + 2], "little") & _EXTENDED_ID
                header = _EXTENDED.size if own_id == _EXTENDED_ID else _SHORT_BYTES
            yield Placed(cycles, at, at := at + header + field_bytes, header == _SHORT_BYTES)

    @contextlib.contextmanager
    def _opened(self, pieces: Sequence[Piece]) -> Iterator[Source]:
        with scratch_trace(self._metadata) as folder:
            for number, piece in enumerate(pieces):
                # The header's times may be damaged, and only short times need one. `pid` tells the piece.
                begin = piece.header.begin if piece.header.stream_id in self._short_streams else 0
                trial = self.packet(piece, begin=begin, end=begin, instance_id=number, pid=number)
                (folder / f"0_piece_{number}").write_bytes(trial)
            with open_source([folder], scrutiny=Scrutiny.NONE) as source:
                yield source
