"""Which records a report counts."""

import functools
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from ctf_plugin.reading import Trace
from ctf_plugin.reading.batches import Integers, Legend, Records
from ctf_plugin.reading.library import Kind

_NEVER = 2**63 - 1


class Selection:
    def __init__(self, trace: Trace, legend: Legend, range_pattern: str | None) -> None:
        self.since = -_NEVER if trace.since is None else trace.since
        self.until = _NEVER if trace.until is None else min(trace.until, _NEVER)
        self.range_pattern = range_pattern
        self._is_everything = trace.since is None and trace.until is None and range_pattern is None
        self._legend = legend
        self._matches = functools.lru_cache(1 << 16)(self._name_matches)

    def _name_matches(self, number: int) -> bool:
        name, pattern = self._legend.names[number], self.range_pattern or ""
        return name == pattern or fnmatchcase(name, pattern)

    def has_range(self) -> bool:
        """Whether the pattern matched a range that was begun at any time."""
        return self.range_pattern is None or any(map(self._matches, self._legend.all_range_names()))

    def _in_range(self, ranges: Integers) -> NDArray[np.bool_]:
        distinct, places = np.unique(ranges, return_inverse=True)
        inside = (any(map(self._matches, self._legend.range_names(path))) for path in distinct.tolist())
        return np.fromiter(inside, bool, len(distinct))[places]

    def spans(self, records: Records) -> Records:
        """A span counts, whole, in the window where it begins. Totals of adjacent windows thus add up."""
        if self._is_everything:
            return records
        kept = (records["begin"] >= self.since) & (records["begin"] < self.until)
        if self.range_pattern is not None:
            inside = self._in_range(records["ranges"])
            are_ranges = records["kind"] == Kind.RANGE
            names = records["name"][are_ranges].tolist()
            inside[are_ranges] |= np.fromiter(map(self._matches, names), bool, len(names))
            kept &= inside
        return records.compress(kept)

    def period_lengths(self, periods: Records) -> Integers:
        """How much of each busy or idle period counts. A gap needs selected work on both sides."""
        if self._is_everything:
            return np.asarray(periods["end"] - periods["begin"])
        lengths = np.minimum(periods["end"], self.until) - np.maximum(periods["begin"], self.since)
        kept = (periods["end"] > self.since) & (periods["begin"] < self.until)
        if self.range_pattern is not None:
            kept &= self._in_range(periods["ranges"])
            kept &= (periods["kind"] == Kind.BUSY) | self._in_range(periods["value"])
        return np.where(kept, lengths, 0)
