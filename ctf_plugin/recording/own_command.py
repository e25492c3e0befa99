"""Runs one of our own commands in a process of its own, where a crash cannot change the caller's status."""

import subprocess
import sys

_STDERR = 2


def own_command(*arguments: str) -> list[str]:
    # Without -P, a module in the user's folder could shadow ours.
    return [sys.executable, "-P", "-m", "ctf_plugin", *arguments]


def why_it_failed(*arguments: str) -> str | None:
    """Run it beside the program's streams: it reads nothing, and all that it prints goes to stderr."""
    try:
        status = subprocess.run(own_command(*arguments), stdin=subprocess.DEVNULL, stdout=_STDERR).returncode
    except OSError as error:
        return f"could not start: {error.strerror}"
    if status < 0:
        return f"died of signal {-status}"
    return f"ended with status {status}" if status else None
