"""Running statistics of durations. reading/native/tally.c does the adding."""

import itertools
import math
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ctf_plugin.reading.batches import Integers
from ctf_plugin.reading.library import library

Key = TypeVar("Key")


@dataclass(slots=True)
class Statistics:
    count: int
    total: int
    least: int
    most: int
    bytes: int
    spread: float  # The sum of squared distances from the mean.

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def deviation(self) -> float:
        """The sample's standard deviation, as rocprofv3 gives it."""
        return math.sqrt(self.spread / (self.count - 1)) if self.count > 1 else 0.0

    def __add__(self, other: "Statistics") -> "Statistics":
        count = self.count + other.count
        between = (self.mean - other.mean) ** 2 * self.count * other.count / count
        return Statistics(
            count,
            self.total + other.total,
            min(self.least, other.least),
            max(self.most, other.most),
            self.bytes + other.bytes,
            self.spread + other.spread + between,
        )


def merged(items: Iterable[tuple[Key, Statistics]]) -> dict[Key, Statistics]:
    """One entry for each key, the greatest total first."""
    by_key: dict[Key, Statistics] = {}
    for key, statistics in items:
        by_key[key] = by_key[key] + statistics if key in by_key else statistics
    return dict(sorted(by_key.items(), key=lambda item: -item[1].total))


class Tally:
    """Statistics by a pair of numbers, such as a process and a name."""

    def __init__(self) -> None:
        self._handle = library().ctf_tally_create()
        weakref.finalize(self, library().ctf_tally_destroy, self._handle)

    def add(self, first: Integers, second: Integers, values: Integers, sizes: Integers | int = 0) -> None:
        if len(values):
            columns = np.empty((4, len(values)), np.int64)
            columns[0], columns[1], columns[2], columns[3] = first, second, values, sizes
            library().ctf_tally_add(self._handle, columns.ctypes.data, len(values))

    def __iter__(self) -> Iterator[tuple[int, int, Statistics]]:
        for index in itertools.count():
            if not (found := library().ctf_tally_row(self._handle, index)):
                return
            row = found.contents
            statistics = Statistics(row.count, row.total, row.least, row.most, row.bytes, row.spread)
            yield row.first, row.second, statistics
