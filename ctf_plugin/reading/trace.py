"""A directory of traces, read as one timeline of spans."""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import compress
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np

from ctf_plugin.messages import UserError
from ctf_plugin.reading.batches import Batch, Legend, Records, read_batches, record_type
from ctf_plugin.reading.columns import SPAN_TYPES, Column, columns, table_columns
from ctf_plugin.reading.folders import DOMAINS, find_folders
from ctf_plugin.reading.library import Kind
from ctf_plugin.reading.source import Source, open_source
from ctf_plugin.reading.spans import Process, Span

SpanType = TypeVar("SpanType", bound=Span)

_CALL_DOMAINS = {"hip_api", "hsa_api", "kfd_api"}
_LAUNCH_DOMAINS = {"hip_api", "hsa_api"}
_GPU_DOMAINS = {"kernel_events", "hip_activity", "hsa_activity"}

# The domains that a kind of record comes from, and those that only add to it. rocTX adds to all.
_ORIGINS: dict[Kind, tuple[set[str], set[str]]] = {
    Kind.CALL: (_CALL_DOMAINS, _CALL_DOMAINS),
    Kind.KERNEL: ({"kernel_events", "hip_activity"}, _LAUNCH_DOMAINS),
    Kind.COPY: ({"hip_activity", "hsa_activity"}, _LAUNCH_DOMAINS),
    Kind.BARRIER: ({"hip_activity"}, _LAUNCH_DOMAINS),
    Kind.RANGE: ({"roctx"}, set()),
    Kind.MARK: ({"roctx"}, set()),
    Kind.COUNTER: ({"counters"}, {"kernel_events", *_LAUNCH_DOMAINS}),
    Kind.BUSY: (_GPU_DOMAINS, _LAUNCH_DOMAINS),
    Kind.IDLE: (_GPU_DOMAINS, _LAUNCH_DOMAINS),
    Kind.STRAY_END: (set(DOMAINS), set()),
}


