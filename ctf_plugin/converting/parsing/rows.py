"""Records from named columns, which CSV files, databases and rocprof's text all have."""

import re
from collections.abc import Callable, Iterable, Mapping

from ctf_plugin.converting.parsing.cells import InputRow, column_key
from ctf_plugin.converting.parsing.input_file import BadRecord
from ctf_plugin.converting.parsing.records import (
    HOST,
    CallRecord,
    CopyRecord,
    Dispatch,
    MemoryOperation,
    RangeRecord,
)
from ctf_plugin.converting.parsing.vocabulary import directed_copy, host_record

# Fields of kernel_event_begin, with their column and width.
_DETAILS = {
    **{f"grid_{axis}": (f"Grid_Size_{axis.upper()}", 32) for axis in "xyz"},
    **{f"workgroup_{axis}": (f"Workgroup_Size_{axis.upper()}", 16) for axis in "xyz"},
    "lds_bytes": ("LDS_Block_Size", 32),
    "scratch_bytes": ("Scratch_Size", 32),
    "vgpr_count": ("VGPR_Count", 16),
    "sgpr_count": ("SGPR_Count", 16),
    "kernel_object": ("Kernel_Object", 64),
    "queue_index": ("Queue_Index", 64),
    "submit_time": ("DispatchNs", 63),
}

# In rocprof's tables every other column is a counter.
_NOT_COUNTERS = {column_key(column) for column, _ in _DETAILS.values()} | {
    column_key(column)
    for column in (
        *("Dispatch_Id", "Kernel_Name", "Kernel_Id", "Agent_Id", "Queue_Id", "Stream_Id", "Correlation_Id"),
        *("pid", "tid", "Accum_VGPR", "Wave_Size", "sig", "fbar", "XCC_Index", "Guid", "Kind", "Node", ""),
        *("BeginNs", "EndNs", "CompleteNs", "DurationNs", "Duration", "Unnamed", "Signal"),
    )
}


def counter_columns(columns: Iterable[str]) -> dict[str, str]:
    """Each counter's column, in a table that has one for each."""
    # Where rocprofiler-compute joins passes, it repeats their other columns with a number.
    return {name: name for name in columns if column_key(re.sub(r"[_ ]\d+$", "", name)) not in _NOT_COUNTERS}


def counters(
    row: InputRow, columns: Mapping[str, str], complain: Callable[[BadRecord], None]
) -> dict[str, int | float]:
    """A bad value costs only itself, and not its kernel."""
    values = {}
    for name, column in columns.items():
        try:
            # A counter's own column is blank where its pass missed the kernel.
            if name != column or row.text(column) not in ("", "None"):
                values[name] = row.number(column)
        except BadRecord as error:
            complain(error)
    return values


def times(row: InputRow) -> tuple[int, int]:
    for column in ("Start_Timestamp", "End_Timestamp"):
        if not row.text(column):
            raise BadRecord(f"{column} is empty")
    return row.integer("Start_Timestamp"), row.integer("End_Timestamp")


def agent(row: InputRow, column: str, gpus: Mapping[int, int]) -> int | None:
    """rocprofv3 writes 4, "Agent 4" or "GPU 0". Only the last is a GPU's index."""
    match = re.fullmatch(r"(?:(agent|gpu|cpu) *)?(\d{1,19})(?:[.,]0*)?", row.text(column).lower())
    if match is None:
        if row.text(column):
            raise BadRecord(f"{column} is {row.text(column)[:40]!r}, which is not an agent")
        return None
    number = int(match[2])
    return HOST if match[1] == "cpu" else number if match[1] == "gpu" else gpus.get(number, number)


def call(row: InputRow, domain: str, name: str) -> CallRecord | RangeRecord:
    ids = row.integer("Process_Id", 31), row.integer("Thread_Id", 32), row.integer("Correlation_Id")
    return host_record(domain, name, *times(row), *ids)


def dispatch(row: InputRow, gpus: Mapping[int, int]) -> Dispatch:
    begin, end = times(row) if "Start_Timestamp" in row or "End_Timestamp" in row else (0, 0)
    details = {name: row.integer(column, bits) for name, (column, bits) in _DETAILS.items() if column in row}
    return Dispatch(
        begin,
        end,
        row.text("Kernel_Name"),
        row.integer("Process_Id", 31),
        row.integer("Thread_Id", 32),
        row.integer("Correlation_Id"),
        row.integer("Dispatch_Id"),
        agent(row, "Agent_Id", gpus),
        row.integer("Queue_Id"),
        details,
    )


def copy(row: InputRow, gpus: Mapping[int, int]) -> CopyRecord:
    ends = agent(row, "Source_Agent_Id", gpus), agent(row, "Destination_Agent_Id", gpus)
    record = directed_copy(row.text("Direction"), *times(row), *ends)
    record.pid, record.thread_id = row.integer("Process_Id", 31), row.integer("Thread_Id", 32)
    record.correlation_id = row.integer("Correlation_Id")
    record.bytes = row.integer("Bytes") or row.integer("Size")
    return record


def memory_operation(row: InputRow, gpus: Mapping[int, int]) -> MemoryOperation:
    return MemoryOperation(
        *times(row),
        row.text("Operation").upper(),
        row.integer("Process_Id", 31),
        row.integer("Thread_Id", 32),
        row.integer("Correlation_Id"),
        agent(row, "Agent_Id", gpus),
        row.integer("Allocation_Size"),
        row.integer("Address", 64),
    )
