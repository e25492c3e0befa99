"""rocprofv3's JSON, as its generateJSON.cpp writes it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from ctf_plugin.converting.parsing.cells import counter_value
from ctf_plugin.converting.parsing.input_file import BadFile, BadRecord, InputFile
from ctf_plugin.converting.parsing.inputs import Candidate, Inputs, TraceFile
from ctf_plugin.converting.parsing.json_stream import Cursor, walk
from ctf_plugin.converting.parsing.records import (
    HOST,
    CallRecord,
    Dispatch,
    MemoryOperation,
    Parsed,
    ProcessInfo,
    Record,
)
from ctf_plugin.converting.parsing.vocabulary import directed_copy, host_record

_ROOT_KEY = "rocprofiler-sdk-tool"
_TABLES = {"metadata", "agents", "counters", "strings", "kernel_symbols"}
_GPU = 2
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError)

Json = dict[str, Any]


def _integer(value: Any, bits: int = 63) -> int:
    """A number, or the number in a handle."""
    number: Any = value.get("handle", value.get("value")) if isinstance(value, dict) else value
    if int(number) != number or not 0 <= number < 1 << bits:
        raise BadRecord(f"{number} is not a whole number in range")
    return int(number)


class _Run:
    """One process's tables, to which its records refer by number."""

    def __init__(self, tables: Json) -> None:
        metadata, strings = tables["metadata"], tables["strings"]
        self.process = ProcessInfo(
            _integer(metadata["pid"], 31),
            str(metadata.get("node", {}).get("hostname") or ""),
            PurePosixPath((metadata.get("command") or [""])[0]).name,
        )
        agents = sorted(tables.get("agents", []), key=lambda agent: agent["node_id"])
        gpus = [_integer(agent["id"]) for agent in agents if agent["type"] == _GPU]
        self._agents = {_integer(agent["id"]): HOST for agent in agents} | {h: i for i, h in enumerate(gpus)}
        self._kinds = strings["buffer_records"]
        self._messages = {entry["key"]: str(entry["value"]) for entry in strings.get("marker_api", [])}
        self._counters = {_integer(entry["id"]): str(entry["name"]) for entry in tables.get("counters", [])}
        self._symbols = {symbol["kernel_id"]: symbol for symbol in tables.get("kernel_symbols", [])}

    def record(self, array: str, entry: Json) -> Record:
        if array == "counter_collection":
            record: Record = self._counted_dispatch(entry)
        elif array == "kernel_dispatch":
            record = self._dispatch(entry)
        else:
            record = self._operation(array, entry)
        record.pid, record.thread_id = self.process.pid, _integer(entry.get("thread_id", 0), 32)
        record.correlation_id = _integer(entry.get("dispatch_data", entry)["correlation_id"]["internal"])
        record.check_times()
        return record

    def _operation(self, array: str, entry: Json) -> Record:
        kind = self._kinds[_integer(entry["kind"])]
        name = str(kind["operations"][_integer(entry["operation"])])
        times = _integer(entry["start_timestamp"]), _integer(entry["end_timestamp"])
        if array == "memory_copy":
            copy = directed_copy(
                name, *times, self._agent(entry["src_agent_id"]), self._agent(entry["dst_agent_id"])
            )
            copy.bytes = _integer(entry.get("bytes", 0))
            return copy
        if array in ("memory_allocation", "scratch_memory"):
            address = entry.get("address", 0)
            return MemoryOperation(
                *times,
                name,
                agent_id=self._agent(entry["agent_id"]),
                bytes=_integer(entry.get("allocation_size", 0)),
                address=int(address, 0) if isinstance(address, str) else _integer(address, 64),
            )
        if array == "marker_api":
            name = self._messages.get(entry["correlation_id"]["internal"], name)
        record = host_record(kind["kind"], name, *times, 0, 0, 0)
        if isinstance(record, CallRecord):
            record.args = (
                ", ".join(f"{arg['name']}={arg['value']}" for arg in entry.get("args") or []) or None
            )
            result = entry.get("retval", {}).get("uint64_t_retval")
            record.result = result % 2**31 if isinstance(result, int) and _returns_status(name) else None
        return record

    def _agent(self, handle: Json) -> int | None:
        return self._agents.get(_integer(handle, 64))

    def _dispatch(self, entry: Json) -> Dispatch:
        info = entry["dispatch_info"]
        symbol = self._symbols.get(info["kernel_id"], {})
        details = {
            **{f"grid_{axis}": _integer(info["grid_size"][axis], 32) for axis in "xyz"},
            **{f"workgroup_{axis}": _integer(info["workgroup_size"][axis], 16) for axis in "xyz"},
            "lds_bytes": _integer(info["group_segment_size"], 32),
            "scratch_bytes": _integer(info["private_segment_size"], 32),
            "vgpr_count": _integer(symbol.get("arch_vgpr_count", 0), 16),
            "sgpr_count": _integer(symbol.get("sgpr_count", 0), 16),
            "kernel_object": _integer(symbol.get("kernel_object", 0), 64),
        }
        return Dispatch(
            _integer(entry["start_timestamp"]),
            _integer(entry["end_timestamp"]),
            str(symbol.get("formatted_kernel_name") or symbol.get("kernel_name", "")),
            dispatch_id=_integer(info["dispatch_id"]),
            agent_id=self._agent(info["agent_id"]),
            queue_id=_integer(info["queue_id"]),
            details=details,
        )

    def _counted_dispatch(self, entry: Json) -> Dispatch:
        dispatch = self._dispatch({"start_timestamp": 0, "end_timestamp": 0} | entry["dispatch_data"])
        totals: defaultdict[str, float] = defaultdict(float)
        for instance in entry["records"]:  # One for each copy of the hardware block.
            value = instance["value"] if "value" in instance else instance["record_counter"]["counter_value"]
            totals[self._counters[_integer(instance["counter_id"])]] += float(value)
        dispatch.counters = {name: counter_value(total) for name, total in totals.items()}
        return dispatch