class Trace:
    """What `ctf_plugin.open` returns. It holds nothing open: each use reads the files anew."""

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        domains: Iterable[str] | None = None,
        ranks: Iterable[int] | None = None,
        since: int | None = None,
        until: int | None = None,
        arguments: bool = False,
    ) -> None:
        self.directory = Path(directory)
        self.domains = set(DOMAINS if domains is None else [domains] if isinstance(domains, str) else domains)
        if unknown := self.domains.difference(DOMAINS):
            raise UserError(f"there is no domain {min(unknown)!r}: choose from {', '.join(DOMAINS)}")
        self.ranks = None if ranks is None else set(ranks)
        self.since, self.until, self.arguments = since, until, arguments
        self.folders = find_folders(self.directory)
        self.timeline_folders = [folder for folder in self.folders if folder.is_timeline]
        self._processes: dict[tuple[int, int, int], Process] = {}

    @property
    def simulated(self) -> bool:
        """Whether any GPU time comes from the stand-in driver."""
        return any(folder.simulated for folder in self.timeline_folders)

    @functools.cached_property
    def start(self) -> int:
        """The time of the first event, whatever the filters."""
        with self.open_source(None) as source:
            source.raise_if_damaged()
            return source.next_time

    def processes(self) -> list[Process]:
        """Every traced process of the chosen ranks."""
        with self.open_source(None) as source:
            # Creating the pass finds the process of every stream, and its first batch reports them.
            seen = next(self.read(source, self.new_legend(), [])).legend.processes
        named = [batch.legend for batch in self.batches([])][-1].processes
        return list(dict.fromkeys([*named, *seen]))

    def losses(self) -> dict[str, int]:
        """How many events the tracer lost, by reason and whatever the filters."""
        lost: dict[str, int] = defaultdict(int)
        for batch in self.batches([Kind.LOSS]):
            for reason, count in batch.records[Kind.LOSS][["name", "value"]].tolist():
                lost[batch.legend.names[reason]] += count
        return dict(lost)

    def __iter__(self) -> Iterator[Span]:
        return self.spans()

    @overload
    def spans(self, *, progress: bool = False) -> Iterator[Span]: ...
    @overload
    def spans(self, only: type[SpanType], /, *, progress: bool = False) -> Iterator[SpanType]: ...
    @overload
    def spans(self, *types: type[Span], progress: bool = False) -> Iterator[Span]: ...
    def spans(self, *types: type[Span], progress: bool = False) -> Iterator[Span]:
        """The spans of these types, or of all, in the order in which they end."""
        for batch in self.batches(kinds := _kinds_of(types or (Span,)), progress):
            spans = np.full(sum(map(len, batch.records.values())), None)
            for kind in kinds:
                records, legend, arguments = self._in_window(batch, kind)
                if len(records):
                    values = columns(SPAN_TYPES[kind], records, legend, arguments).values()
                    made = map(SPAN_TYPES[kind], *(column.tolist() for column in values))
                    spans[records["order"]] = np.fromiter(made, object, len(records))
            yield from filter(None, spans.tolist())

    def table(self, span_type: type[Span] = Span, *, progress: bool = False) -> dict[str, Column]:
        """The spans of one type as columns for `pandas.DataFrame`, sorted by begin."""
        parts = [table_columns(span_type, np.empty(0, record_type(Kind.KERNEL)), self.new_legend(), [])]
        for batch in self.batches(kinds := _kinds_of([span_type]), progress):
            parts += (table_columns(span_type, *self._in_window(batch, kind)) for kind in kinds)
        order = np.argsort(np.concatenate([part["begin"] for part in parts]), kind="stable")
        return {name: np.concatenate([part.pop(name) for part in parts])[order] for name in list(parts[0])}

    # What follows serves the package's own commands, and may change.

    def batches(self, kinds: Collection[Kind], progress: bool = False) -> Iterator[Batch]:
        """Records of these kinds. The time window is left to the caller."""
        with self.open_source(kinds) as source:
            for batch in self.read(source, self.new_legend(), kinds, progress):
                source.raise_if_damaged()
                yield batch

    def open_source(self, kinds: Collection[Kind] | None) -> contextlib.AbstractContextManager[Source]:
        """The streams that records of these kinds need, or all streams."""
        needed = {"strings_association", "losses"}
        for kind in kinds or ():
            origins, additions = _ORIGINS.get(kind, (set(), set()))
            if origins & self.domains:
                needed |= origins & self.domains | additions | {"roctx"}
        paths = [folder.path for folder in self.timeline_folders]
        return open_source(paths, lambda domain: kinds is None or domain in needed)

    def new_legend(self) -> Legend:
        return Legend(self._identify)

    def read(
        self, source: Source, legend: Legend, kinds: Collection[Kind], progress: bool = False
    ) -> Iterator[Batch]:
        # No process has rank -2, and an empty list would mean every rank.
        ranks = () if self.ranks is None else (*self.ranks, -2)
        return read_batches(source, legend, kinds, self.domains, ranks, self.arguments, progress)

    def _identify(self, folder_number: int, pid: int, rank: int) -> Process:
        folder = self.timeline_folders[folder_number]
        process = Process(folder.name, folder.hostname, pid, rank)
        return self._processes.setdefault((folder_number, pid, rank), process)

    def _in_window(self, batch: Batch, kind: Kind) -> tuple[Records, Legend, list[dict[str, Any]]]:
        records = batch.records[kind]
        kept = np.ones(len(records), bool)
        if self.since is not None:
            kept &= np.maximum(records["begin"], records["end"]) >= self.since
        if self.until is not None:
            kept &= np.minimum(records["begin"], records["end"]) < self.until
        return records.compress(kept), batch.legend, list(compress(batch.arguments, kept))


def _kinds_of(types: Iterable[type[Span]]) -> list[Kind]:
    for wanted in types:
        if not (isinstance(wanted, type) and issubclass(wanted, Span)):
            raise TypeError(f"{wanted!r} is not a span type such as ctf_plugin.reading.Kernel")
    return [kind for kind, span_type in SPAN_TYPES.items() if issubclass(span_type, tuple(types))]
