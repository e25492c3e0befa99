"""Running statistics of durations, kept in arrays so that a batch costs a few numpy calls."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ctf_plugin.reading.batches import Integers

Key = TypeVar("Key")

_INT64 = np.iinfo(np.int64)
_EMPTY_ROW = np.array([0, 0, _INT64.max, _INT64.min, 0], np.int64)


@dataclass(slots=True)
class Statistics:
    count: int
    total: int
    least: int
    most: int
    bytes: int
    squares: np.longdouble

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def deviation(self) -> float:
        """The sample's standard deviation, as rocprofv3 gives it."""
        if self.least == self.most:
            return 0.0
        spread = self.squares - np.longdouble(self.total) ** 2 / self.count
        return math.sqrt(max(float(spread), 0.0) / (self.count - 1))

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.count + other.count,
            self.total + other.total,
            min(self.least, other.least),
            max(self.most, other.most),
            self.bytes + other.bytes,
            self.squares + other.squares,
        )


def merged(items: Iterable[tuple[Key, Statistics]]) -> dict[Key, Statistics]:
    """One entry for each key, the greatest total first."""
    by_key: dict[Key, Statistics] = {}
    for key, statistics in items:
        by_key[key] = by_key[key] + statistics if key in by_key else statistics
    return dict(sorted(by_key.items(), key=lambda item: -item[1].total))


class Tally:
    """Statistics by a pair of numbers below 2**31, such as a process and a name."""

    def __init__(self) -> None:
        self._row_of: dict[int, int] = {}
        self._columns = np.empty((len(_EMPTY_ROW), 0), np.int64)
        self._squares = np.empty(0, np.longdouble)

    def add(self, first: Integers, second: Integers, values: Integers, sizes: Integers | None = None) -> None:
        if not len(values):
            return
        keys, places = np.unique(first << 32 | second, return_inverse=True)
        row_of = self._row_of
        rows = np.array([row_of.setdefault(key, len(row_of)) for key in keys.tolist()])[places]
        if len(row_of) > len(self._squares):
            self._columns = np.hstack([self._columns, np.tile(_EMPTY_ROW[:, None], len(row_of))])
            self._squares = np.append(self._squares, np.zeros(len(row_of), np.longdouble))
        count, total, least, most, total_size = self._columns
        np.add.at(count, rows, 1)
        np.add.at(total, rows, values)
        np.minimum.at(least, rows, values)
        np.maximum.at(most, rows, values)
        np.add.at(self._squares, rows, values.astype(np.longdouble) ** 2)
        if sizes is not None:
            np.add.at(total_size, rows, sizes)

    def __iter__(self) -> Iterator[tuple[int, int, Statistics]]:
        for key, row in self._row_of.items():
            count, total, least, most, size = self._columns[:, row].tolist()
            yield key >> 32, key & 0xFFFFFFFF, Statistics(count, total, least, most, size, self._squares[row])
