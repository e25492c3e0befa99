"""rocprof's results.db, and its results.json, whose events carry the same columns."""

import functools
import itertools
import sqlite3
from collections import defaultdict
from collections.abc import Iterator

from ctf_plugin.converting import rows
from ctf_plugin.converting.cells import Row
from ctf_plugin.converting.formats.json_stream import walk
from ctf_plugin.converting.records import Call, Copy, Dispatch, HipOperation, Parsed, Range, Record
from ctf_plugin.converting.source import BadRecord, Source
from ctf_plugin.converting.vocabulary import api_of

TABLES = ("HIP", "HSA", "KFD", "OPS", "COPY", "KERN", "rocTX")


def _records(source: Source, place: str, values: dict[str, object]) -> Iterator[Record]:
    """One, or none if it is bad."""
    row = Row.of(values)
    if row.text("Name") == "hsa_dispatch":  # No call: rocprof adds it for an arrow to start from.
        return
    complain = functools.partial(source.fault, place)
    try:
        record = rows.dispatch(row, {}) if "KernelName" in row else _traced_record(row)
        record.check_times()
    except BadRecord as error:
        complain(error)
        return
    if isinstance(record, Dispatch):
        record.name = record.name.strip('"')
        record.counters = rows.counters(row, rows.counter_columns(values), complain)
    yield record


def _traced_record(row: Row) -> Record:
    name, index = row.text("Name"), row.integer("Index")
    common = (*rows.times(row), name, row.integer("pid", 31), row.integer("tid", 32))
    if "dev-id" in row:
        return HipOperation(*common, index, row.integer("dev-id", 31), row.integer("queue-id"))
    if name == "async-copy":
        return Copy(*common[:2], "Other", *common[3:], index)
    if "args" not in row:
        # rocprof makes a mark 1 ns long, so that viewers draw it.
        return Range(common[0], common[1] - (common[1] == common[0] + 1), *common[2:])
    call = rows.call(row, api_of(name) or "hip", name)
    if isinstance(call, Call):
        call.correlation_id, call.args = index, row.text("args") or None
    return call


def read_database(source: Source, database: sqlite3.Connection, tables: list[str]) -> Iterator[Parsed]:
    for table in filter(tables.__contains__, TABLES):
        for number, values in enumerate(database.execute(f'SELECT * FROM "{table}"'), 1):
            yield from _records(source, f"{table} row {number}", dict(values))


def read_json(source: Source) -> Iterator[Parsed]:
    dispatches: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
    with walk(source) as cursor:
        for key in cursor.keys():  # noqa: SIM118
            if key != "traceEvents":
                cursor.skip()
                continue
            for number in cursor.items():
                event = cursor.value()
                values = event.get("args") if isinstance(event, dict) else None
                if isinstance(values, dict) and "BeginNs" in values:
                    if "KernelName" in values:  # They are in the order of their index, which is left out.
                        values["Index"] = next(dispatches[str(values.get("pid"))])
                    yield from _records(source, f"event {number}", values)
