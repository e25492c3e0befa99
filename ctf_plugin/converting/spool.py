"""Holds the records of all inputs on disk, and gives them back in time order, each once."""

import dataclasses
import itertools
import marshal
import operator
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ctf_plugin.converting.parsing.inputs import Family, TraceFile, family_of
from ctf_plugin.converting.parsing.records import (
    CallRecord,
    CopyRecord,
    Dispatch,
    HipOperation,
    MemoryOperation,
    Parsed,
    ProcessInfo,
    RangeRecord,
    Record,
)

_KINDS: tuple[type[Record], ...] = (
    RangeRecord,
    CallRecord,
    Dispatch,
    CopyRecord,
    HipOperation,
    MemoryOperation,
)
_FIELDS = {kind: [each.name for each in dataclasses.fields(kind)] for kind in _KINDS}
_VALUES = {kind: operator.attrgetter(*names) for kind, names in _FIELDS.items()}


@dataclass(eq=False)
class Part:
    """What one file holds of one process."""

    number: int
    family: Family
    priority: int
    info: ProcessInfo
    first: int = 2**63  # Greater than `last` if nothing in it has a time.
    last: int = -1
    thread_ids: set[int] = field(default_factory=set)
    series: set[str] = field(default_factory=set)  # Of `Record.serial`.
    counters: set[str] = field(default_factory=set)
    has_untimed: bool = False

    def include(self, record: Record, series: str) -> None:
        self.series.add(series)
        if record.thread_id:
            self.thread_ids.add(record.thread_id)
        if record.end:
            self.first = min(self.first, record.begin, record.end)
            self.last = max(self.last, record.end)
        else:
            self.has_untimed = True


def _numbers(parts: Iterable[Part]) -> str:
    return ",".join(str(part.number) for part in parts)


def _load(kind: int, data: bytes) -> Record:
    return _KINDS[kind](*marshal.loads(data))


class Spool:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.counters: dict[str, bool] = {}  # True for one that ever has a fraction.
        self.duplicates = 0
        # With no name, SQLite uses a temporary file that is gone however we end.
        self._database = sqlite3.connect("")
        self._database.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000;
            CREATE TABLE records (part, kind, series, serial, launch, start, stop, identity, data);"""
        )

    def close(self) -> None:
        self._database.close()

    def add(self, file: TraceFile, parsed: Iterable[Parsed]) -> int:
        """Return the number of records."""
        insert = "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        return self._database.executemany(insert, self._rows(file, parsed)).rowcount

    def _rows(self, file: TraceFile, parsed: Iterable[Parsed]) -> Iterator[tuple[object, ...]]:
        infos: dict[int, ProcessInfo] = {}
        parts: dict[int, Part] = {}
        for record in parsed:
            if isinstance(record, ProcessInfo):
                infos[record.pid] = record
                parts.pop(record.pid, None)  # A merged file can hold one pid from two hosts.
                continue
            if (part := parts.get(record.pid)) is None:
                info = infos.get(record.pid, ProcessInfo(record.pid))
                part = parts[record.pid] = Part(
                    len(self.parts), family_of(file.source.path), file.priority, info
                )
                self.parts.append(part)
            series, serial = record.serial()
            part.include(record, series)
            launch = None
            if isinstance(record, Dispatch):
                launch = record.correlation_id or None
                part.counters.update(record.counters)
                for name, value in record.counters.items():
                    self.counters[name] = self.counters.get(name) or isinstance(value, float)
            kind = type(record)
            yield (
                *(part.number, _KINDS.index(kind), series, serial, launch, record.begin, record.end),
                *(record.identity(), marshal.dumps(_VALUES[kind](record))),
            )

    def finish(self) -> None:
        self._database.executescript(
            """CREATE INDEX by_serial ON records (part, series, serial, start);
            CREATE INDEX by_launch ON records (part, launch) WHERE launch IS NOT NULL;"""
        )

    def clash(self, one: Part, other: Part) -> bool:
        """Whether they give one id to different things, and so come from different runs."""
        if one.series.isdisjoint(other.series):
            return False
        same_id = "SELECT 1 FROM records b WHERE b.part = ?2 AND b.series = a.series AND b.serial = a.serial"
        # Without times, only the rest of a record can show that it is the same.
        comparable, same = (
            "(b.stop = 0) = (a.stop = 0)",
            "b.start = a.start AND (a.stop OR b.data = a.data)",
        )
        query = f"""SELECT 1 FROM records a WHERE a.part = ?1 AND a.serial
            AND EXISTS ({same_id} AND {comparable}) AND NOT EXISTS ({same_id} AND {same}) LIMIT 1"""
        return self._database.execute(query, (one.number, other.number)).fetchone() is not None

    def kernel_launched_by(self, parts: Sequence[Part], correlation_id: int) -> str:
        query = f"SELECT kind, data FROM records WHERE part IN ({_numbers(parts)}) AND launch = ? LIMIT 1"
        found = self._database.execute(query, (correlation_id,)).fetchone()
        return _load(*found).name if found else ""

    def records(self, parts: Sequence[Part]) -> Iterator[Record]:
        """By begin, and the longest first, so that a call precedes those inside it."""
        if any(part.has_untimed for part in parts):
            self._lend_times(parts)
        priority = {part.number: part.priority for part in parts}
        rows = self._database.execute(
            f"""SELECT start, stop, kind, identity, part, data FROM records WHERE part IN ({_numbers(parts)})
            ORDER BY start, stop DESC, kind, identity, rowid"""
        )
        for (begin, end, kind, _), group in itertools.groupby(rows, key=lambda row: row[:4]):
            ranked = sorted(group, key=lambda row: priority[row[4]])
            record, *others = (_load(kind, row[5]) for row in ranked)
            for other in others:
                # A dispatch has a row for each counter. Those are no repeats.
                self.duplicates += not (isinstance(record, Dispatch) and _has_new_counter(other, record))
                _fill_in(record, other)
            record.begin, record.end = begin, end
            yield record

    def _lend_times(self, parts: Sequence[Part]) -> None:
        """Counters without timestamps take those of the same dispatch in another file."""
        mine = f"part IN ({_numbers(parts)}) AND series = 'Dispatch'"
        timed = f"SELECT start, stop FROM records b WHERE {mine} AND b.serial = records.serial AND b.stop"
        self._database.execute(
            f"UPDATE records SET (start, stop) = ({timed}) WHERE {mine} AND stop = 0 AND EXISTS ({timed})"
        )


def _has_new_counter(other: Record, dispatch: Dispatch) -> bool:
    return isinstance(other, Dispatch) and not other.counters.keys() <= dispatch.counters.keys()


def _fill_in(record: Record, other: Record) -> None:
    for name in _FIELDS[type(record)]:
        mine, theirs = getattr(record, name), getattr(other, name)
        if isinstance(mine, dict):
            mine.update((key, value) for key, value in theirs.items() if key not in mine)
        elif mine is None or (not mine and name not in ("result", "unfinished") and "agent" not in name):
            setattr(record, name, theirs)
