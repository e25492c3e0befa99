"""rocprof's results.db, and its results.json, whose events carry the same columns."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator

from ctf_plugin.converting.parsing import rows
from ctf_plugin.converting.parsing.cells import InputRow
from ctf_plugin.converting.parsing.database import open_database, table_names
from ctf_plugin.converting.parsing.input_file import BadRecord, InputFile
from ctf_plugin.converting.parsing.inputs import Candidate, Inputs, TraceFile
from ctf_plugin.converting.parsing.json_stream import walk
from ctf_plugin.converting.parsing.records import (
    CallRecord,
    CopyRecord,
    Dispatch,
    HipOperation,
    Parsed,
    RangeRecord,
    Record,
)
from ctf_plugin.converting.parsing.vocabulary import api_of

_TABLES = ("HIP", "HSA", "KFD", "OPS", "COPY", "KERN", "rocTX")


def _records(source: InputFile, place: str, values: dict[str, object]) -> Iterator[Record]:
    """One, or none if it is bad."""
    row = InputRow.of(values)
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


def _traced_record(row: InputRow) -> Record:
    name, index = row.text("Name"), row.integer("Index")
    common = (*rows.times(row), name, row.integer("pid", 31), row.integer("tid", 32))
    if "dev-id" in row:
        return HipOperation(*common, index, row.integer("dev-id", 31), row.integer("queue-id"))
    if name == "async-copy":
        return CopyRecord(*common[:2], "Other", *common[3:], index)
    if "args" not in row:
        # rocprof makes a mark 1 ns long, so that viewers draw it.
        return RangeRecord(common[0], common[1] - (common[1] == common[0] + 1), *common[2:])
    call = rows.call(row, api_of(name) or "hip", name)
    if isinstance(call, CallRecord):
        call.correlation_id, call.args = index, row.text("args") or None
    return call


def _read_database(source: InputFile) -> Iterator[Parsed]:
    with open_database(source.path) as database:
        for table in filter(table_names(database).__contains__, _TABLES):
            for number, values in enumerate(database.execute(f'SELECT * FROM "{table}"'), 1):
                yield from _records(source, f"{table} row {number}", dict(values))


def _read_json(source: InputFile) -> Iterator[Parsed]:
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


def claim(candidate: Candidate, inputs: Inputs) -> bool:
    if set(candidate.tables) & set(_TABLES):
        inputs.trace_files.append(TraceFile(candidate.file, _read_database, priority=0))
    elif '"traceEvents"' in candidate.text and '"BeginNs"' in candidate.text:
        inputs.trace_files.append(TraceFile(candidate.file, _read_json, priority=3))
    else:
        return False
    return True
