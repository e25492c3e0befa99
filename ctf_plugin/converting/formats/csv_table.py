"""The CSV files of rocprofv3, rocprof and rocprofiler-compute."""

import contextlib
import csv
import enum
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ctf_plugin.converting.parsing import rows
from ctf_plugin.converting.parsing.cells import InputRow, column_key
from ctf_plugin.converting.parsing.input_file import BadFile, BadRecord, InputFile
from ctf_plugin.converting.parsing.inputs import Candidate, Inputs, TraceFile, family_of
from ctf_plugin.converting.parsing.records import HOST, Dispatch, Parsed, Record

_LINES_ABOVE_HEADER = 30
_LINES_IN_A_CELL = 20
# rocprofv3 does not escape the quotes in a message.
_UNESCAPED_MARKER = re.compile(r'"(MARKER\w+)","(.*)",(\d+(?:,\d+){4})\s*', re.DOTALL)

csv.field_size_limit(1 << 30)  # Kernel names can pass the default.


class CsvKind(enum.Enum):
    """What a file holds, by the columns that show it. The first that fits counts."""

    STATISTICS = ("Name", "Calls")
    AGENTS = ("Node_Id", "Agent_Type")
    COUNTERS = ("Kernel_Name", "Counter_Name", "Counter_Value")
    CALLS = ("Domain", "Function")
    COPIES = ("Direction", "Correlation_Id")
    MEMORY = ("Kind", "Operation", "Agent_Id")
    KERNELS = ("Kind", "Kernel_Name")
    DISPATCHES = ("Kernel_Name", "Agent_Id")  # With a column for each counter.
    UNKNOWN = ("Start_Timestamp", "End_Timestamp")


@dataclass
class TableHeader:
    table: CsvKind
    line: int
    separator: str
    names: list[str]
    quoted: bool  # As AMD writes it, and a spreadsheet does not.


def _split(line: str, separator: str) -> list[str]:
    for strict in (True, False):
        with contextlib.suppress(csv.Error):
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=strict), [])
        if marker := _UNESCAPED_MARKER.fullmatch(line):
            return [marker[1], marker[2], *marker[3].split(",")]
    return [line]


def _find_header(lines: Iterable[str]) -> TableHeader | None:
    for number, line in enumerate(itertools.islice(lines, _LINES_ABOVE_HEADER), 1):
        for separator in ",;\t|":
            names = [name.strip() for name in _split(line, separator)]
            keys = set(map(column_key, names))
            for table in CsvKind:
                if keys.issuperset(map(column_key, table.value)):
                    return TableHeader(table, number, separator, names, line.startswith('"'))
    return None


def _rows(source: InputFile, header: TableHeader) -> Iterator[tuple[int, InputRow]]:
    keys = [column_key(name) for name in header.names]
    while not keys[-1]:
        keys.pop()
    with source.text() as file:
        for number, cells in _cells(source, itertools.islice(enumerate(file, 1), header.line, None), header):
            if cells[0].strip(" :").lower() in ("total", "totals", "grand total"):
                source.fault(f"line {number}", "it is a row of totals")
            elif cells[0].strip() != header.names[0] or [c.strip() for c in cells] != header.names:
                yield number, InputRow(dict(zip(keys, cells, strict=False)), header.separator)


def _cells(
    source: InputFile, lines: Iterable[tuple[int, str]], header: TableHeader
) -> Iterator[tuple[int, list[str]]]:
    """Each line is tried alone first, so that one cut inside its quotes cannot swallow the next."""
    width = max(index for index, name in enumerate(header.names, 1) if name)
    held: list[tuple[int, str]] = []

    def fits(cells: list[str]) -> bool:
        return len(cells) >= width and not any(cell.strip() for cell in cells[len(header.names) :])

    def give_up(count: int) -> None:
        for number, line in held[:count]:
            cells = _split(line, header.separator)
            if any(cell.strip() for cell in cells):
                source.fault(f"line {number}", f"it has {len(cells)} of the header's {width} fields")
        del held[:count]

    for number, line in lines:
        cells = _split(line, header.separator)
        if fits(cells):
            give_up(len(held))
            if any(cell.strip() for cell in cells):
                yield number, cells
            continue
        held.append((number, line))
        cells = _split("".join(text for _, text in held), header.separator)
        if fits(cells):  # A message with line breaks in it.
            yield held[0][0], cells
            held.clear()
        elif len(held) > _LINES_IN_A_CELL or held[0][1].count('"') % 2 == 0:
            give_up(1)
    give_up(len(held))


