"""Numbers, names and tables for a terminal."""

import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from ctf_plugin.messages import printable as printable

_WIDTH_OF_A_FILE = 132
_NARROWEST_NAME = 40
_LONGEST_NAME_READ = 20_000
_NAMESPACE = re.compile(r"\(anonymous namespace\)::|\b\w+::")


def print_lines(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """In one write, so that the reports of several ranks do not mix. Any text and encoding will do."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    text = "".join(printable(line) + "\n" for line in lines)
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


def _scaled(value: float, units: Sequence[str]) -> str:
    step = 0
    while abs(value) >= 999.5 and step + 1 < len(units):
        value, step = value / 1000, step + 1
    decimals = 0 if step == 0 or abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:,.{decimals}f} {units[step]}"


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, ("ns", "us", "ms", "s"))


def size(byte_count: float) -> str:
    return _scaled(byte_count, ("B", "kB", "MB", "GB", "TB"))


def share(part: float, whole: float = 1) -> str:
    return f"{part / whole:.1%}" if whole > 0 else "-"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], most: int | None = None) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = list(items)
    if most is not None and len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def _without_parameters(name: str) -> str:
    depth = 0
    for at in range(len(name) - 1, 0, -1) if name.endswith(")") else ():
        depth += (name[at] == ")") - (name[at] == "(")
        if depth == 0:
            return name[:at]
    return name


def shorten(name: str, width: int) -> str:
    """Fit a name into `width`. Of a C++ name, what tells least goes first: parameters, then namespaces."""
    name = printable(name) or "(unnamed)"
    if len(name) > width:
        name = re.sub(r"( \[clone \.kd\]|\.kd)$", "", name).removeprefix("void ")
        name = _without_parameters(name)[:_LONGEST_NAME_READ]
    if len(name) > width:
        name = _NAMESPACE.sub("", name)
    return name if len(name) <= width else name[: width - 3] + "..."


def line_width() -> int:
    return shutil.get_terminal_size((_WIDTH_OF_A_FILE, 0)).columns


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """A blank line, the title and the rows; nothing without rows. The last column holds a name."""
    cells = [[*map(printable, row[:-1]), row[-1]] for row in rows]
    if not cells:
        return
    widths = [max(len(row[at]) for row in (headers, *cells)) for at in range(len(headers) - 1)]
    room = max(line_width() - sum(widths) - 2 * len(headers), _NARROWEST_NAME)
    labels = _distinct_labels([row[-1] for row in cells], room)
    yield ""
    yield printable(title)
    for row, label in zip((headers, *cells), (headers[-1], *labels), strict=True):
        yield "  ".join(["", *map(str.rjust, row, widths), label]).rstrip()


def _distinct_labels(names: list[str], width: int) -> list[str]:
    """Names that differ only in what was cut get a number, so that two rows never look like one."""
    labels = {name: shorten(name, width) for name in names}
    uses = Counter(labels.values())
    numbers: Counter[str] = Counter()
    for name, label in labels.items():
        if uses[label] > 1:
            numbers[label] += 1
            labels[name] = f"{shorten(name, width - 4)} #{numbers[label]}"
    return [labels[name] for name in names]
