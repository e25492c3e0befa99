"""The time from a kernel's launch to its start."""

from typing import Any

import numpy as np

from ctf_plugin.reading.batches import NO_TIME, Records

# Percentiles come from a histogram with bins 1% wide, so that memory stays flat.
_BINS_PER_E = 100
_BINS = 44 * _BINS_PER_E


class Latency:
    def __init__(self) -> None:
        self._histogram = np.zeros(_BINS, np.int64)
        self._total = self._unknown = 0
        self._least, self._most = 2**63, -(2**63)

    def add(self, kernels: Records) -> None:
        known = kernels["launch_time"] != NO_TIME
        waits = kernels["begin"][known] - kernels["launch_time"][known]
        self._unknown += len(kernels) - len(waits)
        if len(waits):
            self._total += int(waits.sum())
            self._least, self._most = min(self._least, int(waits.min())), max(self._most, int(waits.max()))
            bins = np.rint(np.log(np.maximum(waits, 1)) * _BINS_PER_E).astype(np.int64)
            self._histogram += np.bincount(bins, minlength=_BINS)

    def _percentile(self, share: float) -> int:
        running = np.cumsum(self._histogram)
        middle_of_bin = round(float(np.exp(np.searchsorted(running, share * running[-1]) / _BINS_PER_E)))
        return min(max(middle_of_bin, self._least), self._most)

    def result(self) -> dict[str, Any] | None:
        count = int(self._histogram.sum())
        if not count:
            return None
        return {
            "kernels": count,
            "kernels_without_launch": self._unknown,
            "total_ns": self._total,
            "min_ns": self._least,
            "median_ns": self._percentile(0.5),
            "p99_ns": self._percentile(0.99),
            "max_ns": self._most,
        }
