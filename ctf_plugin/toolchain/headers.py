"""Finds ROCm's headers."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ctf_plugin.messages import UserError

HIP_HEADER = "hip/amd_detail/hip_prof_str.h"
HSA_HEADER = "hsa/hsa_api_trace.h"
KFD_HEADER = "linux/kfd_ioctl.h"
ROCTRACER_HEADER = "roctracer/roctracer_plugin.h"
SDK_HEADER = "rocprofiler-sdk/rocprofiler.h"

_VARIABLES = {
    HIP_HEADER: "HIP_PATH",
    HSA_HEADER: "HSA_INCLUDE",
    KFD_HEADER: "",
    ROCTRACER_HEADER: "ROCTRACER_INCLUDES",
    SDK_HEADER: "ROCPROFILER_INCLUDES",
}
# AMD's own wheels, and Triton, which PyTorch's ROCm wheels depend on.
_WHEEL_FOLDERS = ("_rocm_sdk_core/include", "_rocm_sdk_devel/include", "triton/backends/amd/include")


@dataclass(frozen=True)
class Headers:
    """The include folder under which each header was found."""

    roots: dict[str, Path]

    def path(self, header: str) -> Path:
        return self.roots[header] / header

    def include_flags(self, first: str) -> list[str]:
        # A wheel that has a profiler's headers also has HIP's and HSA's, of its own release.
        others = (root for header, root in self.roots.items() if header not in (ROCTRACER_HEADER, SDK_HEADER))
        roots = dict.fromkeys([self.roots[first], *others])
        # Naming /usr/include would put it ahead of the C++ library, and of the other roots.
        return [f"-isystem{root}" for root in roots if root != Path("/usr/include")]

    def contents(self) -> list[Path]:
        """What a build depends on."""
        return [
            root / (header if header == KFD_HEADER else header.partition("/")[0])
            for header, root in self.roots.items()
        ]


def _roots_at(folder: Path) -> list[Path]:
    """People name a prefix, its include folder, or the header's own folder."""
    return [folder / "include", folder, folder.parent]


def _usual_roots(program: Path | None) -> Iterator[Path]:
    if prefix := os.environ.get("ROCM_PATH"):
        yield from _roots_at(Path(prefix))
        return
    yield Path("/opt/rocm/include")
    yield from sorted(Path("/opt/rocm").glob("core*/include"), reverse=True)
    yield Path("/usr/include")
    prefixes = [*([program.parent.parent] if program else []), Path(sys.prefix)]
    for site in (site for prefix in prefixes for site in sorted(prefix.glob("lib/python3*/*-packages"))):
        yield from (site / folder for folder in _WHEEL_FOLDERS)


def _first_with(header: str, roots: Sequence[Path]) -> Path | None:
    return next((root.resolve() for root in roots if os.path.isfile(root / header)), None)


def find_headers(program: Path | None = None) -> Headers:
    """Look where the environment says, else in the usual places and among the wheels of `program`."""
    usual = list(_usual_roots(program))
    roots = {}
    for header, variable in _VARIABLES.items():
        if chosen := os.environ.get(variable):
            root = _first_with(header, _roots_at(Path(chosen)))
            if root is None:
                raise UserError(f"{variable} is {chosen}, but {header} is not there")
        else:
            root = _first_with(header, [Path("/usr/include")] if header == KFD_HEADER else usual)
        if root:
            roots[header] = root
    if (prefix := os.environ.get("ROCM_PATH")) and not os.path.isdir(prefix):
        raise UserError(f"ROCM_PATH is {prefix}, which is not a folder")
    return Headers(roots)
