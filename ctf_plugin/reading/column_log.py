"""A few columns of a table, kept for a second look without a second decoding and in flat memory."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator

from ctf_plugin.reading.tables import Table

_BYTES_IN_MEMORY = 1 << 20


class ColumnLog:
    def __init__(self, *columns: str) -> None:
        self._columns = ("process", *columns)
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._offsets = [0]
        weakref.finalize(self, self._file.close)

    def add(self, table: Table) -> None:
        if len(table):
            self._file.seek(self._offsets[-1])
            pickle.dump({name: table[name] for name in self._columns}, self._file, protocol=5)
            self._offsets.append(self._file.tell())

    def __iter__(self) -> Iterator[Table]:
        for offset in self._offsets[:-1]:
            self._file.seek(offset)
            yield Table(pickle.load(self._file))

    def of(self, process: int) -> Iterator[Table]:
        """Its rows alone, in tables that are not empty."""
        return filter(len, (table.where(table["process"] == process) for table in self))
