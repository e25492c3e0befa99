"""The last events of a stream, at a cost that does not depend on its length."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ctf_plugin.reading.folders import Folder, domain_of
from ctf_plugin.reading.library import decode_json, library
from ctf_plugin.reading.packets import MAGIC, Packet, PacketLayout, layout_of, read_packets
from ctf_plugin.reading.pinning import declaring_only, scratch_trace
from ctf_plugin.reading.source import Scrutiny, open_source
from ctf_plugin.reading.spans import Event

_FIRST_LOOK = 1 << 15
_LONGEST_LOOK = 1 << 27  # Twice the largest packet.
_BYTES_PER_EVENT = 128


@dataclass(frozen=True)
class StreamFile:
    path: Path
    stream: str
    stream_id: int
    pid: int
    thread_id: int  # Its first writer, where packets say so.
    first_cycles: int


@dataclass(frozen=True)
class Tail:
    """A `result` is always a number here, and `result_name` has its label."""

    file: StreamFile
    events: list[Event]
    is_whole: bool  # The file has no earlier event.


class _Damaged(Exception):
    pass


def _row_to_the_end(data: bytes, base: int, layout: PacketLayout) -> list[Packet]:
    """The longest row of packets that ends with `data`. Bytes that only look like a header begin none."""
    magic, at = MAGIC.to_bytes(4, "little"), -1
    while (at := data.find(magic, at + 1)) >= 0:
        row, place = [], at
        while (packet := layout.unpack(data[place : place + layout.header.size], base + place)) is not None:
            if packet.magic != MAGIC:
                break
            row.append(packet)
            place += packet.size
        # A running program may have joined pages beyond the size that we saw.
        if row and place >= len(data) >= row[-1].offset + row[-1].content - base:
            return row
    return []


def _packets_backwards(descriptor: int, layout: PacketLayout) -> Iterator[Packet]:
    """Those that hold events."""
    reached, look = None, _FIRST_LOOK
    while end := os.fstat(descriptor).st_size if reached is None else reached:
        start = max(end - look, 0)
        row = _row_to_the_end(os.pread(descriptor, end - start, start), start, layout)
        # The unused pages of an open packet still look like empty packets, so a row of those proves nothing.
        if used := [packet for packet in row if packet.content > layout.header.size]:
            yield from reversed(used)
            reached = used[0].offset
        elif row and not row[0].offset:
            return
        elif not start or look >= _LONGEST_LOOK:
            raise _Damaged
        else:
            look *= 4


def _copy(descriptor: int, packet: Packet, layout: PacketLayout) -> bytes:
    """As far as it was written when its header was read."""
    events = os.pread(descriptor, packet.content - layout.header.size, packet.offset + layout.header.size)
    return layout.pack(dataclasses.replace(packet, size=packet.content)) + events


class Tails:
    """Of one folder, which may be growing or rotating. `damaged` names the files that could not be read."""

    def __init__(self, folder: Folder, streams: Collection[str]) -> None:
        self.folder = folder
        self.damaged: set[str] = set()
        self.clock_offset = 0  # From raw times to those of events. Known once an event has been read.
        self._layout = layout_of(folder.path)
        self._packets: dict[Path, list[Packet]] = {}
        found = (
            self._describe(path, stream)
            for path in folder.files()
            if (stream := domain_of(path.name)) in streams and stream
        )
        self.files = sorted(filter(None, found), key=lambda file: file.first_cycles)

    @contextlib.contextmanager
    def _minding(self, path: Path) -> Iterator[None]:
        try:
            yield
        except _Damaged:
            self.damaged.add(path.name)
        except FileNotFoundError:
            pass  # A ring has let it go.

    def _describe(self, path: Path, stream: str) -> StreamFile | None:
        with self._minding(path), path.open("rb", buffering=0) as opened:
            if head := opened.read(self._layout.header.size):
                if not (packet := self._layout.unpack(head, 0)):
                    raise _Damaged
                return StreamFile(path, stream, packet.stream_id, packet.pid, packet.thread_id, packet.begin)
        return None

    def last_time(self, file: StreamFile) -> int:
        """That of its last event, without decoding any. 0 if it has none."""
        with self._minding(file.path), file.path.open("rb", buffering=0) as opened:
            for packet in _packets_backwards(opened.fileno(), self._layout):
                return packet.end + self.clock_offset
        return 0

    def _end_of(self, file: StreamFile, wanted: int) -> tuple[bytes, bool]:
        """Packets of at least so many bytes, and whether they are all."""
        packets: list[bytes] = []
        is_whole = False
        with self._minding(file.path), file.path.open("rb", buffering=0) as opened:
            for packet in _packets_backwards(opened.fileno(), self._layout):
                packets.append(_copy(opened.fileno(), packet, self._layout))
                if (wanted := wanted - packet.content) <= 0 and packet.offset:
                    break
            else:
                is_whole = True
        return b"".join(reversed(packets)), is_whole

    def last(self, files: Sequence[StreamFile], count: int) -> list[Tail]:
        """Up to `count` events of each, and fewer where they are long."""
        return self._decode({file: self._end_of(file, count * _BYTES_PER_EVENT) for file in files}, count)

    def around(self, files: Sequence[StreamFile], time: int) -> list[Tail]:
        """The packet of each file that holds this time, or its next. It walks their headers, once."""
        cycles = time - self.clock_offset
        later = [file for file in files if file.first_cycles > cycles]
        pieces = {file: (self._packet_after(file, cycles), False) for file in files if file not in later[1:]}
        return self._decode(pieces, max((len(data) for data, _ in pieces.values()), default=0))

    def _packet_after(self, file: StreamFile, cycles: int) -> bytes:
        if file.path not in self._packets:
            self._packets[file.path] = list(read_packets(file.path, self._layout))
        with self._minding(file.path), file.path.open("rb", buffering=0) as opened:
            for packet in self._packets[file.path]:
                if packet.end >= cycles and packet.content > self._layout.header.size:
                    return _copy(opened.fileno(), packet, self._layout)
        return b""

    def _decode(self, pieces: dict[StreamFile, tuple[bytes, bool]], count: int) -> list[Tail]:
        by_name = {file.path.name: file for file, (data, _) in pieces.items() if data}
        if not by_name:
            return []
        tails = []
        # Read after the packets, so that it declares all that they hold.
        metadata = (self.folder.path / "metadata").read_bytes()
        with scratch_trace(declaring_only(metadata, {file.stream_id for file in pieces})) as scratch:
            for name, file in by_name.items():
                (scratch / name).write_bytes(pieces[file][0])
            with open_source([scratch], scrutiny=Scrutiny.NONE) as source:
                decoded = decode_json(library().ctf_source_read_tails(source.handle, count))
                for (path, status), rows in zip(source.statuses(), decoded, strict=True):
                    file = by_name[path.name]
                    if status.error:
                        self.damaged.add(path.name)
                    elif events := [_event(*row) for row in rows]:
                        self.clock_offset = events[0].time - events[0].cycles
                        tails.append(Tail(file, events, pieces[file][1] and status.events <= count))
        return tails


def _event(row: list[object], result: int | None) -> Event:
    event = Event(*row)  # type: ignore[arg-type]
    if result is not None:
        label = event.fields["result"]
        event.fields.update(result=result, result_name=label if isinstance(label, str) else "")
    return event
