"""A trace folder that is being written, and the counts that its writers share."""

import ctypes
import itertools
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from ctf_plugin.core.library import TraceSettings, load
from ctf_plugin.messages import UserError

DEFAULT_NAME = "CTF_trace"


def _tsdl_value(value: str | int) -> str:
    if isinstance(value, int):
        return str(int(value))
    escaped = re.sub(r'["\\]', r"\\\g<0>", value)
    return '"' + re.sub(r"[\x00-\x1f]", lambda match: f"\\{ord(match[0]):03o}", escaped) + '"'


def _names(name_of: Callable[[int], bytes | None]) -> list[str]:
    return [os.fsdecode(name or b"") for name in itertools.takewhile(bool, map(name_of, itertools.count()))]


class Trace:
    def __init__(
        self,
        library: Path,
        directory: Path,
        env: Mapping[str, str | int],
        *,
        name: str = DEFAULT_NAME,
        shared: bool = False,
        **settings: str | int | None,
    ) -> None:
        """Make the folder. `settings` are the other members of `struct ctf_trace_settings`."""
        self.core = load(library)
        entries = "".join(f"\t{key} = {_tsdl_value(value)};\n" for key, value in env.items())
        encoded = {
            key: value.encode(errors="surrogateescape") if isinstance(value, str) else value
            for key, value in (settings | {"env": entries}).items()
        } | {"directory": os.fsencode(directory.absolute()), "name": os.fsencode(name)}
        shared_fd = ctypes.c_int(-1)
        try:
            directory.mkdir(parents=True, exist_ok=True)
            self.handle: int = self.core.ctf_trace_create(
                TraceSettings(**encoded, has_launcher=True), shared_fd if shared else None
            )
            if not self.handle:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        except OSError as error:
            reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise UserError(f"cannot write a trace in {directory}: {reason}") from error
        self.shared_fd = shared_fd.value
        self.path = directory / Path(os.fsdecode(self.core.ctf_trace_path(self.handle))).name

    def written(self) -> dict[str, int]:
        """Events by type of stream."""
        names = _names(self.core.ctf_stream_type_name)
        return {name: self.core.ctf_trace_written(self.handle, type) for type, name in enumerate(names)}

    def attached(self) -> set[str]:
        bits = self.core.ctf_trace_attached(self.handle)
        return {name for type, name in enumerate(_names(self.core.ctf_stream_type_name)) if bits >> type & 1}

    def backends(self) -> int:
        return int(self.core.ctf_trace_backends(self.handle))

    def exists(self) -> bool:
        return bool(self.core.ctf_folder_exists(self.handle))

    def lost(self) -> dict[str, int]:
        """Events by reason, where there are any."""
        reasons = enumerate(_names(self.core.ctf_loss_reason_name))
        return {
            name: count
            for reason, name in reasons
            if (count := self.core.ctf_trace_lost(self.handle, reason))
        }

    def notices(self) -> list[str]:
        return _names(lambda index: self.core.ctf_trace_notice(self.handle, index))

    def finish(self) -> None:
        """Count what dead processes had not written, and put all losses in the trace."""
        self.core.ctf_trace_settle(self.handle, 0)
        self.core.ctf_losses_publish(self.handle)

    def close(self) -> None:
        self.core.ctf_trace_free(self.handle)
        if self.shared_fd >= 0:
            os.close(self.shared_fd)
