"""The tables of the model. native/record.h lists their columns, and docs/scripting.md explains them.

Each column is one contiguous array that its table owns, in the layout that Arrow gives its type.
"""

import enum
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ctf_plugin.reading.library import library

Column = NDArray[Any]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

ABSENT = -(2**63)  # In an optional column, where Arrow would have a null.

# The tables whose rows are spans, by the kind of span that barectf_config/domains.yaml gives a stream.
SPAN_TABLES = {
    "call": "calls",
    "kernel": "kernels",
    "copy": "copies",
    "barrier": "barriers",
    "range": "ranges",
    "mark": "marks",
    "counter": "counters",
    "memory": "memory_ops",
    "collective": "collectives",
}
PERIOD_TABLES = ("busy", "gaps")
TABLES_OF_A_RUN = ("calls", "kernels", "copies", "ranges", "memory_ops")  # It lasts until the last ends.

_FEW_NUMBERS = 1 << 16


class Timing(enum.IntEnum):
    """What a span's times are worth. Only those of a sound one belong in a total."""

    SOUND = 0
    UNFINISHED = 1  # The trace has no end for it, and `end` is the last time that is known.
    REVERSED = 2  # It ends before it begins.
    OUTSIDE_RUN = 3  # As when HSA gives 0 for a time that it could not read.


class Activity(enum.IntEnum):
    """What GPU work is for. Where several run at once, the first hides the others."""

    COMPUTE = 0  # Fills too.
    COMMUNICATION = 1
    COPYING = 2


class Effect(enum.IntEnum):
    """What a call does, as far as its name tells."""

    NONE = 0
    LAUNCHES_KERNEL = enum.auto()
    LAUNCHES_GRAPH = enum.auto()
    MOVES_DATA = enum.auto()
    BEGINS_CAPTURE = enum.auto()
    ENDS_CAPTURE = enum.auto()
    WAITS = enum.auto()
    ALLOCATES = enum.auto()
    RELEASES = enum.auto()
    LOADS_CODE = enum.auto()
    INSPECTS_KERNEL = enum.auto()  # HIP loads a kernel's code when it is first asked about it.


class ColumnType(NamedTuple):
    dtype: type[np.generic]
    dictionary: str = ""  # What its numbers stand for: a key of `Legend.dictionaries`.
    is_optional: bool = False
    is_time: bool = False  # In nanoseconds since the Unix epoch.


_COLUMN_TYPES = {
    "u16": ColumnType(np.uint16),
    "u32": ColumnType(np.uint32),
    "u64": ColumnType(np.uint64),
    "i32": ColumnType(np.int32),
    "i64": ColumnType(np.int64),
    "f64": ColumnType(np.float64),
    "flag": ColumnType(np.bool_),
    "optional": ColumnType(np.int64, is_optional=True),
    "time": ColumnType(np.int64, is_time=True),
    "optional_time": ColumnType(np.int64, is_optional=True, is_time=True),
    "text": ColumnType(np.int32, "text"),
    "path": ColumnType(np.int32, "path"),
    "process": ColumnType(np.int32, "process"),
    "domain": ColumnType(np.uint8, "domain"),
    "timing": ColumnType(np.uint8, "timing"),
    "activity": ColumnType(np.uint8, "activity"),
    "effect": ColumnType(np.uint8, "effect"),
}


@functools.cache
def table_types() -> dict[str, dict[str, ColumnType]]:
    """The columns of each table that the native reader fills, in its order."""
    lines = map(str.split, library().ctf_tables_describe().decode().splitlines())
    return {
        table: {name: _COLUMN_TYPES[type] for name, type in (column.split(":") for column in columns)}
        for table, *columns in lines
    }


class Table:
    """Columns of equal length, by name."""

    def __init__(self, columns: Mapping[str, Column], chosen: Integers | None = None) -> None:
        self._all = columns
        self._chosen = chosen  # The rows of `_all`. A column is gathered only when it is asked for.
        self._gathered: dict[str, Column] = {}

    @classmethod
    def empty(cls, name: str) -> Self:
        return cls({column: np.empty(0, type.dtype) for column, type in table_types()[name].items()})

    def __len__(self) -> int:
        return len(self._all["process"] if self._chosen is None else self._chosen)

    def has(self, name: str) -> bool:
        return name in self._all

    def __getitem__(self, name: str) -> Column:
        if self._chosen is None:
            return self._all[name]
        if name not in self._gathered:
            self._gathered[name] = self._all[name].take(self._chosen)
        return self._gathered[name]

    @property
    def columns(self) -> dict[str, Column]:
        return {name: self[name] for name in self._all}

    @functools.cached_property
    def durations(self) -> Column:
        return np.asarray(self["end"] - self["begin"])

    def where(self, kept: Mask) -> "Table":
        if kept.all():
            return self
        return Table(self._all, np.flatnonzero(kept) if self._chosen is None else self._chosen[kept])

    def with_columns(self, **added: Column) -> "Table":
        return Table(self.columns | added)

    def rows(self, *names: str) -> list[tuple[Any, ...]]:
        return list(zip(*(self[name].tolist() for name in names), strict=True))

    def row(self, number: int) -> dict[str, Any]:
        return {name: self[name].item(number) for name in self._all}


def is_impossible(spans: Table) -> Mask:
    return np.asarray(spans["timing"] >= Timing.REVERSED)


def distinct_numbers(numbers: Integers) -> tuple[Integers, Integers]:
    """Those that occur, in order, and the place of each of `numbers` among them."""
    if numbers.max(initial=0) >= _FEW_NUMBERS:
        return np.unique(numbers, return_inverse=True)
    present = np.bincount(numbers) > 0  # Counting is much faster than sorting.
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[numbers]
