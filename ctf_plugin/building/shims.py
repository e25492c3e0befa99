"""The folder of libraries that are loaded into a traced program."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ctf_plugin.building.cache import cached_folder
from ctf_plugin.building.core import CORE_LIBRARY, compile_objects, core_folder, core_inputs, link_library
from ctf_plugin.building.sources import PACKAGE, TOOL_SHIMS
from ctf_plugin.generator.headers import KFD_HEADER, Headers, find_headers
from ctf_plugin.messages import UserError, say


@dataclass(frozen=True)
class Shim:
    """A front end: the C in tool_shims/<name>, and what the named functions of `calls` generate."""

    name: str
    generated: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()

    @property
    def file_name(self) -> str:
        return f"{self.name}_ctf_tool.so"


RUNTIME = Shim("runtime", ("hip_calls", "hsa_calls"))
PRELOAD = Shim("preload")
KFD = Shim("kfd", ("kfd_calls",), needs=(KFD_HEADER,))
SHIMS = (RUNTIME, PRELOAD, KFD)


def _build(shim: Shim, generated: list[Path], folder: Path) -> None:
    for header in (header for source in generated for header in source.glob("*.h")):
        shutil.copy(header, folder / "include")
    flags = [f"-I{folder / 'include'}", "-fvisibility=hidden"]
    own = compile_objects(sorted((TOOL_SHIMS / shim.name).glob("*.c")), folder, flags)
    objects = [file for source in generated for file in sorted(source.glob("*.o"))]
    link_library(folder / shim.file_name, *own, *objects, folder / CORE_LIBRARY, "-Wl,-z,defs")
    for file in own:
        file.unlink()


def _fill(folder: Path, headers: Headers) -> None:
    from ctf_plugin.building import calls  # Slow to import, and rarely needed.

    start = time.monotonic()
    shims = [shim for shim in SHIMS if all(header in headers.roots for header in shim.needs)]
    say(
        f"building the shims from the headers in {', '.join(dict.fromkeys(map(str, headers.roots.values())))} (once)"
    )
    shutil.copytree(core_folder(), folder, dirs_exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        generated = {
            name: pool.submit(calls.generated_folder, getattr(calls, name), headers)
            for shim in shims
            for name in shim.generated
        }
        for number, shim in enumerate(shims, 1):
            say(f"[{number}/{len(shims)}] {shim.file_name}")
            _build(shim, [generated[name].result() for name in shim.generated], folder)
    say(f"built in {time.monotonic() - start:.0f} s")


def build_shims(headers: Headers) -> Path:
    inputs = [
        *core_inputs(),
        PACKAGE / "building",
        *(TOOL_SHIMS / shim.name for shim in SHIMS),
        *headers.contents(),
    ]
    return cached_folder("shims", inputs, lambda folder: _fill(folder, headers))


def shims_folder(program: Path | None = None) -> Path:
    """The prebuilt folder that CTF_PLUGIN names, or else the one for the headers that are found."""
    prebuilt = os.environ.get("CTF_PLUGIN")
    if not prebuilt:
        return build_shims(find_headers(program))
    if not (Path(prebuilt) / CORE_LIBRARY).is_file():
        raise UserError(
            f"CTF_PLUGIN is {prebuilt}, which has no {CORE_LIBRARY}; see `ctf-plugin build --print-dir`"
        )
    return Path(prebuilt).absolute()
