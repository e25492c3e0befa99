"""One module for each kind of input. parsing/inputs.py has their interface."""

from ctf_plugin.converting.formats import (
    csv_table,
    kineto,
    refusals,
    rocpd,
    rocprof_results,
    rocprof_text,
    rocprofv3_json,
    rpd,
    thread_trace_folder,
    thread_trace_raw,
)
from ctf_plugin.converting.parsing.inputs import InputFormat

# The first to claim a file has it. Those that go by names come first, and those that guess come last.
FORMATS: tuple[InputFormat, ...] = (
    thread_trace_folder,
    thread_trace_raw,
    refusals,
    rocpd,
    rpd,
    rocprofv3_json,
    rocprof_results,
    kineto,
    csv_table,
    rocprof_text,
)
