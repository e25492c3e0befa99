"""Pauses and resumes the programs that write to a folder. tool_shims/core/window.c is the other end."""

import time
from pathlib import Path

from ctf_plugin.messages import UserError, say

# Programs look at the switch every 0.2 s.
_SECONDS_TO_TAKE_EFFECT = 0.3


def set_recording(directory: Path, on: bool) -> None:
    traces = sorted({marker.parent for marker in directory.rglob(".run_*")})
    if not traces:
        raise UserError(f"{directory} holds no trace that is being recorded")
    for trace in traces:
        (trace / ".switch").write_text("on\n" if on else "")
    time.sleep(_SECONDS_TO_TAKE_EFFECT)
    say(f"recording is {'on' if on else 'paused'} in {', '.join(map(str, traces))}")
