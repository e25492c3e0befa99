"""Whether a process that has written no end still runs."""

import os
import time
from pathlib import Path

from ctf_plugin.reading.account.lives import Identity, Life, State

# Linux may keep a mapped page for 35 s before a file server gets it, and the clocks of two hosts differ.
_LONGEST_SILENCE = 60 * 10**9

# Places in /proc/PID/stat, after the name.
_STATE, _THREADS, _START_TICKS = 0, 17, 19


def judge(life: Life) -> None:
    """Make it RUNNING or DIED."""
    alive = _is_alive_here(life.pid, life.identity) if life.identity else None
    life.presumed = alive is None
    life.state = State.RUNNING if (was_alive_lately(life) if alive is None else alive) else State.DIED


def was_alive_lately(life: Life) -> bool:
    return abs(time.time_ns() - (life.last_alive or 0)) < _LONGEST_SILENCE


def _is_alive_here(pid: int, identity: Identity) -> bool | None:
    """None where our /proc cannot tell."""
    try:
        if identity[:2] != _our_boot_and_namespace() or os.readlink("/proc/self") != str(os.getpid()):
            return None
        os.kill(pid, 0)  # Unlike /proc, which may be told to hide it, this knows another user's process.
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    except OSError:
        return None
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    # A main thread that has left before the others is a zombie too.
    is_zombie = status[_STATE] in (b"Z", b"X") and int(status[_THREADS]) <= 1
    return int(status[_START_TICKS]) == identity.start_ticks and not is_zombie


def _our_boot_and_namespace() -> tuple[str, int]:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.stat("/proc/self/ns/pid").st_ino
