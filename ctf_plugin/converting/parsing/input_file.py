"""One input file, and what we tell the user about its faults."""

import gzip
import io
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from ctf_plugin.messages import say

_LISTED_FAULTS = 10


class BadRecord(Exception):
    """One line or row cannot be used. The rest of its file can."""


class BadFile(Exception):
    """A file, or the rest of it, cannot be used."""


READ_ERRORS = (BadFile, OSError, EOFError, zlib.error)


def describe(error: Exception) -> str:
    if isinstance(error, EOFError | zlib.error):
        return "its compressed data is cut short or damaged"
    return getattr(error, "strerror", None) or str(error)


@dataclass
class InputFile:
    path: Path
    gpus: dict[int, int] = field(default_factory=dict)  # From rocprofv3's agent numbers to ours.
    first_fault: str = ""
    fault_count: int = 0
    _held: list[str] = field(default_factory=list)

    def binary(self) -> BinaryIO:
        with self.path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
        return cast(BinaryIO, gzip.open(self.path)) if zipped else self.path.open("rb")

    def text(self, errors: str = "backslashreplace") -> TextIO:
        # Names come from the traced program, and need not be UTF-8.
        return io.TextIOWrapper(self.binary(), encoding="utf-8-sig", errors=errors)

    def note(self, message: str) -> None:
        say(f"{self.path}: {message}")

    def fault(self, place: str, reason: object) -> None:
        self.fault_count += 1
        self.first_fault = self.first_fault or f"{place}: {reason}"
        if self.fault_count <= _LISTED_FAULTS:
            self._held.append(f"{place}: {reason}; left out")

    def report_faults(self) -> None:
        for message in self._held:
            self.note(message)
        if self.fault_count > _LISTED_FAULTS:
            self.note(f"{self.fault_count - _LISTED_FAULTS:,} more bad records were left out")
