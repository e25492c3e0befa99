"""What is wrong with a folder's files, as far as that shows without reading events."""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ctf_plugin.checking.scratch import opens
from ctf_plugin.reading.folders import FIXED_STREAMS, Folder, domain_of
from ctf_plugin.reading.packets import packet_problem

# A declaration ends on a line that is not indented.
_WHOLE_DECLARATIONS = re.compile(rb".*^\S[^\n]*;\r?\n", re.DOTALL | re.MULTILINE)


class Remedy(enum.Enum):
    SET_ASIDE = enum.auto()
    SALVAGE = enum.auto()
    CUT_METADATA = enum.auto()
    MAKE_EMPTY = enum.auto()
    NONE = enum.auto()  # Nothing in the folder can be read.


@dataclass(frozen=True)
class Fault:
    file: Path
    problem: str
    remedy: Remedy


def usable_metadata(folder: Folder) -> tuple[bytes | None, Fault | None]:
    """The metadata, or as much of it as libbabeltrace2 accepts."""
    file = folder.path / "metadata"
    if not file.is_file():
        return None, Fault(file, "is missing, and no stream can be read without it", Remedy.NONE)
    text = file.read_bytes()
    if opens(text):
        return text, None
    match = _WHOLE_DECLARATIONS.match(text)
    if match and b"\nevent {" in match[0] and opens(match[0]):
        return match[0], Fault(file, f"is cut or damaged after byte {match.end():,}", Remedy.CUT_METADATA)
    return None, Fault(file, "is damaged, and no stream can be read without it", Remedy.NONE)


def file_faults(folder: Folder) -> Iterator[Fault]:
    files = folder.files()
    for file in files:
        if domain_of(file.name) is None:
            yield Fault(file, "is not part of the trace", Remedy.SET_ASIDE)
        elif file.stat().st_size == 0:
            if not (folder.repaired and file.name in FIXED_STREAMS):
                yield Fault(file, "is empty", Remedy.SET_ASIDE)
        elif problem := packet_problem(file):
            yield Fault(file, problem, Remedy.SALVAGE)
    for name in sorted(FIXED_STREAMS.keys() - {file.name for file in files}):
        yield Fault(folder.path / name, "is missing", Remedy.MAKE_EMPTY)
