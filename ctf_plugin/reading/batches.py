"""The native reader's records, as numpy arrays. native/record.h says what their fields mean."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctf_plugin.reading.folders import DOMAINS
from ctf_plugin.reading.library import Kind, NativeBatch, decode, decode_json, integers, library
from ctf_plugin.reading.packets import read_packets
from ctf_plugin.reading.source import Source
from ctf_plugin.reading.spans import Process

Records = NDArray[np.void]
Integers = NDArray[np.int64]

NO_TIME = -(2**63)
REAL_VALUE = 2
_PROGRESS_DELAY = 0.5  # Seconds: a short read shows no bar.
_MOST_RANGES = 64  # A program that forgets its pops nests without end.
_ANY_MEMORY = ctypes.c_char * sys.maxsize  # ctypes would keep a new type for every length.


class Legend:
    """What the numbers in one pass's records stand for. It grows as the pass goes on."""

    def __init__(self, identify: Callable[[int, int, int], Process]) -> None:
        self.names: list[str] = []
        self.processes: list[Process] = []
        self.folder_numbers: list[int] = []  # Of each process.
        self._identify = identify
        self._paths: list[int] = []  # The parent and the name of each path in turn.

    def range_names(self, ranges: int) -> list[int]:
        """The numbers of the names in a record's `ranges`, outermost first."""
        names: list[int] = []
        for path in (ranges & 0xFFFFFFFF, ranges >> 32):
            while path and len(names) < _MOST_RANGES:
                path, name = self._paths[2 * path - 2 : 2 * path]
                names.append(name)
        return names[::-1]

    def all_range_names(self) -> set[int]:
        return set(self._paths[1::2])

    def learn(self, native: NativeBatch, records: dict[Kind, Records]) -> None:
        self.names += map(decode, native.names[len(self.names) : native.name_count])
        self._paths += native.paths[len(self._paths) : 2 * native.path_count]
        for folder, pid, rank in records[Kind.PROCESS][["id", "thread_id", "value"]].tolist():
            self.processes.append(self._identify(folder, pid, rank))
            self.folder_numbers.append(folder)
        for process, name in records[Kind.PROCESS_NAME][["process", "name"]].tolist():
            self.processes[process].name = self.names[name]


@dataclass(frozen=True)
class Batch:
    records: dict[Kind, Records]  # The reader's own memory: copy whatever must outlive this batch.
    arguments: list[dict[str, Any]]  # One for each call, on request.
    legend: Legend


@functools.cache
def record_type(kind: Kind) -> np.dtype[np.void]:
    names = library().ctf_record_fields().decode().split()
    return np.dtype(
        [(name, np.int64) for name in names[: None if kind == Kind.KERNEL else names.index("grid_x")]]
    )


def _view(batch: NativeBatch, kind: Kind) -> Records:
    address, count = batch.records[kind], batch.record_counts[kind]
    if not count:
        return np.empty(0, record_type(kind))
    return np.frombuffer(memoryview(_ANY_MEMORY.from_address(address)), record_type(kind), count)


def read_batches(
    source: Source,
    legend: Legend,
    kinds: Collection[Kind],
    domains: Collection[str] = DOMAINS,
    ranks: Collection[int] = (),
    arguments: bool = False,
    progress: bool = False,
) -> Iterator[Batch]:
    """Pair the events of `source`. Records of other `kinds`, `domains` or `ranks` are left out."""
    native = library()
    kind_bits = sum(1 << kind for kind in set(kinds))
    domain_bits = sum(1 << DOMAINS.index(domain) for domain in set(domains))
    timeline = native.ctf_timeline_create(
        source.handle, kind_bits, domain_bits, integers(list(ranks)), len(ranks), arguments
    )
    try:
        with _progress_bar(source, progress) as show_progress:
            more, batch = True, NativeBatch()
            while more:
                more = native.ctf_timeline_read(timeline, batch)
                records = {kind: _view(batch, kind) for kind in Kind}
                legend.learn(batch, records)
                show_progress()
                yield Batch(records, decode_json(batch.arguments), legend)
    finally:
        native.ctf_timeline_destroy(timeline)


@contextlib.contextmanager
def _progress_bar(source: Source, wanted: bool) -> Iterator[Callable[[], object]]:
    if not (wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from tqdm import tqdm

    total = sum(1 for file in source.files for _ in read_packets(file))
    layout = "reading {percentage:3.0f}% |{bar}| {remaining} left"
    with tqdm(total=total, bar_format=layout, delay=_PROGRESS_DELAY, leave=False) as bar:
        yield lambda: bar.update(min(source.packets_begun, total) - bar.n)
