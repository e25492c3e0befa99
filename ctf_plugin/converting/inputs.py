"""Finds the files below the inputs, and tells from its first bytes what each one is."""

import functools
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ctf_plugin.converting.formats import csv_table, database, rocprof_results, rocprof_text, rocprofv3_json
from ctf_plugin.converting.records import Parsed
from ctf_plugin.converting.source import BadFile, Source
from ctf_plugin.converting.thread_trace import raw_files, ui_folder
from ctf_plugin.messages import UserError

READ_ERRORS = (BadFile, OSError, EOFError, zlib.error)
_HEAD_CHARACTERS = 1 << 20

# What rocprofv3 puts after the prefix that a process's files share.
_ENDING = re.compile(
    r"_?(agent_info|counter_collection|results|(kernel|memory_[a-z]+|scratch_memory|[a-z]+_api|rccl)_trace)?"
    r"(\.[a-z]+)*$"
)

Family = tuple[Path, str]


def family_of(path: Path) -> Family:
    return path.resolve().parent, _ENDING.sub("", path.name.lower(), count=1)


@dataclass
class TraceFile:
    source: Source
    read: Callable[[Source], Iterator[Parsed]]
    priority: int  # Where files disagree on a record's detail, the lowest is believed.


@dataclass
class Inputs:
    trace_files: list[TraceFile] = field(default_factory=list)
    ui_folders: list[Path] = field(default_factory=list)
    raw_thread_traces: list[Path] = field(default_factory=list)
    skipped: list[tuple[Path, str]] = field(default_factory=list)
    _agents: dict[Family, dict[int, int]] = field(default_factory=dict)
    _seen: set[Path] = field(default_factory=set)

    def add(self, path: Path) -> None:
        if path.resolve() in self._seen:
            return
        self._seen.add(path.resolve())
        try:
            if path.is_dir():
                self._add_folder(path)
            elif not path.is_file():
                raise BadFile("it is not an ordinary file; save it to one first")
            elif raw_files.is_trace_data(path):
                self.raw_thread_traces.append(path)
            elif not raw_files.is_companion(path):
                self._add_file(Source(path))
        except READ_ERRORS as error:
            self.skipped.append((path, describe(error)))

    def _add_folder(self, folder: Path) -> None:
        if (folder / "metadata").is_file():
            raise BadFile("it is a CTF trace already")
        if ui_folder.is_ui_folder(folder):
            self.ui_folders.append(folder)
            return
        for name in sorted(os.listdir(folder), key=lambda name: (len(name), name)):
            if not name.startswith("."):
                self.add(folder / name)

    def _add_file(self, source: Source) -> None:
        with source.text() as file:
            head = file.read(_HEAD_CHARACTERS)
        if head.startswith(database.MAGIC):
            self.trace_files.append(TraceFile(source, database.read, 0))
        elif head.startswith((r"\xff\xfe", r"\xfe\xff")):
            raise BadFile("it is UTF-16 text; save it as UTF-8")
        elif head.startswith("PK\3\4"):
            raise BadFile("it is a workbook or a zip archive; save it as CSV, or unpack it")
        elif f'"{rocprofv3_json.ROOT_KEY}"' in head:
            self.trace_files.append(TraceFile(source, rocprofv3_json.read, 0))
        elif '"traceEvents"' in head and '"BeginNs"' in head:
            self.trace_files.append(TraceFile(source, rocprof_results.read_json, 3))
        elif header := csv_table.find_header(head.split("\n")):
            self._add_table(source, header)
        elif rocprof_text.recognises(head):
            self.trace_files.append(TraceFile(source, rocprof_text.read, 0))
        else:
            raise BadFile("it is not a trace of rocprofv3 or rocprof" if head.strip() else "it is empty")

    def _add_table(self, source: Source, header: csv_table.Header) -> None:
        if header.table is csv_table.Table.STATISTICS:
            raise BadFile("it holds statistics, which `ctf-plugin report` computes from the trace")
        if header.table is csv_table.Table.AGENTS:
            self._agents[family_of(source.path)] = csv_table.read_agents(source, header)
            source.report_faults()
        else:
            priority = 2 if header.table is csv_table.Table.COUNTERS else 1
            self.trace_files.append(
                TraceFile(source, functools.partial(csv_table.read, header=header), priority)
            )

    def share_agents(self) -> None:
        """A file takes its own run's list of agents, or else the list that all the others agree on."""
        lists = list(self._agents.values())
        agreed = lists[0] if lists and all(other == lists[0] for other in lists) else {}
        gpus_only = {node: index for node, index in agreed.items() if index >= 0}
        for file in self.trace_files:
            file.source.gpus = self._agents.get(family_of(file.source.path), gpus_only)


def describe(error: Exception) -> str:
    if isinstance(error, EOFError | zlib.error):
        return "its compressed data is cut short or damaged"
    return getattr(error, "strerror", None) or str(error)


def find_inputs(paths: Sequence[Path]) -> Inputs:
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist")
    inputs = Inputs()
    for path in paths:
        inputs.add(path)
    inputs.share_agents()
    return inputs
