"""Lines and tables on a terminal."""

import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from ctf_plugin.messages import printable
from ctf_plugin.text.names import distinct_labels

_WIDTH_OF_A_FILE = 132
_NARROWEST_NAME = 40


def print_lines(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """In one write, so that the reports of several ranks do not mix. Any text and encoding will do."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    text = "".join(printable(line) + "\n" for line in lines)
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


def line_width() -> int:
    return shutil.get_terminal_size((_WIDTH_OF_A_FILE, 0)).columns


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """A blank line, the title and the rows; nothing without rows. The last column holds a name."""
    cells = [[*map(printable, row[:-1]), row[-1]] for row in rows]
    if not cells:
        return
    widths = [max(len(row[at]) for row in (headers, *cells)) for at in range(len(headers) - 1)]
    room = max(line_width() - sum(widths) - 2 * len(headers), _NARROWEST_NAME)
    labels = distinct_labels([row[-1] for row in cells], room)
    yield ""
    yield printable(title)
    for row, label in zip((headers, *cells), (headers[-1], *labels), strict=True):
        yield "  ".join(["", *map(str.rjust, row, widths), label]).rstrip()
