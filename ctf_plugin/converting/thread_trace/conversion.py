"""Converts decoded folders and raw data, each dispatch into a trace of its own."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

from ctf_plugin.converting.drafts import Drafts
from ctf_plugin.converting.inputs import READ_ERRORS, Inputs, describe
from ctf_plugin.converting.source import BadFile
from ctf_plugin.converting.thread_trace import raw_files, ui_folder
from ctf_plugin.converting.thread_trace.decoding import decode
from ctf_plugin.converting.thread_trace.events import write_thread_trace
from ctf_plugin.converting.thread_trace.model import ThreadTrace
from ctf_plugin.format.thread_trace import ADVICE
from ctf_plugin.messages import say

NO_WAVES = (
    "no wave ran on the traced compute unit: launch more workgroups, "
    "or change att_target_cu, att_shader_engine_mask or att_simd_select"
)


def convert_thread_traces(inputs: Inputs, library: Path | None, drafts: Drafts) -> list[str]:
    """Return a summary of each trace. What cannot be converted joins `inputs.skipped`."""
    jobs: list[tuple[Path, str, Callable[[ThreadTrace], None]]] = [
        (folder, ui_folder.trace_name(folder), functools.partial(ui_folder.read_ui_folder, folder))
        for folder in inputs.ui_folders
    ]
    for dispatch, engines in raw_files.by_dispatch(inputs.raw_thread_traces).items():
        # rocprofv3 leaves the raw data beside what it decoded from it.
        if dispatch.folder / f"ui_output_{dispatch.suffix}" not in inputs.ui_folders:
            fill = functools.partial(decode, dispatch, engines, library)
            jobs.append((engines[min(engines)], f"thread_trace_{dispatch.suffix}", fill))
    summaries = []
    for path, name, read in jobs:
        trace = ThreadTrace(name)
        with contextlib.closing(trace.waves):
            try:
                read(trace)
                if not (trace.code or trace.waves.all or trace.samples):
                    raise BadFile(NO_WAVES)
            except READ_ERRORS as error:
                inputs.skipped.append((path, describe(error)))
                continue
            writer = write_thread_trace(trace, drafts.new_parent())
        drafts.finish(writer)
        _advise(trace)
        sizes = f"{len(trace.code):,} instructions, {len(trace.waves.all):,} waves"
        summaries.append(f"{sizes} of {trace.kernel_name[:120]!r}" if trace.kernel_name else sizes)
    return summaries


def _advise(trace: ThreadTrace) -> None:
    for notice in sorted({notice for _, notice in trace.notices}):
        say(f"{trace.name}: {ADVICE[notice]}")
    if not trace.waves.all and not any(line.hits for line in trace.code):
        say(f"{trace.name}: {NO_WAVES}")
