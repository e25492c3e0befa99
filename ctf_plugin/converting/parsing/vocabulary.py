"""From AMD's names for domains and directions to our records."""

import re

from ctf_plugin.converting.parsing.input_file import BadRecord
from ctf_plugin.converting.parsing.records import HOST, CallRecord, CopyRecord, RangeRecord

_FUNCTION = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")


def api_of(function: str, domain: str = "") -> str | None:
    """The stream for a call. The name decides, since Trace Compass reads each prefix by its own rules."""
    for clue in (function.lstrip("_"), domain.lower()):
        if clue.startswith(("hsaKmt", "kfd")):
            return "kfd_api"
        if clue.startswith(("hip", "hsa")):
            return f"{clue[:3]}_api"
    return None


def host_record(
    domain: str, name: str, begin: int, end: int, pid: int, thread_id: int, correlation_id: int
) -> CallRecord | RangeRecord:
    """A call, or else a range: a marker, or a call of a library that has no stream, such as RCCL."""
    api = api_of(name, domain) if api_of("", domain) else None
    if api is None:
        return RangeRecord(begin, end, name, pid, thread_id, correlation_id)
    if not _FUNCTION.fullmatch(name):
        raise BadRecord(f"{name[:40]!r} is not the name of a function")
    return CallRecord(begin, end, name, pid, thread_id, correlation_id, api)


def copy_kind(name: str) -> str:
    """The `operation_kind` of MEMORY_COPY_HOST_TO_DEVICE or CopyHostToDevice."""
    ends = re.search(r"(host|device)_?to_?(host|device)", name.lower())
    return f"Copy{ends[1].title()}To{ends[2].title()}" if ends else "Other"


def directed_copy(direction: str, begin: int, end: int, source: int | None, target: int | None) -> CopyRecord:
    kind = copy_kind(direction)
    return CopyRecord(
        begin,
        end,
        kind,
        src_agent_id=HOST if kind.startswith("CopyHost") else source,
        dst_agent_id=HOST if kind.endswith("ToHost") else target,
    )


def hip_operation_fields(name: str) -> dict[str, str]:
    """`op`, `kind` and `kernel_name` for one of HIP's command names, or for a kernel's name."""
    if re.fullmatch(
        r"Copy((Host|Device)To(Host|Device)(2D)?|Buffer\w*|Image\w*)|(Read|Write)Buffer\w*", name
    ):
        return {"op": "copy", "kind": copy_kind(name)}
    if name == "FillBuffer":
        return {"op": "copy", "kind": name}
    if name in ("Marker", "InternalMarker", "Barrier", "StreamWait", "StreamWrite"):
        return {"op": "barrier", "kind": "Marker"}
    return {"op": "dispatch", "kind": "KernelExecution", "kernel_name": name}
