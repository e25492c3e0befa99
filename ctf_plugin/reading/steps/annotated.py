"""Steps from a range that the program opens again and again."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctf_plugin.reading.column_log import ColumnLog
from ctf_plugin.reading.tables import Column

_NUMBER = re.compile(r"\d+")
_NAME_OF_A_STEP = re.compile(r"step|iter|batch", re.IGNORECASE)
_PYTORCH_STEP = "ProfilerStep#N"


class RangeSeries(NamedTuple):
    name: str  # With N in place of each number.
    marks: Column  # Each begin, and the last end.

    @property
    def is_named_so(self) -> bool:
        return bool(_NAME_OF_A_STEP.search(self.name))


def family_of(name: str) -> str:
    return _NUMBER.sub("N", name)


def _fewest_repeats(name: str) -> int:
    return 1 if name == _PYTORCH_STEP else 2 if _NAME_OF_A_STEP.search(name) else 3


def likely_series(ranges: ColumnLog, process: int, names: list[str]) -> Iterator[RangeSeries]:
    """First those that are named like steps, then the outermost: the longer in all, the further out."""
    counts, totals = np.zeros(len(names), np.int64), np.zeros(len(names))
    for table in ranges.of(process):
        counts += np.bincount(table["name"], minlength=len(names))
        totals += np.bincount(table["name"], table.durations, len(names))
    families: dict[str, list[int]] = {}
    for number in np.flatnonzero(counts).tolist():
        families.setdefault(family_of(names[number]), []).append(number)

    def rank(name: str) -> tuple[bool, bool, float]:
        return name == _PYTORCH_STEP, bool(_NAME_OF_A_STEP.search(name)), totals[families[name]].sum()

    repeated = (name for name, members in families.items() if counts[members].sum() >= _fewest_repeats(name))
    for name in sorted(repeated, key=rank, reverse=True)[:3]:
        marks = _marks(ranges, process, families[name])
        if len(marks) > _fewest_repeats(name):
            yield RangeSeries(name, marks)


def _marks(ranges: ColumnLog, process: int, members: list[int]) -> Column:
    tables = (table.where(np.isin(table["name"], members)) for table in ranges.of(process))
    begins, ends = np.concatenate([(table["begin"], table["end"]) for table in tables], axis=1)
    order = np.lexsort((-ends, begins))
    begins, reached = begins[order], np.maximum.accumulate(ends[order])
    is_outermost = np.append(True, begins[1:] >= reached[:-1])
    return np.append(begins[is_outermost], reached[-1])
