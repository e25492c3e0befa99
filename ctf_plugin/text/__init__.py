"""How numbers, names and tables are written for a person."""

from ctf_plugin.messages import printable
from ctf_plugin.text.names import (
    as_cell,
    bare_name,
    clipped,
    distinct_labels,
    encodable,
    qualified_name,
    shorten,
)
from ctf_plugin.text.numbers import counted, duration, listed, share, size, time_unit
from ctf_plugin.text.terminal import line_width, print_lines, table

__all__ = [
    "as_cell",
    "bare_name",
    "clipped",
    "counted",
    "distinct_labels",
    "duration",
    "encodable",
    "line_width",
    "listed",
    "print_lines",
    "printable",
    "qualified_name",
    "share",
    "shorten",
    "size",
    "table",
    "time_unit",
]
