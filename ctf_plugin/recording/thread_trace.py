"""Gives a run's raw thread trace a folder, and has it decoded afterwards."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from ctf_plugin.messages import UserError, say
from ctf_plugin.recording.collection import why_nothing_was_chosen
from ctf_plugin.recording.request import Request
from ctf_plugin.thread_trace import RAW_FOLDER, decode_recording


def _new_folder(directory: Path) -> Path:
    for number in itertools.count(1):
        folder = directory / (RAW_FOLDER if number == 1 else f"{RAW_FOLDER}_{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        except OSError as error:
            raise UserError(f"cannot make {folder}: {error.strerror}") from error
        break
    return folder


@contextlib.contextmanager
def collecting_thread_trace(request: Request, environment: dict[str, str], directory: Path) -> Iterator[None]:
    if not request.thread_trace:
        yield
        return
    folder = _new_folder(directory)
    environment["CTF_PLUGIN_THREAD_TRACE"] = str(folder.absolute())
    for name, value in dataclasses.asdict(request.thread_trace).items():
        environment[f"CTF_PLUGIN_ATT_{name.upper()}"] = str(value)
    yield
    if any(folder.glob("*.att")):
        decode_recording(directory, folder)
    elif any(folder.glob("*.json")):
        say("no thread trace: the GPU gave no data for the chosen kernels")
    else:
        say(f"no thread trace: {why_nothing_was_chosen(request.kernel_filter)}")
