"""Runs the program as a child that gets signals, and ends, as if it had been started directly."""

import contextlib
import ctypes
import os
import re
import resource
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from ctf_plugin.messages import UserError

_PR_SET_PDEATHSIG = 1
_IDLE_SECONDS = 0.2
# The terminal stops the whole group, and the shell must see us stop too.
_LEFT_ALONE = {signal.SIGKILL, signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_WATCHED = signal.valid_signals() - _LEFT_ALONE

signals_received: set[int] = set()  # While a program ran, whatever it made of them.


def find_program(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found).absolute()
    if os.sep in name and os.path.exists(name):
        raise UserError(f"cannot run {name}: it is not an executable file", 126)
    hint = f"; did you mean ./{name}?" if os.path.isfile(name) else ""
    raise UserError(f"cannot run {name}: no such program{hint}", 127)


class _Witness:
    """Tells a signal to our whole process group, which the program got too, from one to us alone.

    It is a bystander in the group with every signal blocked, so those that it is sent stay pending.
    """

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [shutil.which("cat", path=os.defpath) or "cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._seen: set[int] = set()

    def also_got(self, number: int) -> bool:
        time.sleep(0.005)  # Slurm signals a job's processes one by one.
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        pending = sum(int(mask, 16) for mask in re.findall(r"^ShdPnd:\s*(\w+)", status, re.M))
        seen = self._seen | {signal for signal in _WATCHED if pending >> (signal - 1) & 1}
        if pending:
            self.close()
            self._start()
        self._seen = seen - {number}
        return number in seen

    def close(self) -> None:
        with self._process:
            self._process.kill()


def _start(
    argv: list[str], environment: dict[str, str], mask: set[int], ignores_children: bool
) -> subprocess.Popen[bytes]:
    prctl = ctypes.CDLL(None).prctl

    def in_child() -> None:
        # SIGKILL cannot be forwarded, but whoever sends it to us means the program.
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        # MPI hands its ranks open descriptors.
        return subprocess.Popen(argv, env=environment, close_fds=False, preexec_fn=in_child)
    except OSError as error:
        raise UserError(f"cannot run {argv[0]}: {error.strerror}", 126) from error


def _next_signal(timeout: float) -> signal.struct_siginfo | None:
    if got := signal.sigtimedwait(_WATCHED, timeout):
        signals_received.add(got.si_signo)
    return got


def supervise(argv: list[str], environment: dict[str, str], while_waiting: Callable[[], None]) -> int:
    """Return the program's exit status, or minus the signal that ended it."""
    ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
    mask = set(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)))
    try:
        with contextlib.closing(_Witness()) as witness:
            program = _start(argv, environment, mask, ignores_children)
            while program.poll() is None:
                got = _next_signal(_IDLE_SECONDS)
                is_for_program = got and got.si_signo != signal.SIGCHLD and got.si_pid != os.getpid()
                if (
                    got
                    and is_for_program
                    and not witness.also_got(got.si_signo)
                    and got.si_pid != program.pid
                ):
                    program.send_signal(got.si_signo)
                while_waiting()
        return program.returncode
    finally:
        # What is still pending was meant for the program.
        while _next_signal(0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def become(argv: list[str], environment: dict[str, str]) -> None:
    """Replace this process with the program."""
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(argv[0], argv, environment)


def end_like(status: int) -> int:
    """Die of the signal that killed the program, if one did. Otherwise return its exit status."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The program's core file is the one that matters.
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
    signal.raise_signal(-status)
    return 128 - status
