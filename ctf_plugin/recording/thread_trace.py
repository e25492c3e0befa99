"""Gives a run's raw thread trace a folder, and has it decoded afterwards."""

import contextlib
import dataclasses
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ctf_plugin.messages import say
from ctf_plugin.output import new_folder
from ctf_plugin.recording.collection import why_nothing_was_chosen
from ctf_plugin.recording.program import CannotStart
from ctf_plugin.recording.request import Request

RAW_FOLDER = "thread_trace_raw"


def decode_recording(directory: Path, raw_folder: Path | None = None) -> bool:
    """Decode what a recording kept, into traces in `directory`. Failure is reported, never raised."""
    raw_folder = raw_folder or directory / RAW_FOLDER
    # In a process of its own, so that a crash in AMD's decoder cannot change the recording's exit status.
    command = [
        sys.executable,
        "-P",  # or a module in the user's folder could shadow ours
        "-m",
        "ctf_plugin",
        "convert",
        f"--directory={directory}",
        "--",
        str(raw_folder),
    ]
    try:
        status = subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode
        cause = f"decoding died of signal {-status}; " if status < 0 else ""
    except OSError as error:
        status, cause = 1, f"cannot start decoding: {error.strerror}; "
    if status:
        say(f"{cause}the raw thread trace is kept in {raw_folder}, which `ctf-plugin convert` takes")
    return status == 0


@contextlib.contextmanager
def collecting_thread_trace(request: Request, environment: dict[str, str], directory: Path) -> Iterator[None]:
    if not request.thread_trace:
        yield
        return
    folder = new_folder(directory / RAW_FOLDER)
    environment["CTF_PLUGIN_THREAD_TRACE"] = str(folder.absolute())
    for name, value in dataclasses.asdict(request.thread_trace).items():
        environment[f"CTF_PLUGIN_ATT_{name.upper()}"] = str(value)
    try:
        yield
    except CannotStart:
        folder.rmdir()
        raise
    if any(folder.glob("*.att")):
        decode_recording(directory, folder)
    elif any(folder.glob("*.json")):
        say("no thread trace: the GPU gave no data for the chosen kernels")
    else:
        say(f"no thread trace: {why_nothing_was_chosen(request.kernel_filter)}")
