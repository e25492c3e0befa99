"""Models HIP from hip_prof_str.h."""

import dataclasses
from dataclasses import dataclass

from clang.cindex import Type, TypeKind

from ctf_plugin.format.model import Function
from ctf_plugin.generator.parser import Header, Parameter, canonical, members
from ctf_plugin.toolchain.headers import HIP_HEADER, Headers

_SOURCE = f"""
#include <hip/hip_runtime_api.h>
#if __has_include(<hip/hip_deprecated.h>)
#include <hip/hip_deprecated.h>
#endif
#if __has_include(<hip/amd_detail/amd_hip_gl_interop.h>)
#include <hip/amd_detail/amd_hip_gl_interop.h>
#endif
#include <{HIP_HEADER}>
enum model_version {{ major = HIP_VERSION_MAJOR, minor = HIP_VERSION_MINOR }};
"""
_ID_PREFIX = "HIP_API_ID_"
_COPY_SUFFIX = "__val"


@dataclass(frozen=True)
class Hip:
    """Arguments lie at their offsets in `hip_api_data_t`, whose size is `data_size`."""

    functions: tuple[Function, ...] = ()
    version: tuple[int, int] = (0, 0)
    data_size: int = 0


def parse_hip(headers: Headers) -> Header:
    return Header("hip", headers.path(HIP_HEADER), _SOURCE, headers.include_flags(HIP_HEADER))


def argument_blocks(data: Type) -> dict[str, list[Parameter]]:
    """Each function's member of the union `args`, at its offsets in `data`."""
    union = next(member for member in members(data) if member.name == "args")
    return {member.name: members(member.type, member.offset) for member in members(union.type, union.offset)}


def model_hip(header: Header, outputs_are_copies: bool = False) -> Hip:
    data = header.declaration("hip_api_data_t").type
    blocks = argument_blocks(data)
    names: dict[int, str] = {}
    for constant, id in header.constants("hip_api_id_t").items():
        name = constant.removeprefix(_ID_PREFIX)
        if id and name not in ("FIRST", "LAST") and not name.startswith("RESERVED"):
            names.setdefault(id, name)  # Later ones are aliases.
    functions = []
    for id, name in names.items():
        block = blocks.get(name, [])
        function = header.function(name, id, without_copies(block, outputs_are_copies), None)
        functions.append(dataclasses.replace(function, portable=_is_portable(header, name, block)))
    version = header.constants("model_version")
    return Hip(tuple(functions), (version["major"], version["minor"]), data.get_size())


def without_copies(block: list[Parameter], keep_offsets: bool) -> list[Parameter]:
    """The real parameters of a block in which `x__val` is room for a copy of `*x`."""
    copies = {member.name: member.offset for member in block if keep_offsets}
    return [
        dataclasses.replace(member, copy_offset=copies.get(member.name + _COPY_SUFFIX))
        for member in block
        if not member.name.endswith(_COPY_SUFFIX)
    ]


def _is_portable(header: Header, name: str, block: list[Parameter]) -> bool:
    """A structure may change size in a major release, and move every argument after it."""
    if name in header.annotations["changed_signature"]:
        return False
    last_is_copy = bool(block) and block[-1].name.endswith(_COPY_SUFFIX)
    types = (canonical(member.type) for member in (block[:-1] if last_is_copy else block))
    return all(
        type.kind != TypeKind.RECORD
        or type.get_declaration().spelling in header.annotations["fixed_structures"]
        for type in types
    )
