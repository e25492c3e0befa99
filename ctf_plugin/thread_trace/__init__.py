"""Thread traces: what the waves of a kernel did, instruction by instruction.

ui_folder and decoding each build a model.ThreadTrace, events writes it, and report reads it back.
"""

import subprocess
import sys
from pathlib import Path

from ctf_plugin.messages import say

RAW_FOLDER = "thread_trace_raw"


def decode_recording(directory: Path, raw_folder: Path | None = None) -> bool:
    """Decode what a recording kept, into traces in `directory`. Failure is reported, never raised."""
    raw_folder = raw_folder or directory / RAW_FOLDER
    # In a process of its own, so that a crash in AMD's decoder cannot change the recording's exit status.
    command = [
        sys.executable,
        "-m",
        "ctf_plugin",
        "convert",
        f"--directory={directory}",
        "--",
        str(raw_folder),
    ]
    status = subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode
    if status:
        cause = f"decoding died of signal {-status}; " if status < 0 else ""
        say(f"{cause}the raw thread trace is kept in {raw_folder}, which `ctf-plugin convert` takes")
    return status == 0