def _returns_status(function: str) -> bool:
    """The result is a union, which these few fill with something other than a hipError_t."""
    others = ("__hipRegister", "__hipUnregister", "hipApiName", "hipKernelNameRef", "hipCreateChannelDesc")
    return not function.startswith((*others, "hipGetErrorName", "hipGetErrorString", "hipGetStreamDeviceId"))


def _processes(cursor: Cursor) -> Iterator[int]:
    for key in cursor.keys():  # noqa: SIM118
        if key == _ROOT_KEY:
            yield from cursor.items()
        else:
            cursor.skip()


def _runs(source: InputFile) -> Iterator[_Run]:
    """Reads ahead for the tables. They normally come first, so this stops early."""
    with walk(source) as cursor:
        for _ in _processes(cursor):
            tables: Json = {}
            keys = cursor.keys()
            for key in keys:
                if key in _TABLES:
                    tables[key] = cursor.value()
                else:
                    cursor.skip()
                if tables.keys() == _TABLES:
                    break
            try:
                run = _Run(tables)
            except (*_DAMAGE, BadRecord) as error:
                raise BadFile(f"its tables are not as rocprofv3 writes them ({error!r})") from error
            yield run
            for _key in keys:
                cursor.skip()


def _entries(cursor: Cursor) -> Iterator[tuple[str, int, Any]]:
    for section in cursor.keys():  # noqa: SIM118
        if section not in ("buffer_records", "callback_records"):
            cursor.skip()
            continue
        for array in cursor.keys():  # noqa: SIM118
            for number in cursor.items():
                yield array, number, cursor.value()


def _read(source: InputFile) -> Iterator[Parsed]:
    converted = (
        "kernel_dispatch",
        "counter_collection",
        "memory_copy",
        "memory_allocation",
        "scratch_memory",
    )
    others: Counter[str] = Counter()
    with walk(source) as cursor:
        for _, run in zip(_processes(cursor), _runs(source), strict=False):
            yield run.process
            for array, number, entry in _entries(cursor):
                if array not in converted and not array.endswith("_api"):
                    others[array] += 1
                    continue
                try:
                    yield run.record(array, entry)
                except BadRecord as error:
                    source.fault(f"{array} record {number}", error)
                except _DAMAGE as error:
                    source.fault(f"{array} record {number}", f"it is not as rocprofv3 writes it ({error!r})")
    for array, count in others.items():
        source.note(f"{count:,} {array} records were left out: the trace format has no event for them")


def claim(candidate: Candidate, inputs: Inputs) -> bool:
    if f'"{_ROOT_KEY}"' not in candidate.text:
        return False
    inputs.trace_files.append(TraceFile(candidate.file, _read, priority=0))
    return True
