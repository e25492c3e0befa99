"""Builds the core library, which needs no ROCm."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ctf_plugin.messages import say
from ctf_plugin.sources import BARECTF_CONFIG, PACKAGE, TOOL_SHIMS
from ctf_plugin.toolchain.cache import Input, cached_folder
from ctf_plugin.toolchain.compiler import compile_command, run_compiler
from ctf_plugin.version import FORMAT_VERSION, __version__

CORE_LIBRARY = "libctf_core.so"


def core_inputs() -> list[Input]:
    return [
        f"{__version__} {FORMAT_VERSION}",
        *compile_command(),
        str(os.confstr("CS_GNU_LIBC_VERSION")),  # A home folder may be shared by unlike machines.
        BARECTF_CONFIG,
        PACKAGE / "generator",
        PACKAGE / "format" / "model.py",
        PACKAGE / "format" / "schema.py",
        Path(__file__),
        TOOL_SHIMS / "core",
        TOOL_SHIMS / "templates",
    ]


def compile_objects(sources: Iterable[Path], into: Path, flags: Sequence[str] = ()) -> list[Path]:
    def compile_one(source: Path) -> Path:
        target = into / f"{source.stem}.o"
        # Nobody overrides our functions, so calls between them may be inlined and skip the PLT.
        speed = ("-fno-semantic-interposition", "-fno-plt")
        run_compiler(*speed, f"-I{TOOL_SHIMS}", *flags, "-c", source, "-o", target)
        return target

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(compile_one, sources))


def link_library(target: Path, *inputs: str | Path) -> None:
    # HSA closes its tools at shut-down, while our threads and exit handlers still need the code.
    options = f"-Wl,-soname,{target.name},-z,nodelete,-z,now,-Bsymbolic-functions,-rpath,$ORIGIN"
    run_compiler("-shared", options, *inputs, "-ldl", "-o", target)


def _fill(folder: Path) -> None:
    from ctf_plugin.generator.render import render_schema  # Slow to import, and rarely needed.

    say("building the trace writer (once)")
    include = folder / "include"
    include.mkdir()
    for name, code in render_schema().items():
        (include / name).write_text(code, encoding="utf-8")
    sources = [include / "ctf_schema.c", *sorted((TOOL_SHIMS / "core").rglob("*.c"))]
    objects = compile_objects(sources, folder, [f"-I{include}"])
    link_library(folder / CORE_LIBRARY, *objects)
    for file in objects:
        file.unlink()


def core_folder() -> Path:
    """The folder with the core library and, under include/, its generated header."""
    return cached_folder("core", core_inputs(), _fill)
