"""rocprofv3's database: schema 3 of AMD's rocpd_tables.sql, filled as its generateRocpd.cpp does."""

import itertools
import json
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from ctf_plugin.converting.parsing import rows
from ctf_plugin.converting.parsing.cells import InputRow, counter_value
from ctf_plugin.converting.parsing.database import open_database, table_names
from ctf_plugin.converting.parsing.input_file import BadRecord, InputFile
from ctf_plugin.converting.parsing.inputs import Candidate, Inputs, TraceFile
from ctf_plugin.converting.parsing.records import HOST, CallRecord, Parsed, ProcessInfo, Record

_ANCHOR = "rocpd_kernel_dispatch"
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "RANK", "SLURM_PROCID")

# In every query, `x` is the record. A table's real name ends in its process's uuid, for which @ stands.
# AMD keeps the runtime's correlation id in stack_id, and the user's own in correlation_id.
_COMMON = "x.id, p.pid, t.tid, e.stack_id AS Correlation_Id"
_TIMES = 'x.start AS Start_Timestamp, x."end" AS End_Timestamp'
_JOINS = """JOIN "rocpd_info_process@" p ON p.id = x.pid
    LEFT JOIN "rocpd_info_thread@" t ON t.id = x.tid
    LEFT JOIN "rocpd_event@" e ON e.id = x.event_id"""

# A call of no length, and so every mark, is a sample.
_REGIONS = f"""SELECT {_COMMON}, {_TIMES}, x.event_id, e.extdata, c.string AS Domain, n.string AS Function
    FROM (SELECT id, pid, tid, start, "end", name_id, event_id FROM "rocpd_region@"
          UNION ALL SELECT s.id, k.pid, k.tid, timestamp, timestamp, k.name_id, event_id
          FROM "rocpd_sample@" s JOIN "rocpd_track@" k ON k.id = s.track_id) x {_JOINS}
    LEFT JOIN "rocpd_string@" c ON c.id = e.category_id
    LEFT JOIN "rocpd_string@" n ON n.id = x.name_id
    ORDER BY x.event_id"""
_ARGUMENTS = """SELECT event_id, name, value FROM "rocpd_arg@" ORDER BY event_id, position"""

_DISPATCHES = f"""SELECT {_COMMON}, {_TIMES}, x.event_id, x.dispatch_id, x.agent_id, x.queue_id,
        x.grid_size_x, x.grid_size_y, x.grid_size_z, x.workgroup_size_x, x.workgroup_size_y,
        x.workgroup_size_z, x.group_segment_size, x.private_segment_size, s.sgpr_count, s.kernel_object,
        s.arch_vgpr_count AS VGPR_Count, coalesce(nullif(s.display_name, ''), s.kernel_name) AS Kernel_Name
    FROM "rocpd_kernel_dispatch@" x {_JOINS}
    LEFT JOIN "rocpd_info_kernel_symbol@" s ON s.id = x.kernel_id
    ORDER BY x.event_id"""
_COUNTERS = """SELECT v.event_id, i.name, total(v.value) AS value
    FROM "rocpd_pmc_event@" v JOIN "rocpd_info_pmc@" i ON i.id = v.pmc_id
    GROUP BY v.event_id, i.name ORDER BY v.event_id"""

_COPIES = f"""SELECT {_COMMON}, {_TIMES}, x.size, n.string AS Direction,
        x.src_agent_id AS Source_Agent_Id, x.dst_agent_id AS Destination_Agent_Id
    FROM "rocpd_memory_copy@" x {_JOINS} LEFT JOIN "rocpd_string@" n ON n.id = x.name_id"""

_ALLOCATIONS = f"""SELECT {_COMMON}, {_TIMES}, x.agent_id, x.size AS Allocation_Size, x.address,
        CASE x.level WHEN 'SCRATCH' THEN 'SCRATCH_MEMORY_' || replace(x.type, 'RECLAIM', 'ASYNC_RECLAIM')
        ELSE 'MEMORY_ALLOCATION_' || iif(x.level = 'VIRTUAL', 'VMEM_', '')
             || replace(x.type, 'ALLOC', 'ALLOCATE') END AS Operation
    FROM "rocpd_memory_allocate@" x {_JOINS}"""


