"""Turns records into the values of each span type's fields, a column at a time."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctf_plugin.reading.batches import NO_TIME, REAL_VALUE, Integers, Legend, Records
from ctf_plugin.reading.folders import DOMAINS
from ctf_plugin.reading.library import Kind
from ctf_plugin.reading.spans import Barrier, Call, Copy, Counter, Kernel, Mark, Range, Span

Column = NDArray[Any]

SPAN_TYPES: dict[Kind, type[Span]] = {
    Kind.CALL: Call,
    Kind.KERNEL: Kernel,
    Kind.COPY: Copy,
    Kind.BARRIER: Barrier,
    Kind.RANGE: Range,
    Kind.MARK: Mark,
    Kind.COUNTER: Counter,
}


def looked_up(numbers: Integers, meaning: Callable[[int], object]) -> Column:
    distinct, places = np.unique(numbers, return_inverse=True)
    return np.fromiter(map(meaning, distinct.tolist()), object, len(distinct))[places]


def _or_none(values: Column, present: Column) -> Column:
    return np.where(present, values.astype(object), np.array(None))


def _counter_values(records: Records) -> Column:
    bits = records["value"]
    is_real = records["value_type"] == REAL_VALUE
    return np.where(is_real, bits.view(np.float64).astype(object), bits.view(np.uint64).astype(object))


def column(field: str, records: Records, legend: Legend) -> Column:
    match field:
        case "process":
            return looked_up(records[field], legend.processes.__getitem__)
        case "domain":
            return looked_up(records[field], DOMAINS.__getitem__)
        case "name" | "kernel_name" | "result_name":
            return looked_up(records[field], legend.names.__getitem__)
        case "ranges":
            names = legend.names
            return looked_up(records[field], lambda path: tuple(names[n] for n in legend.range_names(path)))
        case "finished":
            return records[field].astype(bool)
        case "launch_time":
            return _or_none(records[field], records[field] != NO_TIME)
        case "result":
            return _or_none(records["value"], records["value_type"])
        case "range_id":
            return _or_none(records["id"].view(np.uint64), records["value_type"])
        case "value":
            return _counter_values(records)
        case "correlation_id" | "dispatch_id" | "bytes":
            stored_as = {"dispatch_id": "id", "bytes": "value"}.get(field, field)
            return records[stored_as].view(np.uint64).copy()
        case _:
            return records[field].copy()  # A view would keep the whole batch in memory.


def columns(
    span_type: type[Span], records: Records, legend: Legend, arguments: Sequence[dict[str, Any]]
) -> dict[str, Column]:
    """A column for each field of `span_type`, in its order. `arguments` has one item per record, or none."""
    return {
        field.name: _arguments(arguments, len(records))
        if field.name == "arguments"
        else column(field.name, records, legend)
        for field in dataclasses.fields(span_type)
    }


def _arguments(arguments: Sequence[dict[str, Any]], count: int) -> Column:
    for of_one_call in arguments:
        of_one_call.pop("result", None)
    return np.fromiter(arguments, object, count) if arguments else np.full(count, None)


def table_columns(
    span_type: type[Span], records: Records, legend: Legend, arguments: Sequence[dict[str, Any]]
) -> dict[str, Column]:
    """As `columns`, but flat and numeric wherever that helps pandas."""
    fields = columns(span_type, records, legend, arguments)
    del fields["process"]
    owners, processes = records["process"], legend.processes
    table = {
        "folder": looked_up(owners, lambda number: processes[number].folder),
        "hostname": looked_up(owners, lambda number: processes[number].hostname),
        "pid": looked_up(owners, lambda number: processes[number].pid).astype(np.int64),
        "rank": looked_up(owners, lambda number: processes[number].rank).astype(np.int64),
        "type": looked_up(records["kind"], lambda kind: SPAN_TYPES[Kind(kind)].__name__),
        **fields,
        "duration": records["end"] - records["begin"],
    }
    if "launch_time" in table:
        launched = records["launch_time"]
        table["latency"] = np.where(launched != NO_TIME, records["begin"] - launched, np.nan)
    if "value" in table:
        table["value"] = table["value"].astype(np.float64)
    return table
