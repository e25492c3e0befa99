"""The times and a few more columns of a table, kept in flat memory for a second look."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator

from ctf_plugin.reading.tables import Table

_BYTES_IN_MEMORY = 1 << 20


class ColumnLog:
    def __init__(self, *columns: str) -> None:
        self._columns = ("process", "begin", "end", *columns)
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._offsets = [0]
        self._extents: list[tuple[int, int]] = []
        weakref.finalize(self, self._file.close)

    def add(self, table: Table) -> None:
        if len(table):
            self._file.seek(self._offsets[-1])
            pickle.dump({name: table[name] for name in self._columns}, self._file, protocol=5)
            self._offsets.append(self._file.tell())
            self._extents.append((int(table["begin"].min()), int(table["end"].max())))

    def __iter__(self) -> Iterator[Table]:
        return map(self._load, self._offsets[:-1])

    def near(self, since: int, until: int) -> Iterator[Table]:
        """Tables that hold at least every row that overlaps this time."""
        extents = zip(self._offsets, self._extents, strict=False)
        return (self._load(offset) for offset, (first, last) in extents if first < until and last >= since)

    def _load(self, offset: int) -> Table:
        self._file.seek(offset)
        return Table(pickle.load(self._file))

    def of(self, process: int) -> Iterator[Table]:
        """Its rows alone, in tables that are not empty."""
        return filter(len, (table.where(table["process"] == process) for table in self))
