"""One input file, and what we tell the user about its faults."""

import gzip
import io
import os
import zlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from ctf_plugin.messages import say
from ctf_plugin.text import counted, listed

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
    fault_count: int = 0  # Records that were left out.
    timeless_count: int = 0  # Records with a damaged time, which may yet be kept.
    sound_count: int = 0  # The others.
    left_out: Counter[str] = field(default_factory=Counter)  # What a trace has no event for.
    _oddity_count: int = 0
    _held: list[str] = field(default_factory=list)
    _opened: list[BinaryIO] = field(default_factory=list)

    @property
    def lost_count(self) -> int:
        return self.fault_count + self.timeless_count

    @property
    def is_zipped(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    def binary(self) -> BinaryIO:
        file = cast(BinaryIO, gzip.open(self.path)) if self.is_zipped else self.path.open("rb")  # noqa: SIM115
        self._opened.append(file)
        return file

    def bytes_read(self) -> int:
        """Of the file as it is on disk."""
        return max((os.lseek(f.fileno(), 0, os.SEEK_CUR) for f in self._opened if not f.closed), default=0)

    def text(self, errors: str = "backslashreplace") -> TextIO:
        # Names come from the traced program, and need not be UTF-8.
        return io.TextIOWrapper(self.binary(), encoding="utf-8-sig", errors=errors)

    def note(self, message: str) -> None:
        say(f"{self.path}: {message}")

    def _hold(self, place: str, reason: object, outcome: str) -> None:
        if len(self._held) < _LISTED_FAULTS:
            self._held.append(f"{place}: {reason}; {outcome}")

    def fault(self, place: str, reason: object, count: int = 1) -> None:
        """Records are left out. `place` is that of the first."""
        self.fault_count += count
        self.first_fault = self.first_fault or f"{place}: {reason}"
        self._hold(_and_others(place, count), reason, "left out")

    def oddity(self, place: str, reason: object, count: int = 1, outcome: str = "kept without it") -> None:
        """Records are kept, but lack a value."""
        self._oddity_count += count
        self._hold(_and_others(place, count), reason, outcome)

    def damaged_time(self, place: str, reason: object, count: int) -> None:
        self.oddity(place, reason, count)
        self.first_fault = self.first_fault or f"{place}: {reason}"

    def report_faults(self) -> None:
        for message in self._held:
            self.note(message)
        if len(self._held) == _LISTED_FAULTS:
            records, values = counted(self.fault_count, "record"), counted(self._oddity_count, "value")
            self.note(f"in all, {records} and {values} could not be used")
        if parts := [f"{count:,} {name}" for name, count in self.left_out.most_common() if count]:
            self.note(f"a trace has no event for these, so it omits them: {listed(parts)}")


def _and_others(place: str, count: int) -> str:
    return place if count == 1 else f"{place} and {count - 1:,} more"
