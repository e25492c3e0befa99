"""`ctf-plugin check`."""

import argparse
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ctf_plugin.checking.faults import Fault, Remedy
from ctf_plugin.checking.inspection import Findings, inspect
from ctf_plugin.checking.repair import repair
from ctf_plugin.reading import Folder, find_folders
from ctf_plugin.reading.folders import ORIGINALS
from ctf_plugin.text import counted, print_lines, printable, table

_NAMES_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="a trace, or a folder of traces")
    parser.add_argument(
        "--repair",
        action="store_true",
        help=f"mend damaged files in place, keeping the originals in {ORIGINALS}",
    )


def run(args: argparse.Namespace) -> int:
    folders = find_folders(args.directory)
    total, mended = Findings(), False
    for folder in folders:
        findings = inspect(folder)
        if args.repair and findings.faults:
            for fault, outcome in repair(folder, findings.faults):
                print_lines([f"Repaired: {_describe(fault, args.directory)}; {outcome}"])
                mended = True
            findings = inspect(folder)
        total.add(findings)
    print_lines([*([""] if mended else []), *_counts(folders, total), "", *_verdict(folders, total, args)])
    # Nothing can bring back what the tracer lost, so that does not fail a repair.
    return int(bool(total.faults or (total.losses and not mended)))


def _describe(fault: Fault, directory: Path) -> str:
    return printable(f"{directory / fault.file.relative_to(directory.resolve())} {fault.problem}")


def _counts(folders: list[Folder], findings: Findings) -> Iterator[str]:
    simulated = ", with a simulated GPU" if any(folder.simulated for folder in folders) else ""
    where = "the sound files of " if findings.faults else ""
    events = counted(findings.events.total(), "event")
    yield f"{events} in {where}{counted(len(folders), 'trace folder')}{simulated}"
    begins: Counter[str] = Counter()
    for (domain, _), count in findings.unmatched_begins.items():
        begins[domain] += count
    rows = (
        [*(f"{counts[domain]:,}" for counts in (findings.events, begins, findings.unmatched_ends)), domain]
        for domain in sorted(findings.events + begins + findings.unmatched_ends)
    )
    yield from table("By domain", ["events", "unmatched begins", "unmatched ends", "domain"], rows)
    yield from table(
        "Begun and never ended, as is usual where a program was killed or is still running",
        ["count", "domain", "name"],
        ([f"{count:,}", *key] for key, count in findings.unmatched_begins.most_common(_NAMES_SHOWN)),
    )
    losses = ([f"{count:,}", reason] for reason, count in findings.losses.most_common())
    yield from table("Lost by the tracer", ["events", "reason"], losses)


def _verdict(folders: list[Folder], findings: Findings, args: argparse.Namespace) -> Iterator[str]:
    yield from (f"Damaged: {_describe(fault, args.directory)}" for fault in findings.faults)
    if any(fault.file.name == "metadata" for fault in findings.faults):
        yield "If you can, copy `metadata` again: events whose declarations are gone cannot be saved."
    if any(fault.remedy != Remedy.NONE for fault in findings.faults) and not args.repair:
        command = printable(shlex.join(["ctf-plugin", "check", "--repair", str(args.directory)]))
        yield f"Not whole. This saves what it can and keeps the originals: {command}"
    elif findings.faults:
        yield "Not whole, and beyond repair."
    elif findings.losses:
        yield f"Not whole: it can be read, but the tracer lost {counted(findings.losses.total(), 'event')}."
    elif any(folder.repaired for folder in folders):
        yield f"Readable after a repair, so events may be missing. The originals are in {ORIGINALS}."
    else:
        yield "Whole: every file can be read, and no event was lost."
