"""Calls that returned an error."""

import errno
from collections import Counter
from typing import Any

import numpy as np

from ctf_plugin.reading import DOMAINS
from ctf_plugin.reading.batches import Legend, Records

_HIP, _HSA, _KFD = map(DOMAINS.index, ("hip_api", "hsa_api", "kfd_api"))

# Answers rather than failures: "still running" from a query, and "found it" from an iteration.
_HIP_ERROR_NOT_READY = 600
_HSA_STATUS_INFO_BREAK = 1


class Failures:
    def __init__(self, legend: Legend) -> None:
        self._legend = legend
        self._counts: Counter[tuple[int, int, int, int]] = Counter()
        self.calls_without_result = 0

    def add(self, calls: Records) -> None:
        self.calls_without_result += len(calls) - int(np.count_nonzero(calls["value_type"]))
        calls = calls.take(np.flatnonzero(calls["value"]))
        results, domains = calls["value"], calls["domain"]
        failed = (domains != _HIP) | (results != _HIP_ERROR_NOT_READY)
        failed &= (domains != _HSA) | (results != _HSA_STATUS_INFO_BREAK)
        self._counts.update(calls[["domain", "name", "value", "result_name"]][failed].tolist())

    def result(self) -> list[dict[str, Any]]:
        names = self._legend.names
        return [
            {
                "name": names[name],
                "result": result,
                "result_name": errno.errorcode.get(-result, "") if domain == _KFD else names[label],
                "calls": count,
            }
            for (domain, name, result, label), count in self._counts.most_common()
        ]