def _suffixes(tables: list[str]) -> list[str]:
    """One for each process that wrote its own set of tables."""
    return [table.removeprefix(_ANCHOR) for table in tables if table.startswith(_ANCHOR)]


class _ByEvent:
    """Rows in the order of their event id, handed out in that order. AMD's schema has no index for a join."""

    def __init__(self, cursor: sqlite3.Cursor) -> None:
        self._groups = itertools.groupby(cursor, key=lambda row: row["event_id"] or 0)
        self._current = next(self._groups, None)

    def take(self, event_id: int | None) -> list[tuple[str, Any]]:
        while self._current and self._current[0] < (event_id or 0):
            self._current = next(self._groups, None)
        found = self._current[1] if self._current and self._current[0] == event_id else ()
        return [(str(row["name"]), row["value"]) for row in found]


def _json_object(text: object) -> dict[str, Any]:
    try:
        value = json.loads(str(text))
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _process(row: sqlite3.Row) -> ProcessInfo:
    environment = _json_object(row["environment"])
    ranks = [int(rank) for name in _RANK_VARIABLES if (rank := str(environment.get(name))).isdecimal()]
    program = (str(row["command"] or "").split() or [""])[0]
    return ProcessInfo(row["pid"], str(row["hostname"] or ""), PurePosixPath(program).name, [*ranks, -1][0])


def _read_process(source: InputFile, database: sqlite3.Connection, suffix: str) -> Iterator[Parsed]:
    def query(sql: str) -> sqlite3.Cursor:
        return database.execute(sql.replace("@", suffix.replace('"', '""')))

    def region(row: InputRow) -> Record:
        message = _json_object(row.text("extdata")).get("message")
        named = arguments.take(row.integer("event_id"))
        if row.text("Function") == row.text("Domain") and message is None:  # AMD keeps no name for a sample.
            return rows.call(row, "", row.text("Domain"))
        record = rows.call(row, row.text("Domain"), row.text("Function") if message is None else str(message))
        if isinstance(record, CallRecord):
            record.args = ", ".join(f"{name}={value}" for name, value in named) or None
        return record

    def dispatch(row: InputRow) -> Record:
        record = rows.dispatch(row, gpus)
        record.counters = {
            name: counter_value(value) for name, value in counters.take(row.integer("event_id"))
        }
        return record

    processes = 'SELECT * FROM "rocpd_info_process@" p LEFT JOIN "rocpd_info_node@" n ON n.id = p.nid'
    yield from map(_process, query(processes))
    agents = query('SELECT id, type, type_index FROM "rocpd_info_agent@"')
    gpus = {agent: (index or 0) if kind == "GPU" else HOST for agent, kind, index in agents}
    arguments, counters = _ByEvent(query(_ARGUMENTS)), _ByEvent(query(_COUNTERS))
    tables: list[tuple[str, str, Callable[[InputRow], Record]]] = [
        ("region", _REGIONS, region),
        ("kernel dispatch", _DISPATCHES, dispatch),
        ("memory copy", _COPIES, lambda row: rows.copy(row, gpus)),
        ("memory allocation", _ALLOCATIONS, lambda row: rows.memory_operation(row, gpus)),
    ]
    for label, sql, parse in tables:
        for values in query(sql):
            try:
                record = parse(InputRow.of(dict(values)))
                record.check_times()
                yield record
            except BadRecord as error:
                source.fault(f"{label} {values['id']}", error)


def _read(source: InputFile) -> Iterator[Parsed]:
    with open_database(source.path) as database:
        for suffix in _suffixes(table_names(database)):
            yield from _read_process(source, database, suffix)


def claim(candidate: Candidate, inputs: Inputs) -> bool:
    if not _suffixes(candidate.tables):
        return False
    inputs.trace_files.append(TraceFile(candidate.file, _read, priority=0))
    return True
