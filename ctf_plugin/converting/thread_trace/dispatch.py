"""Makes a trace of one dispatch's thread trace, wherever it is read from."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from ctf_plugin.converting.parsing.input_file import READ_ERRORS, BadFile, describe
from ctf_plugin.converting.parsing.inputs import WrittenTrace
from ctf_plugin.converting.thread_trace.events import write_thread_trace
from ctf_plugin.converting.thread_trace.model import DecodedThreadTrace
from ctf_plugin.format.thread_trace import ADVICE
from ctf_plugin.messages import say
from ctf_plugin.text import counted, shorten

NO_WAVES = (
    "no wave ran on the traced compute unit: launch more workgroups, "
    "or change att_target_cu, att_shader_engine_mask or att_simd_select"
)


def convert_dispatch(name: str, read: Callable[[DecodedThreadTrace], None], parent: Path) -> WrittenTrace:
    trace = DecodedThreadTrace(name)
    with contextlib.closing(trace.waves):
        try:
            read(trace)
        except READ_ERRORS as error:
            raise BadFile(describe(error)) from error
        if not (trace.code or trace.waves.all or trace.samples):
            raise BadFile(NO_WAVES)
        writer = write_thread_trace(trace, parent)
    _advise(trace)
    sizes = f"{counted(len(trace.code), 'instruction')}, {counted(len(trace.waves.all), 'wave')}"
    return WrittenTrace(
        writer, f"{sizes} of '{shorten(trace.kernel_name, 120)}'" if trace.kernel_name else sizes
    )


def _advise(trace: DecodedThreadTrace) -> None:
    for notice in sorted({notice for _, notice in trace.notices}):
        say(f"{trace.name}: {ADVICE[notice]}")
    if not trace.waves.all and not any(line.hits for line in trace.code):
        say(f"{trace.name}: {NO_WAVES}")
