"""A row's values, by column name, as AMD's tools write them and as spreadsheets save them again."""

import functools
import math
import re
from collections.abc import Mapping
from decimal import Decimal

from ctf_plugin.converting.parsing.input_file import BadRecord

# Every release of every tool spells its columns anew. The first spelling is the one that we use.
_SPELLINGS = (
    "start_timestamp BeginNs Begin_Timestamp",
    "end_timestamp EndNs",
    "process_id pid",
    "thread_id tid",
    "agent_id gpu-id dev-id",
    "dispatch_id Index",
    "grid_size_x Grid_Size grd",
    "workgroup_size_x Workgroup_Size wgr",
    "lds_block_size Group_Segment_Size LDS_Per_Workgroup lds",
    "scratch_size Private_Segment_Size Scratch_Per_Workitem scr",
    "vgpr_count Arch_VGPR vgpr",
    "sgpr_count sgpr",
    "accum_vgpr_count Accum_VGPR",
    "kernel_object obj",
    "submit_time DispatchNs",
)

_GROUPED = re.compile(r"\d{1,3}([,.' \u00a0\u202f\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?")


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_ALIASES = {_squeezed(name): _squeezed(line.split()[0]) for line in _SPELLINGS for name in line.split()}


@functools.lru_cache(maxsize=8192)
def column_key(name: str) -> str:
    """The same key for all spellings of a column."""
    return _ALIASES.get(_squeezed(name), _squeezed(name))


class InputRow:
    def __init__(self, cells: Mapping[str, str], separator: str = ",") -> None:
        self._cells = cells  # By `column_key`.
        self._separator = separator

    @classmethod
    def of(cls, values: Mapping[str, object]) -> "InputRow":
        return cls({column_key(name): str(value) for name, value in values.items() if value is not None})

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self._cells

    def text(self, column: str) -> str:
        return self._cells.get(column_key(column), "").strip()

    def integer(self, column: str, bits: int = 63) -> int:
        """0 if there is no such column, or nothing in it."""
        text = self.text(column)
        if text.isdecimal() and len(text) < 30:
            value = int(text)
        elif not text:
            return 0
        elif re.fullmatch(r"0[xX][0-9a-fA-F]+", text):
            value = int(text, 16)
        else:
            exact = self._decimal(column, text, whole=True)
            if exact % 1 if exact.adjusted() < 25 else True:
                raise BadRecord(f"{column} is {text[:40]!r}, which is not a whole number in range")
            value = int(exact)
        if not 0 <= value < 1 << bits:
            raise BadRecord(f"{column} is {text[:40]!r}, which is out of range")
        return value

    def number(self, column: str) -> int | float:
        text = self.text(column)
        if text.lower().lstrip("+-") in ("nan", "inf"):  # A derived counter can divide by zero.
            return float(text)
        exact = self._decimal(column, text, whole=False)
        return int(exact) if 0 <= exact < 2**64 and not exact % 1 else float(exact)

    def _decimal(self, column: str, text: str, whole: bool) -> Decimal:
        plain = text
        if (grouped := _GROUPED.fullmatch(text)) and self._groups_digits(column, text, grouped[1], whole):
            plain = text.replace(grouped[1], "")
        plain = plain.replace(",", ".")
        if not _NUMBER.fullmatch(plain):
            raise BadRecord(f"{column} is {text[:40]!r}, which is not a number")
        exact = Decimal(plain)
        if exact and int(exact.as_tuple().exponent) > 0:
            raise BadRecord(
                f"{column} was rounded to {text}, as a spreadsheet does: convert the profiler's own file"
            )
        return exact

    def _groups_digits(self, column: str, text: str, mark: str, whole: bool) -> bool:
        """Whether the mark in a number like 1,234 groups thousands. If not, it begins the fraction."""
        if mark not in ".," or len(re.findall(r"\D", text)) > 1:
            return True
        if text.startswith("0"):
            return False
        if whole and not text.endswith("000"):
            return True
        if self._separator == ",":
            return mark == ","
        if whole:
            return True
        if mark == "." or self._separator == ";":
            return False
        raise BadRecord(f"{column} is {text}, where the comma may or may not be a decimal point")


def counter_value(value: float) -> int | float:
    """AMD keeps every counter as a double. Whole ones become integers."""
    return int(value) if math.isfinite(value) and 0 <= value < 2**64 and value == int(value) else value
