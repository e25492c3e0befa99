"""Sorts the model's tables by the row of the picture that each span belongs in."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctf_plugin.exporting.names import queue_name
from ctf_plugin.reading import DOMAINS, Process
from ctf_plugin.reading.batches import Batch
from ctf_plugin.reading.tables import Column, Integers, Table

ANY_THREAD = -1
WORK_TABLES = ("kernels", "copies")

_GPU_TABLES = (*WORK_TABLES, "barriers")
_HOST_TABLES = ("calls", "ranges", "marks")


class Place(NamedTuple):
    """What has a row of its own."""

    process: Process
    on_gpu: bool
    thread_id: int
    name: str  # A queue's, or else a domain.


def placed_spans(batch: Batch) -> Iterator[tuple[Place, str, Table]]:
    """The spans of one place at a time, with the name of their table."""
    processes = batch.legend.processes
    for kind in _HOST_TABLES:
        spans = batch[kind]
        threads = spans["thread_id"].astype(np.int64)
        if kind == "ranges":
            threads[spans["is_started"]] = ANY_THREAD
        for (process, domain, thread), rows in grouped(spans["process"], spans["domain"], threads):
            yield Place(processes[process], False, thread, DOMAINS[domain]), kind, Table(spans.columns, rows)
    for kind in _GPU_TABLES:
        spans = batch[kind]
        keys = (spans[name] for name in ("process", "domain", "agent_id", "queue_id", "stream_id"))
        for (process, domain, agent, queue, stream, internal), rows in grouped(*keys, spans["internal"]):
            name = queue_name(DOMAINS[domain], agent, queue, stream)
            if internal and kind == "kernels":
                name = f"GPU {agent} runtime's own"  # They carry out copies that the queue's row shows.
            yield Place(processes[process], True, 0, name), kind, Table(spans.columns, rows)


def grouped(*columns: Column) -> Iterator[tuple[list[int], Integers]]:
    """Each combination of values that occurs, with the numbers of its rows in order."""
    order = np.lexsort(columns)
    changes = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    for rows in np.split(order, np.flatnonzero(changes) + 1) if len(order) else ():
        yield [column.item(rows[0]) for column in columns], rows
