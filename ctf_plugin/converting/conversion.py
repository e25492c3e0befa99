"""A conversion from first to last."""

import contextlib
import functools
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from ctf_plugin.converting.discovery import find_inputs
from ctf_plugin.converting.drafts import Drafts, drafts_in
from ctf_plugin.converting.events import EventWriter
from ctf_plugin.converting.parsing.input_file import READ_ERRORS, BadFile, describe
from ctf_plugin.converting.parsing.inputs import Inputs, TraceFile
from ctf_plugin.converting.parsing.records import Parsed
from ctf_plugin.converting.processes import JoinedProcess, find_processes, share_out
from ctf_plugin.converting.spool import Spool
from ctf_plugin.messages import UserError, say
from ctf_plugin.text import counted
from ctf_plugin.writing import TraceWriter

T = TypeVar("T")
_PLURALS = {"copy": "copies"}


def convert(paths: Sequence[Path], directory: Path, *, decoder: Path | None = None) -> list[Path]:
    """Convert files and folders, and return the new trace folders in `directory`."""
    inputs = find_inputs(paths, decoder)
    with drafts_in(directory) as drafts:
        try:
            with contextlib.closing(Spool()) as spool:
                for file in inputs.trace_files:
                    _read(file, spool, inputs)
                spool.finish()
                contents = [
                    _write(processes, spool, drafts) for processes in share_out(find_processes(spool))
                ]
        except sqlite3.OperationalError as error:
            raise UserError(
                f"cannot sort the records: {error}; set TMPDIR to a folder with room", 1
            ) from error
        contents += _write_separate_traces(inputs, drafts)
        _name_skipped(inputs, paths, anything_converted=bool(contents))
    if spool.duplicates:
        say(f"{counted(spool.duplicates, 'record')} came more than once, and each was written once")
    for path, content in zip(drafts.published, contents, strict=True):
        say(f"wrote {path}: {content}")
    return drafts.published


def _progress(items: Iterator[T], label: str) -> Iterator[T]:
    yield from tqdm(items, label, unit=" records", unit_scale=True, delay=1, leave=False, disable=None)


def _read(file: TraceFile, spool: Spool, inputs: Inputs) -> None:
    source, stopped_by = file.source, ""

    def until_damage() -> Iterator[Parsed]:
        nonlocal stopped_by
        try:
            yield from file.read(source)
        except READ_ERRORS as error:
            stopped_by = describe(error)

    count = spool.add(file, _progress(until_damage(), source.path.name))
    if count <= 0:
        more = f" ({source.fault_count:,} bad records, and no good one)" if source.fault_count > 1 else ""
        inputs.skipped.append((source.path, stopped_by or source.first_fault + more or "it holds no records"))
        return
    source.report_faults()
    if stopped_by:
        source.note(f"{stopped_by}; kept the {counted(count, 'record')} before that")


def _write(processes: list[JoinedProcess], spool: Spool, drafts: Drafts) -> str:
    start = min((part.first for each in processes for part in each.parts if part.last >= 0), default=0)
    counts: Counter[str] = Counter()
    counters: set[str] = set()
    hostname = processes[0].info.hostname
    # Records come sorted, so a job of many ranks can do with short queues.
    queue = max((4 << 20) // len(processes), 128 << 10)
    with TraceWriter(
        drafts.new_parent(), source="convert", start_time=start, hostname=hostname, merger_bytes=queue
    ) as trace:
        for name in sorted(counters.union(*(part.counters for each in processes for part in each.parts))):
            trace.name_metric(name)
        for process in processes:
            info = process.info
            events = EventWriter(
                trace.process(info.pid, rank=info.rank, name=info.name),
                start_time=start,
                fractional=spool.counters,
                kernel_launched_by=functools.partial(spool.kernel_launched_by, process.parts),
                has_hip_operations=any("HipOperation" in part.series for part in process.parts),
            )
            for record in _progress(spool.records(process.parts), f"writing process {info.pid}"):
                events.write(record)
            counts += events.counts
    drafts.finish(trace)
    if untimed := counts.pop("untimed", 0):
        say(f"no timestamps for {counted(untimed, 'kernel')}: they stand at the start, with no length")
    totals = ", ".join(counted(count, noun, _PLURALS.get(noun, "")) for noun, count in counts.most_common())
    return f"{totals} from {counted(len(processes), 'process', 'processes')}"


def _write_separate_traces(inputs: Inputs, drafts: Drafts) -> Iterator[str]:
    for each in inputs.separate_traces.values():
        try:
            written = each.write(drafts.new_parent())
        except BadFile as error:
            inputs.skipped.append((each.path, str(error)))
            continue
        if written:
            drafts.finish(written.writer)
            yield written.summary


def _name_skipped(inputs: Inputs, paths: Sequence[Path], *, anything_converted: bool) -> None:
    if not anything_converted and len(inputs.skipped) == 1:
        raise UserError("cannot convert {}: {}".format(*inputs.skipped[0]))
    for path, reason in inputs.skipped:
        say(f"skipped {path}: {reason}")
    if not anything_converted:
        raise UserError(f"no calls, kernels, copies or thread traces in {' '.join(map(str, paths))}")