def _read_agents(source: InputFile, header: TableHeader) -> dict[int, int]:
    """From the numbers in a run's other files to a GPU's index."""
    is_gpu = {}
    for number, row in _rows(source, header):
        try:
            node = row.integer("Logical_Node_Id" if "Logical_Node_Id" in row else "Node_Id")
            is_gpu[node] = row.text("Agent_Type").upper() == "GPU"
        except BadRecord as error:
            source.fault(f"line {number}", error)
    indices = itertools.count()
    return {node: next(indices) if is_gpu[node] else HOST for node in sorted(is_gpu)}


def _read(source: InputFile, header: TableHeader) -> Iterator[Parsed]:
    _require_columns(header)
    counters = rows.counter_columns(header.names) if header.table is CsvKind.DISPATCHES else {}
    long_times = rounded_times = 0
    for number, row in _rows(source, header):
        try:
            record = _record(row, header.table, source.gpus)
            record.check_times()
        except BadRecord as error:
            source.fault(f"line {number}", error)
            continue
        if isinstance(record, Dispatch):
            columns = (
                {row.text("Counter_Name"): "Counter_Value"} if header.table is CsvKind.COUNTERS else counters
            )
            record.counters = rows.counters(row, columns, functools.partial(source.fault, f"line {number}"))
            if "Dispatch_Id" not in row:
                record.dispatch_id = number - header.line
        if record.begin >= 10**15:
            long_times += 1
            rounded_times += record.begin % 10 == record.end % 10 == 0
        yield record
    if long_times == rounded_times >= 3 and not header.quoted:  # Some GPUs do count in tens.
        source.note("every timestamp ends in 0: a spreadsheet keeps 15 digits, so durations may be 10 ns out")


def _require_columns(header: TableHeader) -> None:
    if header.table is CsvKind.UNKNOWN:
        raise BadFile(
            "it has timestamps, but not the columns of calls (Domain, Function), kernels (Kernel_Name, "
            "Agent_Id), copies (Direction, Correlation_Id) or allocations (Kind, Operation, Agent_Id)"
        )
    needed = {
        CsvKind.CALLS: ("Start_Timestamp", "End_Timestamp", "Thread_Id"),
        CsvKind.COUNTERS: ("Dispatch_Id",),
        CsvKind.DISPATCHES: (),
    }.get(header.table, ("Start_Timestamp", "End_Timestamp"))
    keys = [column_key(name) for name in header.names]
    for column in needed:
        if column_key(column) not in keys:
            raise BadFile(f"it has no {column} column")
    for column in ("Start_Timestamp", "End_Timestamp", *header.table.value):
        if keys.count(column_key(column)) > 1:
            raise BadFile(f"it has two {column} columns")


def _record(row: InputRow, table: CsvKind, gpus: dict[int, int]) -> Record:
    if table is CsvKind.CALLS:
        return rows.call(row, row.text("Domain"), row.text("Function"))
    if table is CsvKind.COPIES:
        return rows.copy(row, gpus)
    if table is CsvKind.MEMORY:
        return rows.memory_operation(row, gpus)
    return rows.dispatch(row, gpus)


def claim(candidate: Candidate, inputs: Inputs) -> bool:
    if not (header := _find_header(candidate.text.split("\n"))):
        return False
    file = candidate.file
    if header.table is CsvKind.STATISTICS:
        raise BadFile("it holds statistics, which `ctf-plugin report` computes from the trace")
    if header.table is CsvKind.AGENTS:
        inputs.agents[family_of(file.path)] = _read_agents(file, header)
        file.report_faults()
    else:
        priority = 2 if header.table is CsvKind.COUNTERS else 1
        inputs.trace_files.append(TraceFile(file, functools.partial(_read, header=header), priority))
    return True
