"""Finds the trace folders under a directory, and says what each one is."""

import contextlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from ctf_plugin.format.schema import span_streams
from ctf_plugin.messages import UserError, say
from ctf_plugin.reading.packets import layout_of
from ctf_plugin.version import FORMAT_VERSION

ORIGINALS = ".original"  # Where a repair keeps the files that it replaced.
FRAGMENT_START = b"\x1e"  # Before each declaration in the metadata of CTF 2.

# Events of equal time are read in this order, so that a cause precedes its effect.
DOMAINS = tuple(span_streams())
FIXED_STREAMS = {"strings_association_stream": "strings_association", "metrics_stream": "metrics"}

_TRACE_NAME = "CTF_trace"
_RUN_MARKER = ".run_"
_STREAM_NAME = re.compile(r"\d+_([a-z][a-z0-9_]*?)(?:_\d+){1,2}")
_ENV_BLOCK = re.compile(r"^env \{$(.*?)^\};", re.MULTILINE | re.DOTALL)
_ENV_ENTRY = re.compile(r'(\w+) = (?:"((?:[^"\\]|\\.)*)"|(-?\d+));')


@dataclass(frozen=True, eq=False)
class Folder:
    """One CTF trace: a `metadata` file and its streams."""

    path: Path
    name: str  # Relative to the opened directory.
    env: dict[str, str | int]

    @property
    def hostname(self) -> str:
        return str(self.env.get("hostname", ""))

    @property
    def simulated(self) -> bool:
        return bool(self.env.get("simulated"))

    @property
    def repaired(self) -> bool:
        return (self.path / ORIGINALS).is_dir()

    @property
    def rewritten(self) -> bool:
        """Whether `babeltrace2 -o ctf` made it, as is done to cut out part of a trace."""
        return layout_of(self.path).is_rewritten

    @property
    def is_timeline(self) -> bool:
        """False for a thread trace or a memory trace, whose clock means something else."""
        return self.path.name.startswith(_TRACE_NAME) or any(
            domain_of(file.name) in DOMAINS for file in self.files()
        )

    @property
    def size(self) -> int:
        """Of its streams, in bytes."""
        total = 0
        for file in self.files():
            with contextlib.suppress(FileNotFoundError):  # A ring has let it go.
                total += file.stat().st_size
        return total

    def files(self) -> list[Path]:
        return stream_files(self.path)


def stream_files(folder: Path) -> list[Path]:
    """Every file that babeltrace2 takes for a stream."""
    visible = (file for file in folder.iterdir() if not file.name.startswith("."))
    return sorted(file for file in visible if file.name != "metadata" and file.is_file())


def domain_of(file_name: str) -> str | None:
    """The stream kind in a file's name, or None if the tracer gives no file such a name."""
    match = _STREAM_NAME.fullmatch(file_name)
    return match[1] if match else FIXED_STREAMS.get(file_name)


@dataclass(frozen=True)
class Unreadable:
    """A folder that could not be looked into."""

    path: Path
    reason: str

    @property
    def is_trace(self) -> bool:
        return self.path.name.startswith(_TRACE_NAME)

    def __str__(self) -> str:
        consequence = "so this trace is left out" if self.is_trace else "so any trace in it is left out"
        return f"cannot read {self.path}: {self.reason}, {consequence}"


def find_folders(directory: Path) -> list[Folder]:
    """Our traces at or below `directory`, damaged ones too. Other tracers' are passed over."""
    folders, unreadable = search_folders(directory)
    for each in unreadable:
        say(str(each))
    return folders


def search_folders(directory: Path) -> tuple[list[Folder], list[Unreadable]]:
    """As `find_folders`, for a caller that tells of the unreadable ones itself."""
    if not directory.is_dir():
        raise UserError(f"{directory} {'is not a folder' if directory.exists() else 'does not exist'}")
    top = directory.resolve()
    folders, unreadable = [], []
    seen: set[Path] = set()

    def pass_over(path: Path, error: OSError) -> None:
        # Only root may read a file system's lost+found, and nobody records there.
        if path.name != "lost+found" or path == top:
            unreadable.append(Unreadable(directory / path.relative_to(top), error.strerror or str(error)))

    for parent, children, files in os.walk(
        top, onerror=lambda error: pass_over(Path(error.filename), error), followlinks=True
    ):
        path = Path(parent)
        if path.resolve() in seen:
            children.clear()
            continue
        seen.add(path.resolve())
        # Shorter names first, so that CTF_trace_10 follows CTF_trace_9.
        children[:] = sorted((c for c in children if not c.startswith(".")), key=lambda c: (len(c), c))
        try:
            env = _read_env(path / "metadata") if "metadata" in files else {}
        except OSError as error:
            pass_over(path, error)
            continue
        if _is_ours(path, env, files):
            _refuse_newer_format(path, env)
            folders.append(Folder(path, path.name if path == top else str(path.relative_to(top)), env))
    if not folders and unreadable:
        raise UserError(f"cannot read {unreadable[0].path}: {unreadable[0].reason}", 1)
    if not folders:
        raise UserError(f"{directory} holds no ctf-plugin trace; `ctf-plugin convert` reads AMD's files")
    return folders, unreadable


def _is_ours(path: Path, env: dict[str, str | int], files: list[str]) -> bool:
    if "ctf_plugin_format" in env or FIXED_STREAMS.keys() & files:
        return True
    # What is left where the visible files were deleted, before or after some streams were made.
    remains = (name.startswith(_RUN_MARKER) or domain_of(name) in (*DOMAINS, "lifecycle") for name in files)
    return not env and path.name.startswith(_TRACE_NAME) and any(remains)


def _read_env(metadata: Path) -> dict[str, str | int]:
    # Needed before libbabeltrace2 is: it decides which folders to open, and some cannot be opened.
    if not metadata.is_file():
        return {}  # Reading a pipe of that name would never end.
    data = metadata.read_bytes()
    if data.startswith(FRAGMENT_START):
        return _ctf_2_environment(data)
    block = _ENV_BLOCK.search(data.decode(errors="replace").replace("\r\n", "\n"))
    entries = _ENV_ENTRY.findall(block[1]) if block else []
    return {key: int(number) if number else _unescaped(text) for key, text, number in entries}


def _ctf_2_environment(metadata: bytes) -> dict[str, str | int]:
    """Babeltrace 2.1 writes its copies in CTF 2, whose metadata is a row of JSON objects."""
    for fragment in metadata.split(FRAGMENT_START):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            return dict(json.loads(fragment)["environment"])
    return {}


def _unescaped(text: str) -> str:
    return re.sub(r"\\(?:([0-7]{3})|(.))", lambda escape: escape[2] or chr(int(escape[1], 8)), text)


def _refuse_newer_format(path: Path, env: dict[str, str | int]) -> None:
    version = env.get("ctf_plugin_format", FORMAT_VERSION)
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise UserError(
            f"{path} has trace format {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade ctf-plugin"
        )
