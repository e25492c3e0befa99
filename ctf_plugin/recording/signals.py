"""Blocked signals, read from a descriptor with their senders."""

import ctypes
import os
import signal
import struct
from collections.abc import Iterable
from typing import NamedTuple

# The start of `struct signalfd_siginfo`, and the rest of its 128 bytes.
_RECORD = struct.Struct("=I8xI112x")
_READ_SIZE = 256 * _RECORD.size


class Arrival(NamedTuple):
    number: int
    sender: int  # 0 for the kernel, and for a process outside our pid namespace.


def open_signal_fd(numbers: Iterable[int]) -> int:
    """Whichever process reads it gets its own signals."""
    libc, mask = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(128)
    for number in numbers:
        libc.sigaddset(mask, number)
    if (fd := libc.signalfd(-1, mask, os.O_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), f"cannot watch signals: {os.strerror(ctypes.get_errno())}")
    return int(fd)


def read_arrivals(fd: int) -> list[Arrival]:
    records = os.read(fd, _READ_SIZE)
    return [Arrival(*fields) for fields in _RECORD.iter_unpack(records)]


def is_queued(number: int) -> bool:
    """Any other signal merges with one of its number that is still pending."""
    return number >= signal.SIGRTMIN
