"""Folders of build products, named by a hash of their inputs."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ctf_plugin.messages import UserError, say

Input = str | Path


def cache_root() -> Path:
    if chosen := os.environ.get("CTF_PLUGIN_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ctf-plugin"


def _contents(item: Input) -> Iterator[bytes]:
    if isinstance(item, str):
        yield os.fsencode(item)
    elif item.is_dir():
        for child in sorted(item.iterdir()):
            # Debian's hsa/hsa is a link to its own folder.
            if child.name != "__pycache__" and not (child.is_symlink() and child.is_dir()):
                yield os.fsencode(child.name)
                yield from _contents(child)
    else:
        yield item.read_bytes()


def fingerprint(inputs: Iterable[Input]) -> str:
    """A hash of some texts, and of the contents of some files and folders."""
    digest = hashlib.sha256(os.uname().machine.encode())
    for item in inputs:
        for content in _contents(item):
            digest.update(len(content).to_bytes(8, "little") + content)
    return digest.hexdigest()[:16]


def cached_folder(name: str, inputs: Iterable[Input], fill: Callable[[Path], None]) -> Path:
    """Return the folder that `fill` makes from `inputs`. Of many callers, one builds and the rest wait.

    The folder is filled under another name and appears only when whole.
    """
    folder = cache_root() / f"{name}-{fingerprint(inputs)}"
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = folder.with_name(f".{folder.name}.lock").open("w")
    except OSError as error:
        raise UserError(
            f"cannot write to {folder.parent}: {error.strerror}; set CTF_PLUGIN_CACHE to another folder"
        ) from error
    with lock:
        _wait_for_other_builders(lock.fileno(), name)
        if not folder.is_dir():
            _fill_and_publish(folder, fill)
    return folder


def cached_text(name: str, inputs: Iterable[Input], make: Callable[[], str]) -> str:
    """What `make` returns for `inputs`. Where the cache cannot be written, it is made each time."""
    file = cache_root() / f"{name}-{fingerprint(inputs)}.txt"
    with contextlib.suppress(OSError):
        if text := file.read_text(encoding="utf-8"):  # A machine that crashed may have left it empty.
            return text
    text, draft = make(), file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8")
            draft.rename(file)
        finally:
            draft.unlink(missing_ok=True)
    return text


def _wait_for_other_builders(lock: int, name: str) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say(f"waiting for another process to build {name}")
        fcntl.flock(lock, fcntl.LOCK_EX)
    except OSError:
        pass  # Some cluster file systems have no locks: everyone builds, and the first rename wins.


def _fill_and_publish(folder: Path, fill: Callable[[Path], None]) -> None:
    draft = folder.with_name(f".{folder.name}.{os.urandom(4).hex()}")
    draft.mkdir()
    try:
        fill(draft)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
