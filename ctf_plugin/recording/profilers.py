"""Finds the libraries of AMD's profilers."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ctf_plugin.messages import UserError
from ctf_plugin.toolchain.headers import ROCTRACER_HEADER, SDK_HEADER, find_headers


@dataclass(frozen=True)
class Library:
    package: str
    pattern: str  # Under a prefix's library folder.
    header: str


ROCTRACER_TOOL = Library("roctracer", "roctracer/libroctracer_tool.so", ROCTRACER_HEADER)
SDK_LIBRARY = Library("rocprofiler-sdk", "librocprofiler-sdk.so*", SDK_HEADER)


def _prefixes(library: Library, program: Path | None) -> Iterator[Path]:
    if not os.environ.get("CTF_PLUGIN") and (root := find_headers(program).roots.get(library.header)):
        yield root.parent
    yield Path(os.environ.get("ROCM_PATH") or "/opt/rocm")


def find_library(library: Library, program: Path | None = None) -> Path:
    """Look beside the headers that its shim is built from, and else in the ROCm prefix."""
    prefixes = list(dict.fromkeys(_prefixes(library, program)))
    for prefix in prefixes:
        for folder in ("lib", "lib64", "lib/*-linux-gnu"):
            if found := sorted(prefix.glob(f"{folder}/{library.pattern}")):
                return found[0].parent.resolve() / found[0].name
    raise UserError(
        f"{library.package} is not installed in {' or '.join(map(str, prefixes))}: install AMD's"
        " package of that name, or set ROCM_PATH to a ROCm that has it"
    )
