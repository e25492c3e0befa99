"""The model's tables as Arrow's, with names in place of numbers: what SQL and Parquet are given."""

from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ctf_plugin.reading.batches import Reading
from ctf_plugin.reading.legend import Legend
from ctf_plugin.reading.tables import (
    ABSENT,
    SPAN_TABLES,
    Column,
    ColumnType,
    Table,
    Timing,
    distinct_numbers,
    table_types,
)

TABLES = (*dict.fromkeys(SPAN_TABLES.values()), "busy", "gaps", "processes")

_LEFT_OUT = ("process", "order", "folder", "pid", "rank", "is_real", "integer_value", "length")
_RENAMED = {"launch_time": "launch_ns", "real_value": "value"}
_ROWS_PER_GROUP = 1 << 17


def time_columns(table: str) -> list[str]:
    return [_name(name, type) for name, type in table_types()[table].items() if type.is_time]


def schemas() -> Iterator[pa.Schema]:
    for name in TABLES:
        table = Table.empty(name)
        table = table.with_columns(is_idle=np.empty(0, bool)) if name == "gaps" else table
        yield _converted(name, table, Legend([], {}), 0).schema


def row_groups(reading: Reading, origin: int) -> Iterator[tuple[str, pa.Table]]:
    """Each of TABLES, in parts, of which there is at least one. Times count from `origin`."""
    waiting: dict[str, list[pa.RecordBatch]] = {name: [] for name in TABLES}
    for batch in reading:
        for name, parts in waiting.items():
            if len(batch[name]) or not parts:
                parts.append(_converted(name, batch[name], batch.legend, origin))
            if sum(map(len, parts)) >= _ROWS_PER_GROUP:
                yield name, pa.Table.from_batches(parts)
                parts[:] = [parts[0].slice(0, 0)]
    for name, parts in waiting.items():
        yield name, pa.Table.from_batches(parts)


def _name(name: str, type: ColumnType) -> str:
    return _RENAMED.get(name, f"{name}_ns" if type.is_time else name)


def _converted(name: str, table: Table, legend: Legend, origin: int) -> pa.RecordBatch:
    types, columns = table_types()[name], {}
    for column in sorted(
        table.columns.keys() - _LEFT_OUT, key=["name", "begin", "end", *table.columns].index
    ):
        type = types.get(column, ColumnType(table[column].dtype.type))
        columns[_name(column, type)] = _array(table[column], type, legend, origin)
        if column == "end" and table.has("begin"):
            # Null where the times cannot be trusted, so that every sum is right.
            unsound = table["timing"] != Timing.SOUND if table.has("timing") else None
            columns["duration_ns"] = pa.array(table.durations, mask=unsound)
    for field, kind in (("pid", pa.int64()), ("rank", pa.int64()), ("hostname", pa.string())):
        columns[field] = _looked_up(table["process"], _of_process(legend, field), kind)
    return pa.RecordBatch.from_pydict(columns)


def _of_process(legend: Legend, field: str) -> Callable[[int], Any]:
    return lambda number: getattr(legend.processes[number], field)


def _array(values: Column, type: ColumnType, legend: Legend, origin: int) -> pa.Array:
    if type.dictionary:
        kind = pa.list_(pa.string()) if type.dictionary == "path" else pa.string()
        return _looked_up(values, legend.meaning(type.dictionary), kind)
    absent = values == ABSENT if type.is_optional else None
    if values.dtype.kind in "iu" and values.dtype != np.uint64:
        values = values.astype(np.int64, copy=False)  # So that a product of a grid's sides does not overflow.
    return pa.array(values - origin if type.is_time else values, mask=absent)


def _looked_up(numbers: Column, meaning: Callable[[int], Any], kind: pa.DataType) -> pa.Array:
    distinct, places = distinct_numbers(numbers)
    places = places.astype(np.int32, copy=False)
    meanings = pa.array(list(map(meaning, distinct.tolist())), kind)
    # A kernel's name can be kilobytes long, so it is not repeated.
    return pa.DictionaryArray.from_arrays(places, meanings) if kind == pa.string() else meanings.take(places)


def parquet_writer(file: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    """Times and ids grow, so their differences are stored."""
    numbers = [field.name for field in schema if pa.types.is_integer(field.type)]
    return pq.ParquetWriter(
        file,
        schema,
        compression="zstd",
        use_dictionary=[_leaf(field) for field in schema if field.name not in numbers],
        column_encoding=dict.fromkeys(numbers, "DELTA_BINARY_PACKED"),
        store_schema=False,  # Other readers would make a category of every name.
    )


def _leaf(field: pa.Field) -> str:
    return f"{field.name}.list.element" if pa.types.is_list(field.type) else field.name
