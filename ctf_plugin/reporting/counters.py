"""Counter totals per kernel, and the ratios that follow from them."""

import math
import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ctf_plugin.reading.batches import REAL_VALUE, Legend, Records
from ctf_plugin.reporting.tally import Tally

_LOW_HALF = 0xFFFFFFFF


class CounterTotals:
    def __init__(self, legend: Legend) -> None:
        self._legend = legend
        self._integers = Tally()
        self._real_totals: dict[int, float] = defaultdict(float)
        self._real_counts: Counter[int] = Counter()

    def add(self, counters: Records) -> None:
        if not len(counters):
            return
        is_real = counters["value_type"] == REAL_VALUE
        kernels, names, bits = (counters[field] for field in ("kernel_name", "name", "value"))
        # The halves of a value are added apart, since sums of 64-bit counters can overflow.
        whole = bits[~is_real]
        self._integers.add(kernels[~is_real], names[~is_real], whole & _LOW_HALF, whole >> 32 & _LOW_HALF)

        keys, places = np.unique((kernels << 32 | names)[is_real], return_inverse=True)
        totals = np.bincount(places, bits[is_real].view(np.float64))
        for key, total, count in zip(
            keys.tolist(), totals.tolist(), np.bincount(places).tolist(), strict=True
        ):
            self._real_totals[key] += total
            self._real_counts[key] += count

    def result(self) -> list[dict[str, Any]]:
        sums: list[tuple[int, int, int, float]] = [
            (kernel, name, halves.count, (halves.bytes << 32) + halves.total)
            for kernel, name, halves in self._integers
        ]
        sums += (
            (key >> 32, key & _LOW_HALF, n, self._real_totals[key]) for key, n in self._real_counts.items()
        )
        kernels: dict[str, dict[str, tuple[int, float]]] = defaultdict(dict)
        for kernel, name, count, total in sums:
            counters, counter = kernels[self._legend.names[kernel]], self._legend.names[name]
            earlier_count, earlier_total = counters.get(counter, (0, 0))
            counters[counter] = (earlier_count + count, earlier_total + total)
        return [_describe(kernel, counters) for kernel, counters in kernels.items()]


def _describe(kernel: str, counters: dict[str, tuple[int, float]]) -> dict[str, Any]:
    # Ratios use means, because two passes may have counted different numbers of dispatches.
    means = {name: total / count for name, (count, total) in counters.items() if math.isfinite(total)}
    hits, misses = _over_channels(means, "TCC_HIT"), _over_channels(means, "TCC_MISS")
    reads, short_reads = (_over_channels(means, f"TCC_EA0?_RDREQ{size}") for size in ("", "_32B"))
    return {
        "kernel": kernel,
        "l2_hit_rate": None if hits is None or misses is None else _share(hits, hits + misses),
        "read_32b_share": None if reads is None or short_reads is None else _share(short_reads, reads),
        "values": [
            {"name": name, "count": count, "total": total if name in means else None, "mean": means.get(name)}
            for name, (count, total) in sorted(counters.items())
        ],
    }


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _over_channels(means: dict[str, float], pattern: str) -> float | None:
    """A cache counter over all its channels, from the first of AMD's three spellings that is there."""
    for suffix in ("_sum", "", r"\[\d+\]"):
        if found := [mean for name, mean in means.items() if re.fullmatch(pattern + suffix, name)]:
            return sum(found)
    return None
